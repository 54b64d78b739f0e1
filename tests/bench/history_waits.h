/* The account of waits of a generated history, with more holders than the recorder would keep. Each busy cgroup waits
 * about 3 ms a second behind the others. For 20 s of each hour, the first also waits a third of the time behind
 * INCIDENT_CULPRIT.
 */
#pragma once

#include "collect/builder.h"

#define INCIDENT_CULPRIT "/fleet/19"

typedef struct MadeWaits MadeWaits;

void made_waits_add_columns(Layout *layout);
/* For a cgroup that is yet to be added. */
void made_waits_declare(const Layout *layout, Target *cgroup);
/* The first `busy` targets of the builder must be /fleet/0 and so on. */
MadeWaits *made_waits_new(FrameBuilder *builder, const Layout *layout, int busy);
void made_waits_free(MadeWaits *waits);
/* Returns how many values that are not zero it has added. */
int64_t made_waits_add_second(MadeWaits *waits, int64_t second);

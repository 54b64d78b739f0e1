/* Turns the hook's account of waits into the values of cgroups, and into the targets that say who waited behind whom.
 */
#pragma once

#include "collect/cgroup/counted.h"
#include "collect/source.h"
#include "watch/watcher.h"

typedef struct WaitReporter WaitReporter;

/* Whether the session has any of those values. */
bool session_wants_waits(const SourceContext *context);

WaitReporter *wait_reporter_new(SourceContext *context, CountedSet *set, Subscription *subscription);
void wait_reporter_free(WaitReporter *reporter);

void wait_reporter_declare_columns(const WaitReporter *reporter, Target *cgroup);
/* Adds the rows to the cgroups' usage, and the targets to the frame. Unless the interval is `complete`, some counts
 * were lost. */
void wait_reporter_read(WaitReporter *reporter, const WaitRows *rows, int64_t now_ns, bool complete);
/* Adds the values of one cgroup that has a usage. */
void wait_reporter_add_values(const WaitReporter *reporter, const CountedCgroup *cgroup, bool complete);

/* What query and live show on a terminal when no event or metric is named: as much of top's table as fits. */
#pragma once

#include "client/rows.h"

typedef struct Overview Overview;

#define OVERVIEW_FULL_HELP "Every column, row and interval, as a pipe gets them, and no overview"

bool overview_is_wanted(const Invocation *invocation);

/* `select` is the Selection whose rows it will get. With `live`, each batch is a whole step and is printed at once. */
Overview *overview_new(const json_t *select, bool live);
void overview_free(Overview *overview);
DEFINE_SCOPED(Overview, overview_free)

/* A BatchHandler. It holds lines back, so that it knows their widths. */
int overview_add(void *overview, const RecordBatch *batch, Error *error);
/* Prints those, and what their marks mean. Returns whether there have been any rows. */
bool overview_finish(Overview *overview);
/* Says how to see what was left out, after `before`, which may be NULL. */
void overview_print_hint(const char *before);

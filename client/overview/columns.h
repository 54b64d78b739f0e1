/* Which of a session's events and metrics the overview shows, and in what order. */
#pragma once

#include "client/top/measures.h"

typedef struct {
    Measures measures;
    size_t required; /* So many at the start were asked for, so a stored table shows them even if they do not fit. */
} OverviewColumns;

/* `sort` is the name by which the rows are ranked, "" if that is left to pmud, or NULL if they are not. */
OverviewColumns overview_columns_choose(const Track *track, const char *sort);
void overview_columns_done(OverviewColumns *columns);
DEFINE_SCOPED_VALUE(OverviewColumns, overview_columns_done)

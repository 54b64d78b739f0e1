/* A session's timeline, as the varlink type TimelineEntry. */
#pragma once

#include "views/views.h"

#define MAX_TIMELINE_ENTRIES 10000 /* At a time. */

/* Indexed by MarkKind, and ended by NULL. */
extern const char *const timeline_kind_names[];

/* Gives the entries oldest first, and at least one array, be it empty. */
int timeline_list(Store *store, TimelineSearch search, RowTaker *take, void *context, Error *error);

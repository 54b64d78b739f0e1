/* The processes of a range, as the varlink type Process. This is the only reader of their details. */
#pragma once

#include "query/history.h"
#include "views/views.h"

typedef struct {
    History *history;
    const Grouping *grouping; /* By process. */
    const char *target;       /* NULL for all. */
    const Map *pids;          /* NULL for all. */
    RowTaker *take;
    void *context;
} ProcessSearch;

/* Gives each process once. Up to some thousands come in the order of their first rows. */
int processes_list(const ProcessSearch *search, Error *error);

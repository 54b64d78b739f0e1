/* Sums the frames of one step into rows. A frame costs what its samples cost, and what its roster costs only if that
 * has changed. docs/query-engine.md explains how. */
#pragma once

#include "query/evaluator.h"

typedef struct Rows Rows;

/* A row with all that it has gathered. */
typedef struct {
    Scope scope;
    int64_t number; /* As in RowKey. */
    const char *name, *label;
    RowSums sums;
} QueryRow;

typedef ARRAY(QueryRow) QueryRowList;

/* With `per_run`, rows give the mean of the runs of a measured command. */
Rows *rows_new(const SeriesSet *series, const Grouping *grouping, bool per_run);
void rows_free(Rows *rows);

/* Fails if the step has too many rows. */
int rows_add(Rows *rows, const Frame *frame, Error *error);
/* The rows that have something, in order. They hold until rows_clear() begins the next step. */
const QueryRowList *rows_finish(Rows *rows);
void rows_clear(Rows *rows);

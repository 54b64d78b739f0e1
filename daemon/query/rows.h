/* The rows of the present step: follows which targets feed each one, and sums their samples. A frame costs what its
 * samples cost, and its roster only when that has changed. */
#pragma once

#include "query/evaluator.h"

typedef struct Rows Rows;

typedef struct {
    Scope scope;
    const char *name, *label;
    RowSums sums;
} QueryRow;

typedef ARRAY(QueryRow) QueryRowList;

/* With `per_run`, rows give the mean of the runs of a measured command. */
Rows *rows_new(const SeriesSet *series, const Grouping *grouping, bool per_run);
void rows_free(Rows *rows);

/* Fails only when one step has too many targets. */
int rows_add(Rows *rows, const Frame *frame, Error *error);
/* The rows that have something, in order. They hold until rows_clear() begins the next step. */
const QueryRowList *rows_finish(Rows *rows);
void rows_clear(Rows *rows);

/* Sums the frames of one step into rows. A frame costs what its samples cost, and what its roster costs only if that
 * has changed. The files in rows/ each do one part of that. */
#pragma once

#include "query/evaluator.h"
#include "query/members.h"

typedef struct Rows Rows;

/* A row with all that it has gathered. */
typedef struct {
    Scope scope;
    int64_t number;    /* As in RowKey. */
    uint64_t instance; /* Likewise. */
    const char *name, *label;
    RowSums sums;
    Row *row;
} QueryRow;

typedef ARRAY(QueryRow) QueryRowList;

/* The order of rows that are not ranked. */
int query_row_compare(const QueryRow *a, const QueryRow *b);

/* With `per_run`, rows give the mean of the runs of a measured command. */
Rows *rows_new(const SeriesSet *series, const Grouping *grouping, bool per_run);
void rows_free(Rows *rows);

/* Fails if the step has too many rows. */
int rows_add(Rows *rows, const Frame *frame, Error *error);
/* The rows that have something, in order. They hold until rows_clear() begins the next step. */
const QueryRowList *rows_finish(Rows *rows);
/* The sums of a target that was idle throughout the step, if rows fill steps. Otherwise their length is 0. */
RowSums rows_idle_sums(Rows *rows);
void rows_clear(Rows *rows);

/* A row has departed if it has no member at present. */
size_t rows_count_departed(const Rows *rows);
/* Whether it is in the middle of a run of a measured command, where no row's weight is known yet. */
bool rows_in_run(const Rows *rows);
/* To free departed rows before the step ends, list them, discard some, and sweep. Not within a run. */
const QueryRowList *rows_list_departed(Rows *rows);
void rows_discard(const QueryRow *row);
void rows_sweep(Rows *rows);

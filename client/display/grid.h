/* Records as a table for people, with a line for each and a column for each event and metric. */
#pragma once

#include "client/rows.h"

typedef struct Grid Grid;

typedef struct {
    bool live;  /* Lines come a few at a time, under a heading that is repeated now and then. */
    bool named; /* The user chose the columns, so none is left out. */
} GridStyle;

/* Copies the batch's columns. */
Grid *grid_new(const RecordBatch *batch, GridStyle style);
void grid_free(Grid *grid);
DEFINE_SCOPED(Grid, grid_free)

/* Holds the lines back until grid_print(), so that it knows their widths. */
void grid_add(Grid *grid, const RecordBatch *batch);
size_t grid_lines_held(const Grid *grid);
/* Columns that do not fit the terminal go to further tables. */
void grid_print(Grid *grid);
/* Says what the marks mean, and which columns were left out as unsupported, unless it has said so before. */
void grid_explain(Grid *grid);

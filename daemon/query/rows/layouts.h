/* Follows the frames from one layout, run or phase to the next. */
#pragma once

#include "query/rows/state.h"

/* Lets all members leave, and finds the query's inputs among the layout's columns. */
void rows_use_layout(Rows *rows, Layout *layout);
/* Begins the next run, if the frame is of another repeat or pass. */
void rows_follow_run(Rows *rows, const Frame *frame);
/* Points the one row of a query by phase or repeat at the sums for this frame's. */
void rows_follow_span(Rows *rows, Row *row, const Frame *frame);

/* Gives rows their time, and counts their runs.
 *
 * A frame has no sample for an idle target, yet that target's row must still gain the frame's time. To avoid visiting
 * every row in every frame, `Rows.now` keeps one running total of time, and each row remembers how much of it it has
 * been given. row_settle() gives it the rest at once, just before its members change and when the step ends.
 *
 * An idle command or process is not even in the roster. Its row gathers only the time in which it is, and is given the
 * whole step's length, and its runs, when it is listed. `Rows.idle` keeps those. */
#pragma once

#include "query/rows/state.h"

/* An overlapping frame is part of a run that the other frames count, unless its phase is all that is read. */
bool rows_is_part_of_other_run(const Rows *rows, const Layout *layout);
/* Gives the row the time since it was last settled, through all of which it had the same members. */
void row_settle(const Rows *rows, Row *row);
/* row_settle() gives each member the whole of a frame, but a rollup's may have been there for only part of it. This
 * subtracts the difference in advance. */
void rows_discount_absences(Rows *rows, const Frame *frame);
/* Adds a frame to `Rows.idle`. */
void rows_add_idle_time(const Rows *rows, int64_t length_ns);
/* The row was idle for the rest of the step. */
void rows_fill_step(const Rows *rows, Sums *sums);
/* A phase is averaged over all runs, also those that lacked it, so that the phases add up to the total. */
void row_share_runs(const Rows *rows, Row *row);

/* Answers a selection from a stored session.
 *
 * Live frames and the SQL views pass through the same stages:
 *
 *   inspection.c          Finds which kinds of target the range has, and which cgroups --cgroup means.
 *   grouping.c, series.c  Choose the targets and columns to read, and the row that each target goes to.
 *   history.c, live.c     Read frames or rollups, with only those targets and columns.
 *   aggregator.c          Cuts the frames into steps.
 *   members.c, rows.c     Sum each row's counts, time and gauges over a step.
 *   evaluator.c           Works out estimates, metrics and qualities.
 *   ranking.c, leaders.c  Apply --sort and --top.
 *   guess.c               Saves a pass of --top where it can.
 *   reply.c               Writes JSON arrays, and sends them as they fill.
 *
 * Only one step is in memory at a time. Whatever grows with the data is charged to the callers' budget
 * (lib/budget.h). */
#pragma once

#include "query/reply.h"

/* Sends every reply, the final one too, unless it fails. The first has `notes`. */
int query_run(Store *store, const SessionRecord *session, const Selection *selection, const Strings *notes,
              const ReplyWriter *reply_writer, Error *error);

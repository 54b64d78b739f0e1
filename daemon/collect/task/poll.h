/* Processes as /proc shows them. It finds those that were there before the hook, and stands in for the hook where that
 * cannot run. It misses what a process does between its last poll and its end. */
#pragma once

#include "collect/task/activity.h"
#include "events/plan.h"
#include "watch/watcher.h"

typedef struct ProcessPoll ProcessPoll;

/* Unless `owner` is root, it sees only that user's processes. */
ProcessPoll *process_poll_new(Subscription *subscription, const Plan *plan, uid_t owner);
void process_poll_free(ProcessPoll *poll);
DEFINE_SCOPED(ProcessPoll, process_poll_free)

/* Adds what each process has done since the last call: its CPU time, in the plan's clocks too, and its I/O. The first
 * call adds every process, with nothing done. */
void process_poll_read(ProcessPoll *poll, TaskActivities *activities);

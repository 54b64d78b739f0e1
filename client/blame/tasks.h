/* What a session's commands and processes add to its cgroups' values. */
#pragma once

#include "client/blame/victims.h"

/* Where a workload's I/O is not known in the steps near victims, takes that of its commands. */
int tasks_fill_io(Timeline *timeline, Error *error);

/* Looks for the command and the process that did most of a contender's use. Reading processes is slow, so it takes the
 * time that it read from `budget_ns`, and leaves the process out once that is spent. */
int tasks_name(const Timeline *timeline, const Victim *victim, Contender *contender, int64_t *budget_ns, Error *error);

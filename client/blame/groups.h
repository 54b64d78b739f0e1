/* A stream of jobs, each in a new cgroup, can crowd a victim out though no single one uses much. So a parent's
 * short-lived children are also judged together, as a group: a workload with the parent's path.
 *
 * A child is short-lived if it lasted under 32 steps. Past 1,500 of those, only the 500 likeliest victims, suspects
 * and recurring paths are judged singly, and a note counts the rest. */
#pragma once

#include "client/blame/timeline.h"

/* The workloads must be in order, and linked to their parents. */
void groups_form(Timeline *timeline);
/* Call it while parents still include their children. */
void groups_add_up(const Timeline *timeline, Signal signal);

static inline bool group_has(const Workload *group, const Workload *workload)
{
    while (workload && workload->group != group)
        workload = workload->parent;
    return workload != NULL;
}

/* The targets of one kind: commands, processes or waits. A target is in the roster only in the intervals in which it
 * has a row, so an idle one costs nothing. It keeps its id while it is away. */
#pragma once

#include "collect/builder.h"
#include "collect/task/activity.h"

typedef struct {
    TaskId id; /* It holds a reference to the cgroup, as its target does not. */
    Target *target;
    bool in_roster;
    bool ended; /* It cannot have many more rows. */
    int64_t shown_ns;
} TaskSeries;

/* All zero but the first three is empty. */
typedef struct {
    FrameBuilder *builder;
    TargetKind kind;
    ColumnSet columns;
    Map by_hash;
    ARRAY(TaskSeries *) shown;
    int64_t now_ns, tidied_ns;
} TaskSeriesSet;

void series_set_begin_interval(TaskSeriesSet *set, int64_t now_ns);
/* Takes those that were not shown in this interval out of the roster. */
void series_set_end_interval(TaskSeriesSet *set);
void series_set_done(TaskSeriesSet *set);

TaskSeries *series_set_find(const TaskSeriesSet *set, const TaskId *id);
/* A target with its name, key, parent and columns, which can still be changed. `cgroup_label` may be NULL. */
Target *series_set_new_target(const TaskSeriesSet *set, const TaskId *id, const char *cgroup_label);
/* Takes the target over, as a new series' or in place of a series' present one, and shows it. */
TaskSeries *series_set_put(TaskSeriesSet *set, const TaskId *id, Target *target);
/* Has its target in this interval's frame. */
void series_set_show(TaskSeriesSet *set, TaskSeries *series);

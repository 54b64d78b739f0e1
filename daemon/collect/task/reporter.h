/* Turns what processes did in an interval into the rows of commands and of processes. */
#pragma once

#include "collect/cgroup/counted.h"
#include "collect/source.h"
#include "collect/task/activity.h"
#include "watch/watcher.h"

typedef struct TaskReporter TaskReporter;

typedef struct {
    SourceContext *context;
    Subscription *subscription;
    /* It reports the processes in and below these cgroups. With NULL, all those of the session's owner. */
    const CountedSet *cgroups;
    bool has_hook; /* The caller adds each interval's activities. Otherwise the reporter polls /proc. */
} TaskReporting;

TaskReporter *task_reporter_new(TaskReporting reporting);
void task_reporter_free(TaskReporter *reporter);

TaskActivities *task_reporter_activities(TaskReporter *reporter);
/* Call it once the cgroups have their usage. Unless the interval is `complete`, some counts were lost. */
void task_reporter_read(TaskReporter *reporter, int64_t now_ns, bool complete);

/* The first pass over a range: for how long each cgroup waited for a CPU in each step. */
#pragma once

#include "query/cgroup_filter.h"
#include "query/history.h"
#include "query/waits/episodes.h"

typedef struct {
    uint32_t step;
    float seconds;
} StepWait;

typedef struct {
    char *path, *label;
    double seconds;
    ARRAY(StepWait) waits; /* Only the steps that have any. */
} WaitSeries;

typedef struct {
    TimeRange range;
    int64_t step_ns;
    ARRAY(WaitStep) steps;
    /* The last stretch in which every frame has the account, or empty. All that follows is of that time. */
    TimeRange measured;
    /* With a filter these are the outermost cgroups that match, each with its descendants. Otherwise each is a cgroup's
     * own tasks. */
    Map series;
    bool filtered;
    size_t omitted; /* Series that there was no room for. They waited the least. */
    MemoryCharge charge;
} WaitLevels;

/* The history's range must be bounded. `interval_ns` is the session's. */
int wait_levels_read(History *history, const CgroupFilter *filter, int64_t interval_ns, WaitLevels *ret, Error *error);
void wait_levels_done(WaitLevels *levels);
DEFINE_SCOPED_VALUE(WaitLevels, wait_levels_done)

/* The step to which a frame with this midpoint belongs. */
size_t wait_levels_step(const WaitLevels *levels, int64_t time_ns);
/* The seconds of each step. The caller frees them. */
float *wait_series_expand(const WaitLevels *levels, const WaitSeries *series);

/* Each cgroup's signals on one row of steps. */
#pragma once

#include "client/blame/signals.h"
#include "lib/map.h"

typedef struct Workload Workload;

/* A cgroup, without the counted cgroups below it. */
struct Workload {
    char *path, *label;
    Workload *parent; /* The nearest one that is counted. */
    bool has_children;
    bool works_itself;           /* A parent whose CPU time is known to be that of its own tasks. */
    bool *present;               /* In each step. */
    float *series[SIGNAL_COUNT]; /* NULL if it never had a value. */
    Quality qualities[SIGNAL_COUNT];
    uint64_t *cpus; /* For each step, Placement.words of bits. NULL until that is loaded, and if it never ran. */
};

typedef struct {
    Client *client;
    const char *session;
    const json_t *layouts;
    json_t *range; /* A Selection with since, until and step. */

    Steps steps;
    size_t max_steps;
    size_t first_in_window;      /* The steps before it only give the earlier level. */
    ARRAY(Workload *) workloads; /* Parents come before their children. */
    Map by_path;
    bool has[SIGNAL_COUNT]; /* Whether any workload does. */
} Timeline;

/* `shown` is the reply of Show, and must outlive the timeline. */
int timeline_load(Timeline *timeline, Client *client, const json_t *shown, int64_t since_ns, int64_t until_ns,
                  Error *error);
void timeline_done(Timeline *timeline);
DEFINE_SCOPED_VALUE(Timeline, timeline_done)

/* The first step that ends at this time or later; the number of steps if none does. */
size_t timeline_step_at(const Timeline *timeline, int64_t time_ns);
/* With NaN in each step. */
float *timeline_new_series(const Timeline *timeline);

static inline bool workload_is_within(const Workload *workload, const Workload *ancestor)
{
    while (workload && workload != ancestor)
        workload = workload->parent;
    return workload;
}

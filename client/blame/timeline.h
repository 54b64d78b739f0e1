/* Each cgroup's signals over one sequence of steps. */
#pragma once

#include <math.h>

#include "client/blame/resources.h"
#include "lib/cpuset.h"
#include "lib/map.h"

/* A cgroup that is there for fewer steps is short-lived. */
#define LASTING_STEPS 32

typedef struct Workload Workload;

/* A cgroup, without the counted cgroups below it; or the sum of some short-lived ones; or a group (groups.h). */
struct Workload {
    char *path, *label;
    Workload *parent; /* The nearest one that is counted. */
    Workload *other;  /* The sum of its children that have no workload of their own, or NULL. */
    Workload *group;  /* The one that it is in with its short-lived siblings, or NULL. */
    size_t folded;    /* For a sum or a group, how many cgroups it stands for. Otherwise 0. */
    bool has_children;
    bool own_time_measured;      /* A parent whose CPU time is known to be that of its own tasks. */
    bool lacks_earlier_life;     /* An earlier cgroup of this path went into a sum. */
    bool *present;               /* In each step. */
    float *series[SIGNAL_COUNT]; /* NULL if it never had a value. */
    float *whole_stall;          /* CPU pressure with its children's, if it is pinned. */
    Quality qualities[SIGNAL_COUNT];
    uint64_t *disks; /* For each step, bits that are indexes into Placement.disks. NULL if none is known. */
    uint64_t *cpus;  /* For each step, Placement.words of bits. NULL until that is loaded, and if it never ran. */
    /* For a sum, in place of `cpus`: for each step NULL, or how many of its cgroups ran on each CPU. One that used
     * several CPUs is divided among them. A group has their CPU time there. */
    float **cgroups_on_cpus;
};

/* How many short-lived cgroups went into sums, and how many of those might otherwise have been named. */
typedef struct {
    size_t cgroups, possible_victims, possible_suspects;
} Folding;

/* The steps in which a victim was slowed down. */
typedef struct {
    const Resource *resource;
    int64_t first_end_ns, until_ns; /* The ends of the first and the last. */
    double seconds, lost_seconds;
    CpuSet cpus; /* Only use on these can have caused it. Empty for all. */
    char *quota; /* If not NULL, only cgroups below this path can have. */
} VictimSpan;

typedef ARRAY(VictimSpan) VictimSpans;

/* What a first load has shown about which short-lived cgroups matter. All zero is nothing. */
typedef struct {
    VictimSpans episodes; /* Those that were busy then are kept first. */
    Strings recurring;    /* Paths to keep from their first step. */
} LoadPriorities;

typedef struct {
    Client *client;
    const json_t *shown; /* The reply of Show. */
    int64_t since_ns, until_ns;
    NoteList *notes; /* Gets the daemon's. */
    SignalSet signals;
    const Strings *pinned; /* Paths that never go into a sum. */
    const Strings *within; /* Unless it is empty, only victims in and below these paths matter. */
} TimelineRequest;

typedef struct {
    const TimelineRequest *request;
    const char *session;
    const json_t *layouts;
    int64_t first_ns; /* Where its steps begin. */

    Steps steps;
    size_t max_steps;
    int64_t step_ns;
    size_t first_in_window;      /* The steps before it only give the earlier level. */
    ARRAY(Workload *) workloads; /* Parents come before their children. */
    ARRAY(Workload *) groups;    /* Likewise. */
    Map by_path;                 /* It has no sums. */
    Workload *other;             /* The sum of short-lived cgroups that have no counted parent, or NULL. */
    Folding folding;
    bool has[SIGNAL_COUNT]; /* Whether any workload does. */
    bool *near_victim;      /* For each step. Details are loaded only for these. */
} Timeline;

/* The request must outlive the timeline. */
int timeline_load(Timeline *timeline, const TimelineRequest *request, const LoadPriorities *priorities, Error *error);
/* Leaves it all zero. */
void timeline_done(Timeline *timeline);
DEFINE_SCOPED_VALUE(Timeline, timeline_done)

void load_priorities_done(LoadPriorities *priorities);
DEFINE_SCOPED_VALUE(LoadPriorities, load_priorities_done)

/* The first step that ends at this time or later; the number of steps if none does. */
size_t timeline_step_at(const Timeline *timeline, int64_t time_ns);
/* When the steps began and ended. */
int64_t timeline_since_ns(const Timeline *timeline, StepSpan span);
int64_t timeline_until_ns(const Timeline *timeline, StepSpan span);
/* A Selection of this time, in the timeline's steps. */
json_t *timeline_select(const Timeline *timeline, int64_t since_ns, int64_t until_ns);
/* An array of Selections that cover the steps near victims. */
json_t *timeline_select_near_victims(const Timeline *timeline);
/* A query for what a session may well lack, which is then no error. It drops the notes, as the main load had them. */
int timeline_query(const Timeline *timeline, json_t *select, BatchHandler *handler, void *context, Error *error);
/* The same for the steps near victims. */
int timeline_query_near_victims(const Timeline *timeline, json_t *select, BatchHandler *handler, void *context,
                                Error *error);
/* With NaN in each step. */
float *timeline_new_series(const Timeline *timeline);
/* The cgroup's own workload, else the sum that it went into, else NULL. */
Workload *timeline_find_workload(const Timeline *timeline, const char *path);
/* Whether the request asks for victims at this path. */
bool timeline_is_wanted(const Timeline *timeline, const char *path);

/* NaN stands for no value, so it adds nothing. */
static inline void amount_add(float *sum, float amount)
{
    if (!isnan(amount))
        *sum = isnan(*sum) ? amount : *sum + amount;
}

void workload_free(Workload *workload);

static inline bool workload_is_within(const Workload *workload, const Workload *ancestor)
{
    while (workload && workload != ancestor)
        workload = workload->parent;
    return workload != NULL;
}

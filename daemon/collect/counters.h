/* A plan's groups, opened as perf events in one place: on a CPU, for a cgroup on a CPU, or for a thread. */
#pragma once

#include "collect/tally.h"
#include "events/plan.h"

typedef struct {
    int cpu;        /* -1 for a thread. */
    int cgroup_fd;  /* A cgroup's directory, or -1. */
    pid_t thread;   /* Counted with the threads and children that it goes on to create, or 0. */
    pid_t process;  /* The thread's. */
    uid_t owner;    /* Unless it is root, the thread must be this user's. */
    bool from_exec; /* The thread is counted only once it executes a program. */
} CounterPlace;

typedef struct Counters Counters;

/* Opens, all or nothing, every software and core group that serves the place, and counts from now. A group for a
 * whole CPU is shared with each other holder of the same group there, in any session. -ENODEV: the CPU is offline.
 * -ENOENT: the cgroup may be gone. -ESRCH: the thread is gone, or is not the owner's. -ECHILD: it starts children too
 * fast to be attached. The plan must outlive the result. */
int counters_open(const Plan *plan, CounterPlace place, Counters **ret, Error *error);
/* The same for the groups of one uncore PMU, on one CPU of its cpumask. */
int counters_open_box(const Plan *plan, const char *pmu, int cpu, Counters **ret, Error *error);
void counters_close(Counters *counters);
DEFINE_SCOPED(Counters, counters_close)

typedef enum {
    COUNTERS_IDLE, /* Nothing ran there, and the tallies were not touched. */
    COUNTERS_RAN,
    COUNTERS_BROKEN, /* Its CPU went offline, or a read failed. The tallies say what is missing: open it again. */
} CountersState;

/* Adds the changes since the last call to `tallies`, which has one for each event of the plan. For a thread,
 * COUNTERS_BROKEN passes: the next read that succeeds brings the counts, marked as incomplete. */
CountersState counters_read(Counters *counters, Tally *tallies);

/* Whether they should be replaced before they stop counting. Stop sharing them first, or the same ones are opened. */
bool counters_near_saturation(const Counters *counters);
void counters_stop_sharing(const Counters *counters);

/* The descriptor that counts an event of the plan here, or -1. */
int counters_fd(const Counters *counters, size_t event);
/* For a whole CPU's hardware event, if hook_lacks_times(): a clock that runs only while the event's group does. */
int counters_clock_fd(const Counters *counters, size_t event);
/* How many descriptors counters_open() takes at most on this CPU, or with -1 for a thread. */
size_t counters_descriptors(const Plan *plan, int cpu);
/* Whether a count of it says anything about a cgroup or process. */
static inline bool event_suits_tasks(const Event *event)
{
    return !event->gauge && !event->some_cpus && event->scope != SCOPE_CORE;
}
/* The events that counters_open() counts on this CPU, or with -1 those on any CPU that suit tasks. */
ColumnSet counters_columns(const Plan *plan, int cpu);

/* These two say the same of counters_open_box(). */
size_t counters_box_descriptors(const Plan *plan, const char *pmu);
ColumnSet counters_box_columns(const Plan *plan, const char *pmu);

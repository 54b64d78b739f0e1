/* What processes did in one interval, as the hook or /proc tells it. */
#pragma once

#include <sys/types.h>

#include "collect/tally.h"
#include "watch/hook_shared.h"
#include "watch/tree.h"

/* An activity's tallies. One for each of the plan's events comes after these. */
enum {
    TASK_CPU_NS,
    TASK_WAIT_US,
    TASK_READ,
    TASK_WRITTEN,
    TASK_EXECS,
    TASK_FORKS,
    TASK_EVENTS,
};

/* One process under one name in one cgroup. With a pid of 0 it is all the processes of that name, or unless it is
 * `named`, those of the cgroup that have no other place. */
typedef struct {
    Cgroup *cgroup;
    bool named;
    char name[HOOK_NAME_BYTES + 1]; /* Padded with NULs. */
    pid_t pid;
    uint64_t start_ticks; /* As in /proc/PID/stat. */
} TaskId;

int task_id_compare(const TaskId *a, const TaskId *b);
uint64_t task_id_hash(const TaskId *id);

static inline TaskId task_id_of_command(TaskId id)
{
    id.pid = 0;
    id.start_ticks = 0;
    return id;
}

typedef struct {
    TaskId id;         /* It holds a reference to the cgroup. */
    uint64_t start_ns; /* Since boot, or 0 if only `start_ticks` is known. */
    int64_t seen_ns;   /* The last monotonic time at which the process was seen with this id. */
    uint32_t end;      /* HOOK_END_*, if it ended then. */
    bool described;    /* The next two are known. */
    pid_t parent;
    uid_t uid;
    size_t first_tally;
} TaskActivity;

/* All zero but `width` is empty. */
typedef struct {
    size_t width; /* Tallies for each activity. */
    ARRAY(TaskActivity) items;
    ARRAY(Tally) tallies;
} TaskActivities;

/* Takes a reference to the cgroup. Returns the activity's tallies, all zero, which are good until the next call. */
Tally *activities_add(TaskActivities *activities, TaskActivity activity);
/* Sorts them by id, and joins those of one id. A cgroup's are then together, and so are a name's. */
void activities_merge(TaskActivities *activities);
void activities_clear(TaskActivities *activities);
void activities_done(TaskActivities *activities);

static inline Tally *activity_tallies(const TaskActivities *activities, const TaskActivity *activity)
{
    return activities->tallies.items + activity->first_tally;
}

uint64_t ticks_from_ns(uint64_t ns);
uint64_t ns_from_ticks(uint64_t ticks);

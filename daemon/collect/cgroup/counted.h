/* The cgroups that one session counts, and what each has used in the present interval. */
#pragma once

#include "collect/tally.h"
#include "watch/wait_rows.h"

/* What a cgroup and its descendants counted since the last tick. */
typedef struct {
    Tally own;                     /* The CPU time of its own tasks alone, in nanoseconds. */
    Tally execs, forks, oom_kills; /* Only the hook counts these. */
    WaitTotals waits, own_waits;   /* These and the next belong to waits.c. */
    size_t holders;
    uint64_t *cpus;  /* As bits, in CountedSet.cpu_words words. */
    Tally tallies[]; /* One for each event of the plan. */
} CgroupUsage;

typedef struct {
    Cgroup *node; /* It holds a reference. The next two are the node's. */
    uint64_t id;
    const char *path;
    uint64_t born_in; /* The interval in which it was seen to be made, or 0. */
    int64_t gone_ns;  /* When it was removed, or 0. */
    bool ended;       /* It is gone, and has had its last frame. */
    bool selected;    /* The user's patterns mean it. Otherwise it is one of the busiest. */
    uint32_t target;
    CgroupUsage *usage; /* NULL unless one of its tasks ran, or was seen to wake. */

    /* These belong to the files named. */
    uint32_t cpu_sum;                /* bpf.c */
    struct CgroupCounters *counters; /* perf.c */
    uint64_t polled_ns;              /* task/reporter.c */
    struct CgroupFiles *files;       /* files.c */
} CountedCgroup;

typedef ARRAY(CountedCgroup *) CountedList;

typedef struct {
    const CgroupMount *mount;
    size_t event_count, cpu_words;
    uint64_t interval; /* The present one, from 1. */
    int64_t interval_began_ns;
    Map by_id;
    CountedList ran; /* Those with a usage. */
} CountedSet;

CountedCgroup *counted_set_add(CountedSet *set, Cgroup *node);
void counted_set_remove(CountedSet *set, CountedCgroup *cgroup);
/* Every cgroup must have been removed. */
void counted_set_done(CountedSet *set);

/* The node's own entry or else its nearest ancestor's, or NULL. `node` may be NULL. */
CountedCgroup *counted_set_nearest(const CountedSet *set, const Cgroup *node);

static inline CountedCgroup *counted_set_parent(const CountedSet *set, const CountedCgroup *cgroup)
{
    return counted_set_nearest(set, cgroup->node->parent);
}

/* Starts at zero, and puts the cgroup in `ran`. */
CgroupUsage *counted_set_usage(CountedSet *set, CountedCgroup *cgroup);
/* Clears every usage. */
void counted_set_next_interval(CountedSet *set, int64_t now_ns);

static inline void usage_add_cpu(CgroupUsage *usage, int cpu)
{
    usage->cpus[cpu / 64] |= UINT64_C(1) << (cpu % 64);
}

/* The daemon's one view of the machine's cgroups, and its one scheduler hook. Sessions and profiles subscribe to it.
 * The first subscription starts it, and the last one ends it. Use each subscription from one thread at a time. */
#pragma once

#include "watch/counts.h"

typedef struct Subscription Subscription;

/* Each level includes those before it. */
typedef enum {
    WATCH_LOOKUPS, /* Finding cgroups by id and by path. */
    WATCH_CHANGES, /* Word of each cgroup that comes, goes or gets a name. */
    WATCH_COUNTS,  /* What each cgroup does on each CPU, through BPF. */
} WatchLevel;

typedef struct {
    WatchLevel level;
    unsigned cpus;    /* For WATCH_COUNTS: a number above every possible CPU's, */
    size_t row_words; /* the length of its rows, */
    bool processes;   /* and whether it wants them for each process too. */
} WatchRequest;

typedef enum {
    CGROUP_ADDED, /* Each comes after its parent. */
    CGROUP_NAMED,
    CGROUP_REMOVED, /* Each comes before its parent. */
} CgroupChangeKind;

typedef struct {
    CgroupChangeKind kind;
    Cgroup *cgroup; /* It holds a reference. */
} CgroupChange;

typedef ARRAY(CgroupChange) CgroupChanges;

/* Fills `existing` with the cgroups that there are, each before its children. Changes are from then on. It waits a
 * moment for containers' names. ERROR_UNMEASURABLE without a cgroup tree; any other failure for WATCH_COUNTS says why
 * BPF cannot be used. */
int watcher_subscribe(const WatchRequest *request, CgroupList *existing, Subscription **ret, Error *error);
void subscription_free(Subscription *subscription);
DEFINE_SCOPED(Subscription, subscription_free)

/* Constant for the subscription's life. */
const CgroupMount *subscription_mount(const Subscription *subscription);
/* Adds what a user should know about how cgroups are followed. */
void subscription_add_notes(const Subscription *subscription, Strings *notes);

/* Both return a reference, or NULL. By id it also finds a cgroup that was made or removed a moment ago. */
Cgroup *subscription_find_id(Subscription *subscription, uint64_t id);
Cgroup *subscription_find_path(Subscription *subscription, const char *path);
/* A copy of what is known now. */
CgroupNames subscription_names(const Subscription *subscription, const Cgroup *cgroup);

/* Readable when there are changes to take. */
int subscription_fd(const Subscription *subscription);
/* Appends them, with any that the kernel has reported by now, or by the deadline. */
void subscription_take_changes(Subscription *subscription, int64_t deadline_ns, CgroupChanges *changes);

/* For WATCH_COUNTS; counts.h describes them. Stop every CPU before freeing the subscription. */
int subscription_start_cpu(Subscription *subscription, int cpu, const HookCounter *counters, size_t count,
                           Error *error);
void subscription_stop_cpu(Subscription *subscription, int cpu);
bool subscription_mute_slow_reads(Subscription *subscription, bool muted);
/* Every cgroup in the result has been among the changes, or is among those that can be taken now. */
HookCounts subscription_take_counts(Subscription *subscription);
/* hook.h describes these three. */
bool subscription_counts_io(const Subscription *subscription);
bool subscription_counts_waits(const Subscription *subscription);
char *subscription_find_executable(const Subscription *subscription, pid_t pid, uint64_t start_ns);

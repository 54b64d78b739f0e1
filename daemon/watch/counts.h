/* Shares the hook among sessions. The hook reads each distinct counter once, and whichever session's tick empties a
 * CPU's table, every session that counts that CPU gets its part. The watcher's lock guards all of it. */
#pragma once

#include "lib/cpuset.h"
#include "watch/hook.h"
#include "watch/process_rows.h"
#include "watch/wait_rows.h"

/* The words of a row, which is what one cgroup's own tasks did on one CPU. A row of zeros means that a task woke. */
enum {
    ROW_RUN_NS,
    ROW_WAIT_NS,
    ROW_SWITCHES,
    ROW_EXECS,
    ROW_FORKS,
    ROW_COUNTERS, /* The reader places its counters from here on. */
};

typedef struct {
    int fd;
    bool with_times; /* Its enabled and running times go to the two words after its count. */
    bool occasional; /* It counts migrations or major faults, so the hook reads it only when it has seen one. */
    bool slow;       /* The reader can have the hook pass over it. */
    size_t row_word;
} HookCounter;

typedef struct {
    CgroupList cgroups;    /* It holds a reference to each. */
    ARRAY(uint64_t) words; /* A row for each of them. */
    uint64_t switches;     /* All of the CPU's, those away from the idle task too. */
    uint64_t waited_ns;    /* All that tasks spent in its queue. */
    ProcessRows processes; /* The same counts by process, if the reader wants that. */
} CpuRows;

typedef struct {
    Cgroup *cgroup; /* It holds a reference. */
    pid_t pid;
    uid_t uid;
    char name[HOOK_NAME_BYTES + 1];
    int64_t wall_ns, monotonic_ns;
} OomKill;

/* What one reader's CPUs counted between two of its readings. */
typedef struct {
    ARRAY(CpuRows) cpus; /* By number. */
    WaitRows waits;
    ARRAY(OomKill) oom_kills;
    CpuSet unread; /* Those that did not answer. Stop and start each, or its next rows cover two intervals. */
    bool hotplug;  /* A CPU went offline or came online, so counters may have stopped. */
    /* Each of these means that some counts were lost, and there is no telling whose. */
    bool overflowed, notices_lost, read_failed;
} HookCounts;

void hook_counts_done(HookCounts *counts);
DEFINE_SCOPED_VALUE(HookCounts, hook_counts_done)

typedef struct SharedCounts SharedCounts;
typedef struct CountReader CountReader;

/* update_tree() is called between emptying tables and reading them, so that every cgroup in them is known. */
SharedCounts *shared_counts_new(Hook *hook, unsigned cpus, const CgroupTree *tree, void (*update_tree)(void *context),
                                void *context);
void shared_counts_free(SharedCounts *shared);
void shared_counts_flush(SharedCounts *shared, const CpuSet *cpus);
/* The monotonic time before which nothing is left in any table. `shared` may be NULL. */
int64_t shared_counts_flushed_ns(const SharedCounts *shared);
void shared_counts_add_woken(SharedCounts *shared, int cpu, uint64_t cgroup_id);
void shared_counts_add_oom_kill(SharedCounts *shared, const HookNotice *notice);

CountReader *count_reader_new(SharedCounts *shared, size_t row_words, bool wants_processes);
/* Every CPU must have been stopped. */
void count_reader_free(CountReader *reader);
/* Counts from now. The descriptors must stay open until the CPU is stopped. -ENODEV if it is offline. */
int count_reader_start_cpu(CountReader *reader, int cpu, const HookCounter *counters, size_t count, Error *error);
/* Drops the CPU's rows that were not yet taken. */
void count_reader_stop_cpu(CountReader *reader, int cpu);
/* While muted, the reader's words for its slow counters mean nothing. False if some CPU did not take the change. */
bool count_reader_mute(CountReader *reader, bool muted);
HookCounts count_reader_take(CountReader *reader);

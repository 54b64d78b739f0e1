/* What /proc says of a thread. `threads` is a descriptor of /proc/PID/task. Each returns false if it has ended. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct {
    int64_t run_ns; /* While it is on a CPU, this is up to a timer tick behind. */
    int64_t queued_ns, runs;
} ThreadTotals;

/* The file for thread_totals(), which each sample reads of each thread. */
int thread_open_totals(int threads, pid_t tid);
bool thread_totals(int fd, ThreadTotals *ret);

/* Of a process or a thread. */
typedef struct {
    char name[64];
    char state;
    pid_t parent;
    uint64_t start_time, mapped_bytes, stack_start;
    bool leader; /* It is a process's first thread. */
    int cpu;
} ProcStat;

/* `folder` may also be /proc. */
bool proc_stat(int folder, pid_t tid, ProcStat *ret);

typedef struct {
    pid_t inner_tid; /* In its own pid namespace. */
    int64_t sleeps, preemptions;
} ThreadSwitches;

bool thread_switches(int threads, pid_t tid, ThreadSwitches *ret);

/* The futex on which it sleeps, or 0. This takes the right to trace it. `proc` is a descriptor of /proc. */
uint64_t thread_futex(int proc, pid_t pid, pid_t tid);

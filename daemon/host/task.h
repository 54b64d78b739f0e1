/* Processes and their threads, as /proc shows them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "lib/array.h"

/* The parent of every kernel thread. */
#define KTHREADD_PID 2

typedef ARRAY(pid_t) Pids;

typedef struct {
    char command[64];
    bool exited; /* All its threads have, though nobody has waited for it yet. */
    pid_t parent;
    unsigned threads;
    int cpu;              /* Where its first thread last ran. */
    uint64_t start_ticks; /* Tells it from a later process of the same number. */
    uint64_t used_ticks;  /* CPU time of all its threads. */
} TaskStat;

/* A descriptor that stays with this process even if its number is used again, or a negative errno. */
int task_stat_open(pid_t pid);
/* -ESRCH once the process is gone. */
int task_stat_read(int fd, TaskStat *ret);

/* The process that a thread belongs to, or a negative errno. */
pid_t task_process_of(pid_t thread);
/* False for one that has exited, even if it is still listed. */
bool task_has_thread(pid_t pid, pid_t thread);
/* In rising order, and empty for a process that is gone. */
Pids task_list_threads(pid_t pid);

Pids task_list_processes(void);

/* Whether pmud knows processes by the numbers that the kernel itself uses. */
bool task_in_first_pid_namespace(void);
/* These three give a negative errno on failure: -ESRCH if the process is gone. None can block. The first gives the
 * descriptor that the second reads. */
int task_memory_open(pid_t pid);
int64_t task_resident_bytes(int fd);
int64_t task_cpu_time_ns(pid_t pid);

typedef struct {
    uint64_t read_bytes, written_bytes;
} TaskIo;

/* The sum of its present threads. The process's own file also has all the children that it has waited for. */
int task_read_io(pid_t pid, TaskIo *ret);
/* Its real user. */
int task_owner(pid_t pid, uid_t *ret);
/* NULL if it cannot be read, or if the process no longer has this name. */
char *task_executable(pid_t pid, const char *name);

void pids_done(Pids *pids);
DEFINE_SCOPED_VALUE(Pids, pids_done)

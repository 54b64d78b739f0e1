/* The processes and threads that a profile has met. What no record has told of is read from /proc. */
#pragma once

#include "profile/address_space.h"
#include "profile/model.h"

#define COMMAND_SIZE 16

typedef struct {
    pid_t pid;
    AddressSpace *address_space; /* NULL until it is needed. */
    Binary *generated;           /* NULL until it maps generated code. */
    bool chosen;                 /* It is one of the session's processes, or descends from one. */
    bool gone;
} ProfiledProcess;

typedef struct {
    pid_t pid, tid;
    char command[COMMAND_SIZE]; /* Empty until it is needed. */
    uint64_t cgroup;            /* 0 if it is not known. */
    bool gone;

    bool exited;
    RowKind state;
    int64_t since_ns; /* 0 if its state is not known. */
    int cpu;
} Thread;

/* All zero is empty. */
typedef struct {
    Map processes, threads;
    Binaries binaries;
} Tasks;

/* Both add it if it is new. */
ProfiledProcess *tasks_process(Tasks *tasks, pid_t pid);
Thread *tasks_thread(Tasks *tasks, pid_t pid, pid_t tid);

AddressSpace *tasks_address_space(Tasks *tasks, ProfiledProcess *process);
/* It stays the process's. */
Binary *process_generated_code(ProfiledProcess *process);
const char *thread_command(Thread *thread);

Thread *tasks_note_fork(Tasks *tasks, pid_t parent_pid, pid_t parent_tid, pid_t pid, pid_t tid);
void tasks_note_exec(Tasks *tasks, pid_t pid);
void tasks_note_mapping(Tasks *tasks, pid_t pid, const MappedFile *file);
/* Records were lost, so all that is known may be wrong. */
void tasks_invalidate(Tasks *tasks);

/* Forgets those that have gone. */
void tasks_sweep(Tasks *tasks);
void tasks_done(Tasks *tasks);

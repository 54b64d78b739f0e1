/* A Python process that is being sampled, and its threads. */
#pragma once

#include <time.h>

#include "client/pyreader/account.h"
#include "client/pyreader/asyncio.h"
#include "client/pyreader/thread_files.h"

#define REMEMBERED_CALLS 13

/* What an instruction turned out to be when it was last watched. */
typedef struct {
    uint64_t call;
    bool is_long;
} CallVerdict;

/* What holds the batch's numbers, and is cleared with it. */
typedef struct {
    uint32_t number; /* The thread's, or 0. */
    bool named;      /* By Python, and not only by the kernel. */
    NamedStack stack;
    char wait; /* The category, while it sleeps in `stack`; else 0. */
    uint64_t task_set;
    TaskWaits tasks;
    bool tasks_current;
    int64_t next_tasks_ns;
} ThreadSighting;

typedef struct {
    pid_t tid;
    int totals_fd;
    PythonThreadState state; /* All zero if it has none. */
    /* As last read: */
    ThreadTotals totals;
    ThreadSwitches switches;
    bool counted;     /* Its last sample found it at work. */
    double gil_share; /* How often lately it held the GIL when it was at work. */
    uint64_t position;
    uint64_t sleep_call; /* Stands for the instruction at which it last slept. */
    CallVerdict verdicts[REMEMBERED_CALLS];
    ThreadSighting seen;
    CpuAccount account;
    bool ended;
} PythonThread;

typedef struct {
    pid_t pid;
    int threads_fd;
    clockid_t cpu_clock;
    int64_t cpu_ns;
    int64_t sampled_ns, waits_sampled_ns;
    PythonRuntime runtime;
    CodeCache codes;
    ARRAY(PythonThread *) threads;
    size_t interpreters;
    uint64_t matched;    /* The round of `codes` in which threads were last matched with their states. */
    bool busy, was_busy; /* A thread ran Python at this sample; at the last. */
    CpuAccount account;
} PythonProcess;

/* Takes the descriptors over. Returns as runtime_identify() does, and sets `ret` with 1. */
int python_process_open(const ReaderOffer *offer, const int fds[OFFER_DESCRIPTORS], PythonProcess **ret, Error *error);
/* Settle it first. */
void python_process_free(PythonProcess *process);

/* Starts a sample: reads the CPU time, and follows threads as they begin and end. False if the process is gone. */
bool python_process_update(PythonProcess *process, SampleBatch *batch);
/* Finds each thread's PythonThreadState, at most once a sample. */
void python_process_match(PythonProcess *process);
/* Reads the thread's totals, and books the CPU time that they show. False if it has ended. */
bool python_process_read_totals(PythonProcess *process, PythonThread *thread);
/* Gives its rows their final weights, and forgets the batch's numbers. */
void python_process_settle(PythonProcess *process, SampleBatch *batch);

/* A child process that stays on one CPU, runs loads on request, and otherwise sleeps. */
#pragma once

#include <sys/types.h>

#include "client/verify/loads.h"
#include "lib/error.h"
#include "lib/scoped.h"

/* What one run did, by its own count and by the kernel's accounts, which perf events have no part in. */
typedef struct {
    int64_t steps, cpu_ns, wall_ns, switches, faults, major_faults;
} LoadFacts;

typedef struct {
    uint64_t steps; /* For one run. 0 until it has been prepared, or if it cannot run. */
    char why_not[80];
} PreparedLoad;

typedef struct {
    pid_t pid; /* 0 if there is none. */
    int socket, cpu;
    int64_t run_ns; /* How long a run should take. */
    PreparedLoad loads[LOAD_COUNT];
} LoadWorker;

/* Call it before opening anything that a child must not hold. */
int load_worker_start(int64_t run_ns, LoadWorker *ret, Error *error);
void load_worker_done(LoadWorker *worker);
DEFINE_SCOPED_VALUE(LoadWorker, load_worker_done)

/* Fills in the load's entry of `loads`, the first time. That runs the load, so do it before counting. */
int load_worker_prepare(LoadWorker *worker, LoadId load, Error *error);
/* Runs a load that has been prepared and can run. */
int load_worker_run(LoadWorker *worker, LoadId load, LoadFacts *ret, Error *error);

#include "client/verify/worker.h"

#include <assert.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "lib/clock.h"
#include "lib/text.h"

/* A trial of this part of a run says how many steps a run needs. */
#define TRIAL_PARTS 8
/* On a busy machine a run gets less CPU time, rather than take longer than this many times its length. */
#define MAX_STRETCH 3
/* But no less than this, or multiplexed groups would not each get a turn. */
#define MIN_CPU_NS (30 * NS_PER_MS)

typedef struct {
    LoadId load;
    uint64_t steps; /* 0 to prepare it. */
} LoadOrder;

typedef struct {
    PreparedLoad prepared;
    LoadFacts facts;
} LoadOutcome;

static LoadFacts read_accounts(void)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
    return (LoadFacts){.cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID),
                       .wall_ns = clock_ns(CLOCK_MONOTONIC),
                       .switches = usage.ru_nvcsw + usage.ru_nivcsw,
                       .faults = usage.ru_minflt + usage.ru_majflt,
                       .major_faults = usage.ru_majflt};
}

static LoadFacts run_load(const KnownLoad *load, uint64_t steps)
{
    LoadFacts before = read_accounts();
    load->run(steps);
    LoadFacts after = read_accounts();
    return (LoadFacts){.steps = (int64_t)steps,
                       .cpu_ns = after.cpu_ns - before.cpu_ns,
                       .wall_ns = after.wall_ns - before.wall_ns,
                       .switches = after.switches - before.switches,
                       .faults = after.faults - before.faults,
                       .major_faults = after.major_faults - before.major_faults};
}

static PreparedLoad prepare_load(const KnownLoad *load, int64_t run_ns)
{
    PreparedLoad prepared = {0};
    const char *why_not = load->prepare ? load->prepare() : NULL;
    if (why_not) {
        snprintf(prepared.why_not, sizeof(prepared.why_not), "%s", why_not);
        return prepared;
    }
    load->run(load->granule); /* The first steps take page faults. */
    for (uint64_t granules = 1; prepared.steps == 0; granules *= 2) {
        LoadFacts trial = run_load(load, granules * load->granule);
        int64_t stretched_ns = MIN(trial.wall_ns / MAX_STRETCH, trial.cpu_ns * (run_ns / MIN_CPU_NS));
        int64_t ns = load->sleeps ? trial.wall_ns : MAX(trial.cpu_ns, stretched_ns);
        if (ns >= run_ns / TRIAL_PARTS || granules > UINT32_MAX)
            prepared.steps = MAX((uint64_t)((double)granules * run_ns / MAX(ns, 1)), 1) * load->granule;
    }
    return prepared;
}

static void serve(int socket, int cpu, int64_t run_ns)
{
    /* It ends when pmuctl closes the socket, once that has deleted its sessions. */
    signal(SIGINT, SIG_IGN);
    loads_settle_on(cpu);
    LoadOrder order;
    while (recv(socket, &order, sizeof(order), 0) == sizeof(order)) {
        LoadOutcome outcome = {0};
        if (order.steps == 0)
            outcome.prepared = prepare_load(&known_loads[order.load], run_ns);
        else
            outcome.facts = run_load(&known_loads[order.load], order.steps);
        send(socket, &outcome, sizeof(outcome), MSG_NOSIGNAL);
    }
    _exit(0);
}

int load_worker_start(int64_t run_ns, LoadWorker *ret, Error *error)
{
    int ends[2], cpu = MAX(sched_getcpu(), 0);
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set(error, -errno, "cannot start a process for the loads: %m");
    SCOPED(close) int ours = ends[0], theirs = ends[1];
    pid_t pid = fork();
    if (pid < 0)
        return error_set(error, -errno, "cannot start a process for the loads: %m");
    if (pid == 0) {
        close(ours);
        serve(theirs, cpu, run_ns);
    }
    *ret = (LoadWorker){.pid = pid, .socket = STEAL_FD(ours), .cpu = cpu, .run_ns = run_ns};
    return 0;
}

void load_worker_done(LoadWorker *worker)
{
    if (worker->pid == 0)
        return;
    close(worker->socket);
    TEMP_FAILURE_RETRY(waitpid(worker->pid, NULL, 0));
    worker->pid = 0;
}

static int ask(const LoadWorker *worker, LoadId load, LoadOutcome *ret, Error *error)
{
    LoadOrder order;
    memset(&order, 0, sizeof(order));
    order.load = load;
    order.steps = worker->loads[load].steps;
    send(worker->socket, &order, sizeof(order), MSG_NOSIGNAL);
    ssize_t got = TEMP_FAILURE_RETRY(recv(worker->socket, ret, sizeof(*ret), 0));
    if (got != sizeof(*ret))
        return error_set(error, -EPIPE, "the process of the load '%s' was killed, perhaps for lack of memory",
                         known_loads[load].name);
    return 0;
}

int load_worker_prepare(LoadWorker *worker, LoadId load, Error *error)
{
    if (worker->loads[load].steps > 0 || *worker->loads[load].why_not)
        return 0;
    LoadOutcome outcome;
    int r = ask(worker, load, &outcome, error);
    if (r == 0)
        worker->loads[load] = outcome.prepared;
    return r;
}

int load_worker_run(LoadWorker *worker, LoadId load, LoadFacts *ret, Error *error)
{
    assert(worker->loads[load].steps > 0);
    LoadOutcome outcome;
    int r = ask(worker, load, &outcome, error);
    if (r == 0)
        *ret = outcome.facts;
    return r;
}

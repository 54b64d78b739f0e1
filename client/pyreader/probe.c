#include "client/pyreader/probe.h"

#include <sched.h>
#include <semaphore.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "lib/clock.h"
#include "lib/file.h"
#include "lib/memory.h"
#include "lib/thread.h"

/* While the caller spins, the probe need not wake it, which would be at the program's cost. */
#define SPIN_NS (150 * NS_PER_US)
/* A real-time thread never gives its CPU up. */
#define MAX_WAIT_NS (5 * NS_PER_MS)
#define SHORTEST_SLICE_NS (100 * NS_PER_US)

struct CpuProbe {
    pthread_t thread;
    sem_t start, done;
    int cpu; /* To which the thread is bound, or -1. */
    int ran_on;
    cpu_set_t allowed; /* The caller's at first. */
    void (*work)(void *context);
    void *context;
};

/* The kernel's struct sched_attr, which glibc has only from 2.41. */
typedef struct {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime_ns, deadline_ns, period_ns;
} SchedulingAttributes;

/* From Linux 6.12, a thread with a shorter slice preempts others at once. Before, it may wait for a timer tick. */
void probe_hasten_thread(void)
{
    /* With slack, its timer would fire together with the program's, and so samples with its wake-ups. */
    prctl(PR_SET_TIMERSLACK, 1, 0, 0, 0);
    SchedulingAttributes attributes = {0};
    long r = syscall(SYS_sched_getattr, 0, &attributes, sizeof(attributes), 0);
    attributes.runtime_ns = SHORTEST_SLICE_NS;
    if (r == 0 && attributes.policy == SCHED_OTHER)
        syscall(SYS_sched_setattr, 0, &attributes, 0);
}

static void *serve(void *argument)
{
    CpuProbe *probe = argument;
    probe_hasten_thread();
    while (TEMP_FAILURE_RETRY(sem_wait(&probe->start)) == 0) {
        probe->ran_on = sched_getcpu();
        probe->work(probe->context);
        sem_post(&probe->done);
    }
    return NULL;
}

CpuProbe *probe_start(void)
{
    SCOPED(free) CpuProbe *probe = xcalloc(1, sizeof(*probe));
    probe->cpu = -1;
    sched_getaffinity(0, sizeof(probe->allowed), &probe->allowed);
    sem_init(&probe->start, /* pshared */ false, 0);
    sem_init(&probe->done, /* pshared */ false, 0);
    int r = thread_start(&probe->thread, "probe", serve, probe);
    return r == 0 ? STEAL(probe) : NULL;
}

static bool bind_to(CpuProbe *probe, int cpu)
{
    if (cpu == probe->cpu)
        return true;
    SCOPED(free) cpu_set_t *cpus = xcalloc(1, CPU_ALLOC_SIZE(cpu + 1));
    CPU_SET_S(cpu, CPU_ALLOC_SIZE(cpu + 1), cpus);
    int r = pthread_setaffinity_np(probe->thread, CPU_ALLOC_SIZE(cpu + 1), cpus);
    probe->cpu = r == 0 ? cpu : -1;
    return r == 0;
}

static void wait_until_done(CpuProbe *probe)
{
    int64_t started_ns = clock_ns(CLOCK_MONOTONIC);
    while (clock_ns(CLOCK_MONOTONIC) - started_ns < SPIN_NS)
        if (sem_trywait(&probe->done) == 0)
            return;
    struct timespec deadline = timespec_from_ns(started_ns + MAX_WAIT_NS);
    int r = sem_clockwait(&probe->done, CLOCK_MONOTONIC, &deadline);
    if (r == 0)
        return;
    bind_to(probe, sched_getcpu());
    TEMP_FAILURE_RETRY(sem_wait(&probe->done));
}

/* /proc/loadavg counts the runnable threads, the caller among them. */
static bool some_cpu_is_idle(const CpuProbe *probe)
{
    SCOPED(free) char *text = NULL;
    int runnable = 0;
    int r = file_read(AT_FDCWD, "/proc/loadavg", &text);
    return r == 0 && sscanf(text, "%*s %*s %*s %d", &runnable) == 1 && runnable <= CPU_COUNT(&probe->allowed);
}

void probe_leave_cpu(const CpuProbe *probe, int cpu)
{
    if (!probe || cpu != sched_getcpu() || !some_cpu_is_idle(probe))
        return;
    cpu_set_t others = probe->allowed;
    CPU_CLR(cpu, &others);
    sched_setaffinity(0, sizeof(others), &others);
    sched_setaffinity(0, sizeof(probe->allowed), &probe->allowed);
}

bool probe_run(CpuProbe *probe, int cpu, void (*work)(void *context), void *context)
{
    bool bound = false;
    if (probe && cpu >= 0 && cpu != sched_getcpu())
        bound = bind_to(probe, cpu);
    if (!bound) {
        work(context);
        return false;
    }
    probe->work = work;
    probe->context = context;
    sem_post(&probe->start);
    wait_until_done(probe);
    return probe->ran_on == cpu;
}

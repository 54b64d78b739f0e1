#include "events/probe.h"

#include <inttypes.h>
#include <sched.h>

#include "events/resolve.h"
#include "host/perf_calls.h"
#include "host/shortage.h"
#include "host/sysroot.h"
#include "lib/clock.h"
#include "lib/text.h"

#define MAX_COUNTERS 64
#define TIMING_ROUNDS 4
#define READS_PER_ROUND 8
#define ARM_COMMON_EVENTS 0x40
#define ARM_SW_INCR 0x00
#define ARM_CHAIN 0x1e

typedef ARRAY(int) Descriptors;

typedef struct {
    uint64_t members, enabled, running;
    uint64_t counts[MAX_COUNTERS];
} ProbeReading;

static void descriptors_done(Descriptors *fds)
{
    while (fds->count > 0)
        perf_call_close(fds->items[--fds->count]);
    free(fds->items);
}
DEFINE_SCOPED_VALUE(Descriptors, descriptors_done)

/* The online CPUs that the PMU serves: those that are not isolated, if there are any. */
static CpuSet probe_cpus(const Prober *prober, const Pmu *pmu)
{
    CpuSet online = pmu->cpus;
    cpuset_intersect(&online, &prober->host->topology.online);
    CpuSet undisturbing = online;
    cpuset_subtract(&undisturbing, &prober->host->topology.isolated);
    return cpuset_count(&undisturbing) > 0 ? undisturbing : online;
}

/* A CPU that the PMU serves, or -1 for this thread. */
static int probe_cpu(const Prober *prober, const Pmu *pmu)
{
    if (prober->as_task && pmu->kind != PMU_UNCORE)
        return -1;
    CpuSet cpus = probe_cpus(prober, pmu);
    return MAX(0, cpuset_next(&cpus, 0));
}

/* This thread's CPUs from before a probe moved it. */
typedef struct {
    bool moved;
    cpu_set_t before[CPUSET_SIZE / CPU_SETSIZE];
} Affinity;

/* A thread's group runs only on its own type of core. Returns false if the thread may be on another. */
static bool move_to_pmu(const Prober *prober, const Pmu *pmu, Affinity *affinity)
{
    if (pmus_count_cores(&prober->host->pmus) < 2)
        return true;
    cpu_set_t wanted[LENGTH_OF(affinity->before)] = {0};
    CpuSet cpus = probe_cpus(prober, pmu);
    CPUSET_FOREACH (cpu, &cpus)
        CPU_SET_S(cpu, sizeof(wanted), wanted);
    if (sched_getaffinity(0, sizeof(affinity->before), affinity->before) < 0)
        return false;
    affinity->moved = sched_setaffinity(0, sizeof(wanted), wanted) == 0;
    return affinity->moved;
}

static void affinity_restore(Affinity *affinity)
{
    if (affinity->moved)
        sched_setaffinity(0, sizeof(affinity->before), affinity->before);
}
DEFINE_SCOPED_VALUE(Affinity, affinity_restore)

/* A pinned group gets counters at once or never, where it would otherwise wait its turn behind running sessions.
 * Never pin one to a core: that puts every task's pinned events there, a KVM guest's too, in error for good. */
static int open_group(const struct perf_event_attr *attrs, size_t count, int cpu, bool pinned, Descriptors *fds)
{
    if (count > MAX_COUNTERS)
        return -E2BIG;
    for (size_t i = 0; i < count; i++) {
        struct perf_event_attr attr = attrs[i];
        attr.disabled = i == 0;
        attr.pinned = i == 0 && pinned;
        attr.read_format = PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
        int fd = perf_call_open(&attr, cpu < 0 ? 0 : -1, cpu, i == 0 ? -1 : fds->items[0], 0);
        if (fd < 0)
            return shortage_note(-errno);
        ARRAY_PUSH(*fds, fd);
    }
    return 0;
}

/* A pinned group that got no counters reads as empty. */
static bool run_group(const Descriptors *fds, void (*work)(void), ProbeReading *ret)
{
    if (fds->count == 0 || perf_call_ioctl(fds->items[0], PERF_EVENT_IOC_ENABLE, 0) < 0)
        return false;
    if (work)
        work();
    ssize_t size = offsetof(ProbeReading, counts) + fds->count * sizeof(uint64_t);
    return perf_call_read(fds->items[0], ret, sizeof(*ret)) == size;
}

char *probe_cache_key(const char *what, const Pmu *pmu, const struct perf_event_attr *attrs, size_t count)
{
    char *key = xasprintf("%s %s", what, pmu->name);
    for (size_t i = 0; i < count; i++) {
        const struct perf_event_attr *attr = &attrs[i];
        unsigned excluded = attr->exclude_user | attr->exclude_kernel << 1 | attr->exclude_hv << 2 |
                            attr->exclude_idle << 3 | attr->exclude_host << 4 | attr->exclude_guest << 5;
        free(EXCHANGE(key, xasprintf("%s %x:%llx:%llx:%llx:%x:%x", key, attr->type, attr->config, attr->config1,
                                     attr->config2, attr->bp_type, excluded)));
    }
    return key;
}

/* Arm's driver opens any code, and one that the core lacks counts 0. Of the architecture's common events it lists
 * those that the core says it has, apart from two that are of no use alone. */
static bool arm_core_lacks(const Prober *prober, const Encoding *encoding)
{
    const Pmu *pmu = &encoding->pmu;
    uint64_t config = encoding->attr.config;
    if (!text_after(pmu->name, "armv") || text_after(pmu->name, "armv7") ||
        (encoding->attr.type != PERF_TYPE_RAW && encoding->attr.type != pmu->type) || config >= ARM_COMMON_EVENTS ||
        config == ARM_SW_INCR || config == ARM_CHAIN)
        return false;
    SCOPED(free) char *key = probe_cache_key("common events", pmu, NULL, 0);
    uint64_t listed = (uint64_t)event_catalog_cache_get(prober->catalog, key);
    if (!listed)
        listed = sysfs_low_configs(pmu);
    event_catalog_cache_set(prober->catalog, key, (int64_t)listed);
    return listed && !(listed >> config & 1);
}

int probe_event(const Prober *prober, const Encoding *encoding)
{
    if (arm_core_lacks(prober, encoding))
        return -ENOENT;
    /* Only success is cached: a failure is quick to repeat, and its cause may have been fixed. */
    SCOPED(free) char *key = probe_cache_key(prober->as_task ? "task" : "cpu", &encoding->pmu, &encoding->attr, 1);
    if (!prober->uncached && event_catalog_cache_get(prober->catalog, key))
        return 0;
    struct perf_event_attr attrs[] = {encoding->attr, encoding->attr};
    if (encoding->role == ROLE_TOPDOWN)
        attrs[0].config = SLOTS_CONFIG;
    SCOPED(descriptors_done) Descriptors fds = {0};
    int r = open_group(attrs, encoding->role == ROLE_TOPDOWN ? 2 : 1, probe_cpu(prober, &encoding->pmu),
                       /* pinned */ false, &fds);
    if (r == 0 && !prober->uncached)
        event_catalog_cache_set(prober->catalog, key, true);
    return r;
}

Rights probe_rights(const Prober *prober)
{
    Encoding clock = {
        .pmu = {"software", PERF_TYPE_SOFTWARE, PMU_SOFTWARE, prober->host->topology.possible},
        .attr = {.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK},
    };
    for (Rights rights = RIGHTS_ALL; rights > RIGHTS_NONE; rights--) {
        int r = probe_event(prober, &clock);
        /* Any other failure, such as a lack of descriptors, is for the session's own opening to report. */
        if (r != -EACCES && r != -EPERM && r != -ENOSYS)
            return rights;
        modifiers_apply("u", &clock.attr);
    }
    return RIGHTS_NONE;
}

char *probe_why_denied(bool as_task)
{
    int64_t paranoid = sysroot_read_number(INT64_MIN, "/proc/sys/kernel/perf_event_paranoid");
    int enough = as_task ? 1 : 0;
    if (paranoid <= enough || geteuid() == 0)
        return xstrdup("the kernel refuses it to pmud; give pmud CAP_PERFMON (CAP_SYS_ADMIN on Debian) and a seccomp "
                       "profile that allows perf_event_open");
    return xasprintf("kernel.perf_event_paranoid is %" PRId64 ", which keeps this from ordinary users; run as root, "
                     "use the pmud service, or set it to %d",
                     paranoid, enough);
}

Fit probe_group(const Prober *prober, const Pmu *pmu, const Attrs *attrs)
{
    bool core = pmu->kind == PMU_CORE;
    SCOPED(affinity_restore) Affinity affinity = {0};
    bool on_pmu = !core || move_to_pmu(prober, pmu, &affinity);
    SCOPED(descriptors_done) Descriptors fds = {0};
    SCOPED(free) struct perf_event_attr *members = xmemdup(attrs->items, attrs->count * sizeof(*members));
    /* Without this, Arm's driver leaves a disabled leader out when it checks the fit. */
    members->enable_on_exec = true;
    if (open_group(members, attrs->count, core ? -1 : probe_cpu(prober, pmu), !prober->yielding, &fds) < 0)
        return FIT_REFUSED;
    ProbeReading reading;
    if (!run_group(&fds, NULL, &reading))
        return FIT_NEVER_RUNS;
    return on_pmu && reading.enabled > 0 && reading.running == 0 ? FIT_NEVER_RUNS : FIT_RUNS;
}

/* The least time that a read of this thread's own event took, or -1. Only a running event's counter is read. */
static int64_t time_reads(const struct perf_event_attr *attr)
{
    SCOPED(descriptors_done) Descriptors fds = {0};
    ProbeReading reading;
    if (open_group(attr, 1, /* cpu */ -1, /* pinned */ true, &fds) < 0 || !run_group(&fds, NULL, &reading))
        return -1;
    int64_t least_ns = INT64_MAX;
    for (int round = 0; round < TIMING_ROUNDS; round++) {
        int64_t began_ns = clock_ns(CLOCK_MONOTONIC);
        for (int i = 0; i < READS_PER_ROUND; i++)
            if (perf_call_read(fds.items[0], &reading, sizeof(reading)) <= 0)
                return -1;
        least_ns = MIN(least_ns, (clock_ns(CLOCK_MONOTONIC) - began_ns) / READS_PER_ROUND);
    }
    return least_ns;
}

int64_t probe_read_ns(const Prober *prober, const Encoding *encoding)
{
    SCOPED(affinity_restore) Affinity affinity = {0};
    if (encoding->pmu.kind == PMU_CORE)
        move_to_pmu(prober, &encoding->pmu, &affinity);
    const struct perf_event_attr no_counter = {
        .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY, .exclude_kernel = true, .exclude_hv = true};
    int64_t with_ns = time_reads(&encoding->attr), without_ns = time_reads(&no_counter);
    return with_ns < 0 || without_ns < 0 ? -1 : MAX(with_ns - without_ns, 0);
}

bool probe_count(const Attrs *attrs, void (*work)(void), uint64_t *ret_counts)
{
    SCOPED(descriptors_done) Descriptors fds = {0};
    ProbeReading reading;
    if (open_group(attrs->items, attrs->count, /* cpu */ -1, /* pinned */ true, &fds) < 0 ||
        !run_group(&fds, work, &reading) || reading.running == 0 || reading.running < reading.enabled)
        return false;
    memcpy(ret_counts, reading.counts, attrs->count * sizeof(*ret_counts));
    return true;
}

/* Adds an event to the group, unless the kernel refuses that. */
static Fit probe_addition(const Prober *prober, const Pmu *pmu, const char *event, Attrs *attrs)
{
    SCOPED(definition_done) Definition definition = {0};
    event_resolve_text(/* catalog */ NULL, prober->host, event, &definition);
    const Encoding *encoding = definition_on(&definition, pmu->name);
    if (!encoding)
        return FIT_REFUSED;
    ARRAY_PUSH(*attrs, encoding->attr);
    Fit fit = probe_group(prober, pmu, attrs);
    if (fit == FIT_REFUSED)
        attrs->count--;
    return fit;
}

CounterNumbers probe_counters(const Prober *prober, const Pmu *pmu)
{
    /* To count the general counters, add one event until the group is refused. No CPU has a fixed counter for
     * branch-misses; r0 is for emulated PMUs, which lack that event. */
    static const char *const fillers[] = {"branch-misses:u", "r0:u"};
    static const char *const fixed[] = {"cycles:u", "instructions:u", "ref-cycles:u", "slots:u"};
    CounterNumbers numbers = {0};
    Attrs attrs = {0};
    for (size_t i = 0; numbers.total == 0 && i < LENGTH_OF(fillers); i++) {
        for (;;) {
            Fit fit = probe_addition(prober, pmu, fillers[i], &attrs);
            if (fit == FIT_REFUSED)
                break;
            numbers.total++;
            numbers.available += fit == FIT_RUNS;
        }
    }
    for (size_t i = 0; numbers.total > 0 && i < LENGTH_OF(fixed); i++)
        numbers.fixed += probe_addition(prober, pmu, fixed[i], &attrs) != FIT_REFUSED;
    free(attrs.items);
    return numbers;
}

bool nmi_watchdog_is_on(void)
{
    return sysroot_read_number(0, "/proc/sys/kernel/nmi_watchdog") != 0;
}

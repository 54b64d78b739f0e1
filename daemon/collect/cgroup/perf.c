/* The backend that works everywhere: the kernel's own cgroup events, one set for each counted cgroup and CPU. */
#include "collect/cgroup/backend.h"
#include "collect/cgroup/own_time.h"
#include "collect/counters.h"
#include "collect/descriptors.h"
#include "lib/clock.h"
#include "lib/text.h"

#define RETRY_NS (5 * NS_PER_S)

typedef struct CgroupCounters {
    CountedCgroup *cgroup;
    size_t position;    /* In PerfBackend.counted. */
    bool late;          /* It may have run in this interval before it was counted. */
    Counters *on_cpu[]; /* By CPU number. */
} CgroupCounters;

typedef struct {
    CgroupBackend backend;
    SourceContext *context;
    const Plan *plan;   /* What it opens. */
    Plan *affordable;   /* Set if that is not the session's plan, */
    ColumnSet given_up; /* which has these too. */
    CountedSet *set;
    OwnTime *own_time;
    ARRAY(CgroupCounters *) counted;
    CpuSet cpus;
    int cpu_limit; /* Above every CPU's number. */
    ColumnSet columns;
    Tally *tallies; /* All zero between uses. */

    ARRAY(Counters *) broken; /* To be closed after the tick. */
    size_t unrepaired;        /* The counted cgroups before this position may lack a CPU's counters. */
    int64_t retry_ns;         /* When to try again what failed to open, or 0. */
} PerfBackend;

size_t cgroup_counter_descriptors(const SourceContext *context)
{
    size_t count = 0;
    CpuSet cpus = cgroup_counted_cpus(context);
    CPUSET_FOREACH (cpu, &cpus)
        count += counters_descriptors(context->plan, cpu);
    return count;
}

static void mark_missing(PerfBackend *perf, const ColumnSet *columns)
{
    for (size_t event = 0; event < perf->set->event_count; event++)
        perf->tallies[event].missing |= columns_have(columns, event);
}

/* Returns whether the tallies were touched. */
static bool read_cpu(PerfBackend *perf, CgroupCounters *counters, int cpu)
{
    if (!counters->on_cpu[cpu]) {
        if (!cpuset_has(&perf->cpus, cpu))
            return false;
        ColumnSet columns = counters_columns(perf->plan, cpu);
        mark_missing(perf, &columns);
        return true;
    }
    CountersState state = counters_read(counters->on_cpu[cpu], perf->tallies);
    if (state == COUNTERS_RAN)
        usage_add_cpu(counted_set_usage(perf->set, counters->cgroup), cpu);
    if (state == COUNTERS_BROKEN || !cpuset_has(&perf->cpus, cpu))
        ARRAY_PUSH(perf->broken, STEAL(counters->on_cpu[cpu]));
    return state != COUNTERS_IDLE;
}

static void read_cgroup(PerfBackend *perf, CgroupCounters *counters)
{
    bool touched = EXCHANGE(counters->late, false);
    if (touched)
        mark_missing(perf, &perf->columns);
    for (int cpu = 0; cpu < perf->cpu_limit; cpu++)
        touched |= read_cpu(perf, counters, cpu);
    if (!touched && !(perf->affordable && perf->plan->groups.count == 0))
        return;
    mark_missing(perf, &perf->given_up);
    size_t size = perf->set->event_count * sizeof(Tally);
    memcpy(counted_set_usage(perf->set, counters->cgroup)->tallies, perf->tallies, size);
    memset(perf->tallies, 0, size);
}

static bool perf_read(CgroupBackend *backend)
{
    PerfBackend *perf = (PerfBackend *)backend;
    CpuSet cpus = cgroup_counted_cpus(perf->context);
    bool hotplug = !cpuset_equal(&cpus, &perf->cpus);
    perf->cpus = cpus;
    ARRAY_FOREACH (counters, perf->counted)
        read_cgroup(perf, *counters);
    if (hotplug || perf->broken.count > 0)
        perf->unrepaired = perf->counted.count;
    own_time_derive(perf->own_time, &cpus);
    return true;
}

static int open_directory(const PerfBackend *perf, const CountedCgroup *cgroup)
{
    return cgroup_open(perf->set->mount->root, cgroup->path, cgroup->id);
}

static int open_on_cpus(PerfBackend *perf, CgroupCounters *counters, int directory, Error *error)
{
    CPUSET_FOREACH (cpu, &perf->cpus) {
        if (counters->on_cpu[cpu])
            continue;
        CounterPlace place = {.cpu = cpu, .cgroup_fd = directory};
        int r = counters_open(perf->plan, place, &counters->on_cpu[cpu], error);
        if (r == -ENODEV)
            perf->retry_ns = clock_ns(CLOCK_MONOTONIC) + RETRY_NS;
        else if (r < 0)
            return r;
    }
    return 0;
}

static int open_missing(PerfBackend *perf, CgroupCounters *counters, Error *error)
{
    size_t needed = 0;
    bool complete = true;
    CPUSET_FOREACH (cpu, &perf->cpus) {
        complete &= counters->on_cpu[cpu] != NULL;
        needed += counters->on_cpu[cpu] ? 0 : counters_descriptors(perf->plan, cpu);
    }
    if (complete)
        return 0;
    int r = descriptors_require(perf->context->spec, needed, error);
    if (r < 0)
        return r;
    SCOPED(close) int directory = open_directory(perf, counters->cgroup);
    if (directory < 0)
        return error_set(error, directory, "cannot open its directory: %s", strerror(-directory));

    r = open_on_cpus(perf, counters, directory, error);
    counters->late = cgroup_cpu_time_ns(directory) != 0;
    /* The kernel says the same of a cgroup that has gone and of an event that it lacks. */
    SCOPED(close) int again = r == -ENOENT ? open_directory(perf, counters->cgroup) : -ENOENT;
    return again == -ENOENT ? r : -EOPNOTSUPP;
}

static int open_or_retry(PerfBackend *perf, CgroupCounters *counters, Error *error)
{
    int r = open_missing(perf, counters, error);
    if (r < 0 && r != -ENOENT && perf->retry_ns == 0)
        perf->retry_ns = clock_ns(CLOCK_MONOTONIC) + RETRY_NS;
    return r;
}

static void perf_remove(CgroupBackend *backend, CountedCgroup *cgroup)
{
    PerfBackend *perf = (PerfBackend *)backend;
    SCOPED(free) CgroupCounters *counters = STEAL(cgroup->counters);
    if (!counters)
        return;
    for (int cpu = 0; cpu < perf->cpu_limit; cpu++)
        if (counters->on_cpu[cpu])
            counters_close(counters->on_cpu[cpu]);
    CgroupCounters *last = perf->counted.items[--perf->counted.count];
    last->position = counters->position;
    perf->counted.items[last->position] = last;
    own_time_remove(perf->own_time, cgroup);
    perf->unrepaired = MIN(perf->unrepaired, perf->counted.count);
}

static int perf_add(CgroupBackend *backend, CountedCgroup *cgroup, Error *error)
{
    PerfBackend *perf = (PerfBackend *)backend;
    CgroupCounters *counters = xcalloc(1, sizeof(*counters) + perf->cpu_limit * sizeof(Counters *));
    counters->cgroup = cgroup;
    counters->position = perf->counted.count;
    cgroup->counters = counters;
    ARRAY_PUSH(perf->counted, counters);
    own_time_add(perf->own_time, cgroup);
    int r = open_or_retry(perf, counters, error);
    if (r == -ENOENT)
        perf_remove(backend, cgroup);
    return r;
}

static void close_broken(PerfBackend *perf)
{
    ARRAY_FOREACH (counters, perf->broken)
        counters_close(*counters);
    perf->broken.count = 0;
}

/* Not at the next tick, which may be far off: open events keep a removed cgroup in the kernel's memory. */
static void perf_finish(CgroupBackend *backend, CountedCgroup *cgroup)
{
    if (cgroup->counters)
        read_cgroup((PerfBackend *)backend, cgroup->counters);
    perf_remove(backend, cgroup);
}

static void perf_maintain(CgroupBackend *backend, int64_t deadline_ns)
{
    PerfBackend *perf = (PerfBackend *)backend;
    close_broken(perf);
    if (perf->retry_ns != 0 && clock_ns(CLOCK_MONOTONIC) >= perf->retry_ns) {
        perf->retry_ns = 0;
        perf->unrepaired = perf->counted.count;
    }
    while (perf->unrepaired > 0) {
        open_or_retry(perf, perf->counted.items[--perf->unrepaired], NULL);
        if (clock_ns(CLOCK_MONOTONIC) >= deadline_ns)
            break;
    }
}

static void perf_free(CgroupBackend *backend)
{
    PerfBackend *perf = (PerfBackend *)backend;
    close_broken(perf);
    subscription_free(backend->subscription);
    own_time_free(perf->own_time);
    free(perf->broken.items);
    free(perf->counted.items);
    plan_free_subset(perf->affordable);
    free(perf->tallies);
    free(perf);
}

/* The kernel reprograms a cgroup's counters at each switch, which takes several VM exits for each of them. */
static void give_up_slow_events(PerfBackend *perf)
{
    const Plan *plan = perf->plan;
    SCOPED(strings_done) Strings names = {0};
    for (size_t event = 0; event < plan->events.count; event++)
        if (plan->events.items[event].slow_read_ns > 0 && columns_have(&perf->columns, event)) {
            columns_add(&perf->given_up, event);
            strings_add(&names, plan->events.items[event].name);
        }
    if (names.count == 0)
        return;
    perf->affordable = plan_without_slow_reads(plan);
    perf->plan = perf->affordable;
    SCOPED(free) char *list = strings_join(&names, ", ");
    strings_add_unique(perf->context->notes,
                       "cgroups' counts of %s are unknown: this machine's counters are slow to read, and without BPF "
                       "their cost at each context switch cannot be bounded; 'pmuctl start' counts them regardless",
                       list);
}

int perf_backend_new(SourceContext *context, CountedSet *set, CgroupList *existing, CgroupBackend **ret, Error *error)
{
    Subscription *subscription;
    int r = watcher_subscribe(&(WatchRequest){.level = WATCH_CHANGES}, existing, &subscription, error);
    if (r < 0)
        return r;
    PerfBackend *perf = xcalloc(1, sizeof(*perf));
    perf->context = context;
    perf->set = set;
    perf->own_time = own_time_new(context, set);
    perf->cpus = cgroup_counted_cpus(context);
    perf->cpu_limit = cgroup_cpu_limit(context);
    perf->columns = counters_columns(context->plan, -1);
    perf->plan = context->plan;
    if (context->spec->budgeted)
        give_up_slow_events(perf);
    perf->tallies = xcalloc(set->event_count, sizeof(Tally));
    perf->backend = (CgroupBackend){
        .read = perf_read,
        .maintain = perf_maintain,
        .free = perf_free,
        .add = perf_add,
        .finish = perf_finish,
        .remove = perf_remove,
        .subscription = subscription,
    };
    *ret = &perf->backend;
    return 0;
}

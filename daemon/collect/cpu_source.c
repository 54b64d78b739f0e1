#include "collect/cpu_source.h"

#include "collect/counters.h"
#include "collect/read_lag.h"
#include "host/cpu_times.h"
#include "host/shortage.h"
#include "host/sysroot.h"
#include "lib/clock.h"
#include "lib/text.h"

/* A CPU is listed as online a moment before an uncore driver puts it in its cpumask, so look again a tick later. */
#define RESCANS_AFTER_HOTPLUG 2

/* One CPU, or one box on one CPU. */
typedef struct {
    int cpu;
    uint32_t target;
    ColumnSet columns;  /* Those that `counters` has. */
    Counters *counters; /* NULL until they can be opened. */
    bool broken;        /* They must be opened again. */
    bool late;          /* They were opened after this interval began. */
    bool untyped;       /* The plan has no groups for its type of core. */
    bool retired;
    bool in_frame;      /* The frame that is being built has it. */
    CpuTime time;       /* At the last read. */
    ReadLag *lags;      /* For each event of the plan. */
    Tally *handed_over; /* The same, or NULL: the last counts of counters that were replaced in this interval. */
} CpuCounters;

static const ValueId time_values[] = {VALUE_CPU_BUSY, VALUE_CPU_KERNEL, VALUE_CPU_STEAL, VALUE_CPU_IRQ};

typedef struct {
    Source source;
    SourceContext *context;
    const char *box;
    const Plan *plan; /* What it opens. */
    ARRAY(CpuCounters) per_cpu;
    CpuSet wanted;
    CpuSet online; /* When it was last seen to change. */
    unsigned rescans_due;
    int64_t read_ns, interval_ns; /* The latest reading's time, and how long after the one before it that was. */
    ARRAY(size_t) switch_events;  /* These come from the hook, as does the next unless it is -1. */
    int wait_column;
    ValueColumns time_columns;
    KeptFile stat;
    CpuTimes times;
} CpuSource;

static bool box_counts_cores(const Plan *plan, const char *box)
{
    ARRAY_FOREACH (group, plan->groups)
        if (text_equal(group->pmu, box))
            return plan->events.items[group->members.items[0].event].scope >= SCOPE_CORE;
    return false;
}

static CpuSet wanted_cpus(const SourceContext *context, const char *box)
{
    CpuSet left_alone = context->host->topology.isolated, wanted = context->spec->cpus;
    cpuset_subtract(&left_alone, &context->spec->cpus);
    if (box && sysroot_read_cpus(&wanted, PMU_DIRECTORY "/%s/cpumask", box) < 0)
        return (CpuSet){0};
    if (!box && context->spec->system)
        wanted = context->online;
    /* A socket's box is counted wherever it sits, or the machine's sum would lack that socket. */
    if (!box || box_counts_cores(context->plan, box))
        cpuset_subtract(&wanted, &left_alone);
    cpuset_intersect(&wanted, &context->online);
    return wanted;
}

static CpuPlace place_of(const SourceContext *context, int cpu)
{
    ARRAY_FOREACH (place, context->host->topology.places)
        if (place->cpu == cpu)
            return *place;
    return topology_read_place(cpu);
}

static void add_cpu_counters(CpuSource *self, int cpu)
{
    const Plan *plan = self->context->plan;
    SCOPED(free) char *name = self->box ? xasprintf("%s@%d", self->box, cpu) : xasprintf("%d", cpu);
    Target *target = target_new(self->box ? TARGET_BOX : TARGET_CPU, name);
    target->key = cpu;
    target->place = place_of(self->context, cpu);
    bool untyped = !self->box && cpuset_has(&self->context->untyped, cpu);
    target->columns = self->box ? counters_box_columns(plan, self->box) : counters_columns(plan, untyped ? -1 : cpu);
    value_columns_declare(&self->time_columns, target);
    if (self->wait_column >= 0)
        columns_add(&target->columns, self->wait_column);
    CpuCounters *cpu_counters = ARRAY_PUSH(self->per_cpu, (CpuCounters){.cpu = cpu, .untyped = untyped});
    cpu_counters->columns = self->box ? target->columns : counters_columns(self->plan, untyped ? -1 : cpu);
    cpu_counters->lags = xcalloc(plan->events.count + 1, sizeof(ReadLag));
    cpu_counters->target = builder_add_target(self->context->builder, target);
}

/* The kernel moves a box's events to another CPU when theirs goes offline. Here that is one CPU leaving the
 * cpumask and another joining it, and the first is closed before the second opens, so nothing counts twice. */
static void rescan_cpus(CpuSource *self, CpuSet wanted)
{
    CpuSet joining = wanted, before = EXCHANGE(self->wanted, wanted);
    cpuset_subtract(&joining, &before);
    CPUSET_FOREACH (cpu, &joining)
        add_cpu_counters(self, cpu);
}

static void add_time(const CpuSource *self, CpuCounters *cpu_counters)
{
    CpuTime now = (size_t)cpu_counters->cpu < self->times.count ? self->times.items[cpu_counters->cpu] : (CpuTime){0};
    CpuTime last = EXCHANGE(cpu_counters->time, now);
    bool known = last.known && now.known;
    const int *columns = self->time_columns.of;
    uint32_t target = cpu_counters->target;
    source_add_growth(self->context, target, columns[VALUE_CPU_BUSY], known, last.busy_us, now.busy_us);
    source_add_growth(self->context, target, columns[VALUE_CPU_KERNEL], known, last.kernel_us, now.kernel_us);
    source_add_growth(self->context, target, columns[VALUE_CPU_STEAL], known, last.steal_us, now.steal_us);
    source_add_growth(self->context, target, columns[VALUE_CPU_IRQ], known, last.irq_us, now.irq_us);
}

static void correct_lags(const CpuSource *self, CpuCounters *cpu_counters, Tally *tallies)
{
    const Plan *plan = self->context->plan;
    bool continues = self->context->ticking && !cpu_counters->retired && !cpu_counters->broken;
    int64_t delay_ns = continues ? clock_ns(CLOCK_MONOTONIC) - self->read_ns : 0;
    for (size_t event = 0; event < plan->events.count; event++)
        if (!plan->events.items[event].gauge)
            read_lag_correct(&cpu_counters->lags[event], &tallies[event], self->interval_ns, delay_ns);
}

static void read_cpu_counters(CpuSource *self, CpuCounters *cpu_counters)
{
    size_t events = self->context->plan->events.count;
    Tally tallies[PLAN_MAX_EVENTS];
    memset(tallies, 0, events * sizeof(Tally));
    SCOPED(free) Tally *handed_over = STEAL(cpu_counters->handed_over);
    if (handed_over)
        tallies_merge(tallies, handed_over, events);
    if (cpu_counters->counters && !cpu_counters->broken)
        cpu_counters->broken = counters_read(cpu_counters->counters, tallies) == COUNTERS_BROKEN;
    cpu_counters->retired = !cpuset_has(&self->wanted, cpu_counters->cpu);
    correct_lags(self, cpu_counters, tallies);

    bool incomplete = !cpu_counters->counters || cpu_counters->broken || cpu_counters->late || cpu_counters->untyped ||
                      cpu_counters->retired;
    source_add_tallies(self->context, cpu_counters->target, &cpu_counters->columns, tallies, incomplete);
    add_time(self, cpu_counters);
    cpu_counters->late = false;
    if (cpu_counters->retired)
        builder_retire_target(self->context->builder, cpu_counters->target);
}

static void read_all_cpus(Source *source, int64_t now_ns)
{
    CpuSource *self = (CpuSource *)source;
    self->interval_ns = now_ns - EXCHANGE(self->read_ns, now_ns);
    if (!cpuset_equal(&self->online, &self->context->online)) {
        self->online = self->context->online;
        self->rescans_due = RESCANS_AFTER_HOTPLUG;
    }
    if (self->rescans_due > 0) {
        shortage_forget();
        CpuSet wanted = wanted_cpus(self->context, self->box);
        if (shortage_check(NULL) == 0) {
            self->rescans_due--;
            rescan_cpus(self, wanted);
        }
    }
    if (self->time_columns.any)
        cpu_times_read(&self->stat, &self->times);
    ARRAY_FOREACH (cpu_counters, self->per_cpu) {
        cpu_counters->in_frame = !cpu_counters->retired;
        if (cpu_counters->in_frame)
            read_cpu_counters(self, cpu_counters);
    }
}

static void add_hook_tally(const CpuSource *self, const CpuCounters *cpu_counters, size_t column, Tally tally)
{
    tally.missing |= cpu_counters->retired;
    builder_add_tally(self->context->builder, cpu_counters->target, column, &tally);
}

static void add_hook_tallies(Source *source)
{
    CpuSource *self = (CpuSource *)source;
    const HookCpus *hook = self->context->hook_cpus;
    ARRAY_FOREACH (cpu_counters, self->per_cpu) {
        if (!cpu_counters->in_frame)
            continue;
        assert((size_t)cpu_counters->cpu < hook->cpus.count);
        const HookCpuTallies *tallies = &hook->cpus.items[cpu_counters->cpu];
        ARRAY_FOREACH (event, self->switch_events)
            add_hook_tally(self, cpu_counters, *event, tallies->switches);
        if (self->wait_column >= 0)
            add_hook_tally(self, cpu_counters, self->wait_column, tallies->wait_us);
    }
}

static void use_hook(CpuSource *self)
{
    const SourceContext *context = self->context;
    self->plan = context->hook_cpus->other_events;
    self->source.after_reads = add_hook_tallies;
    for (size_t event = 0; event < context->plan->events.count; event++)
        if (plan_event_is_switches(context->plan, event))
            ARRAY_PUSH(self->switch_events, event);
    if (context->hook_cpus->has_waits)
        self->wait_column = source_value_column(context, VALUE_CPU_WAIT);
}

/* A CPU that has just gone offline is no failure: it reads as unknown until the next rescan drops it. */
static int open_cpu_counters(const CpuSource *self, CpuCounters *cpu_counters, Error *error)
{
    const Plan *plan = self->plan;
    int r = self->box ? counters_open_box(plan, self->box, cpu_counters->cpu, &cpu_counters->counters, error)
                      : counters_open(plan, (CounterPlace){.cpu = cpu_counters->cpu, .cgroup_fd = -1},
                                      &cpu_counters->counters, error);
    return r == -ENODEV ? 0 : r;
}

/* The new counters open before the old ones are read and closed, so no time is lost. */
static void renew_counters(const CpuSource *self, CpuCounters *cpu_counters)
{
    counters_stop_sharing(cpu_counters->counters);
    Counters *fresh;
    if (counters_open_box(self->plan, self->box, cpu_counters->cpu, &fresh, &(Error){0}) < 0)
        return;
    cpu_counters->handed_over = xcalloc(self->plan->events.count, sizeof(Tally));
    counters_read(cpu_counters->counters, cpu_counters->handed_over);
    counters_close(EXCHANGE(cpu_counters->counters, fresh));
}

static void cpu_counters_done(CpuCounters *cpu_counters)
{
    counters_close(cpu_counters->counters);
    free(cpu_counters->lags);
    free(cpu_counters->handed_over);
}

static void close_spent_counters(CpuSource *self)
{
    CpuCounters *kept = self->per_cpu.items;
    ARRAY_FOREACH (cpu_counters, self->per_cpu) {
        if (cpu_counters->broken)
            counters_close(STEAL(cpu_counters->counters));
        cpu_counters->broken = false;
        if (cpu_counters->retired)
            cpu_counters_done(cpu_counters);
        else
            *kept++ = *cpu_counters;
    }
    self->per_cpu.count = kept - self->per_cpu.items;
}

static void reopen_broken_counters(Source *source, int64_t deadline_ns __attribute__((unused)))
{
    CpuSource *self = (CpuSource *)source;
    close_spent_counters(self);
    ARRAY_FOREACH (cpu_counters, self->per_cpu) {
        if (cpu_counters->counters && !cpu_counters->handed_over && counters_near_saturation(cpu_counters->counters))
            renew_counters(self, cpu_counters);
        if (cpu_counters->counters)
            continue;
        Error error;
        if (open_cpu_counters(self, cpu_counters, &error) < 0)
            strings_add_unique(self->context->notes, "%s", error.message);
        cpu_counters->late = true;
    }
}

static void free_all_cpus(Source *source)
{
    CpuSource *self = (CpuSource *)source;
    ARRAY_FOREACH (cpu_counters, self->per_cpu) {
        cpu_counters_done(cpu_counters);
        builder_drop_target(self->context->builder, cpu_counters->target);
    }
    free(self->per_cpu.items);
    free(self->switch_events.items);
    if (self->context->cpu_times == &self->times)
        self->context->cpu_times = NULL;
    kept_file_done(&self->stat);
    free(self->times.items);
    free(self);
}

int cpu_source_check(const SourceContext *context, Error *error)
{
    CPUSET_FOREACH (cpu, &context->spec->cpus) {
        bool exists = cpuset_has(&context->host->topology.possible, cpu);
        if (cpuset_has(&context->online, cpu) || (exists && context->spec->allow_missing))
            continue;
        SCOPED(free) char *online = cpuset_format(&context->online);
        return error_set(error, ERROR_UNKNOWN_NAME, "CPU %d %s; the online CPUs are %s", cpu,
                         exists ? "is offline" : "does not exist", online);
    }
    return 0;
}

size_t cpu_source_descriptors(const SourceContext *context, const char *box)
{
    size_t count = box ? 0 : 1; /* /proc/stat */
    CpuSet wanted = wanted_cpus(context, box);
    CPUSET_FOREACH (cpu, &wanted)
        count += box ? counters_box_descriptors(context->plan, box) : counters_descriptors(context->plan, cpu);
    return count;
}

int cpu_source_new(SourceContext *context, const char *box, Source **ret, Error *error)
{
    CpuSource *self = xcalloc(1, sizeof(*self));
    self->source =
        (Source){.read = read_all_cpus, .maintain = reopen_broken_counters, .free = free_all_cpus, .wake_fd = -1};
    self->context = context;
    self->box = box;
    self->plan = context->plan;
    self->wait_column = -1;
    if (!box && context->hook_cpus)
        use_hook(self);
    self->time_columns = source_value_columns(context, time_values, box ? 0 : LENGTH_OF(time_values));
    if (self->time_columns.any)
        context->cpu_times = &self->times;
    self->online = context->online;
    rescan_cpus(self, wanted_cpus(context, box));
    ARRAY_FOREACH (cpu_counters, self->per_cpu) {
        int r = open_cpu_counters(self, cpu_counters, error);
        if (r < 0) {
            free_all_cpus(&self->source);
            return r;
        }
    }
    *ret = &self->source;
    return 0;
}

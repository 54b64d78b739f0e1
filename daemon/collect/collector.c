#include "collect/collector.h"

#include <sys/epoll.h>

#include "collect/cgroup/source.h"
#include "collect/columns.h"
#include "collect/counters.h"
#include "collect/cpu_source.h"
#include "collect/descriptors.h"
#include "collect/machine_sources.h"
#include "collect/process_source.h"
#include "collect/suspension.h"
#include "collect/task/source.h"
#include "host/shortage.h"
#include "lib/clock.h"

#define REOPEN_RETRY_NS NS_PER_S

#define MACHINE_SOURCE_ADDRESS(name) &name##_source_type,
static const MachineSourceType *const machine_sources[] = {MACHINE_SOURCES(MACHINE_SOURCE_ADDRESS)};

struct Collector {
    CollectSpec spec; /* Borrows its lists. */
    SourceContext context;
    const Plan *plan;
    Suspension *suspension; /* Set while the hardware counters are suspended. */
    Layout *layout;
    ProcessIds processes;
    Strings boxes;           /* The uncore PMUs. */
    ARRAY(Source *) sources; /* None while paused. */
    int wake_fd;             /* An epoll set of the sources' own. */
    int online_fd;           /* Negative unless it counts CPUs or cgroups. */
    int64_t last_read_ns;
    int64_t retry_ns; /* When to try again to open the sources after a suspension. */
    bool paused;
    pid_t held, series; /* See collector_begin_command(). The command's source is the last in `sources`. */
};

static size_t descriptors_without_cgroups(const Collector *collector)
{
    const SourceContext *context = &collector->context;
    size_t count = process_source_descriptors(context, &collector->processes);
    if (spec_counts_command(context->spec))
        count += counters_descriptors(context->plan, -1);
    if (spec_has_cpus(context->spec)) {
        count += cpu_source_descriptors(context, NULL);
        for (size_t i = 0; i < LENGTH_OF(machine_sources); i++)
            count += machine_sources[i]->descriptors;
    }
    ARRAY_FOREACH (box, collector->boxes)
        count += cpu_source_descriptors(context, *box);
    return count;
}

static int add_cpu_source(Collector *collector, const char *box, Error *error)
{
    Source *source;
    int r = cpu_source_new(&collector->context, box, &source, error);
    if (r == 0)
        ARRAY_PUSH(collector->sources, source);
    return r;
}

static int add_machine_sources(Collector *collector, Error *error)
{
    int r = add_cpu_source(collector, NULL, error);
    for (size_t i = 0; r == 0 && i < collector->boxes.count; i++)
        r = add_cpu_source(collector, collector->boxes.items[i], error);
    for (size_t i = 0; r == 0 && i < LENGTH_OF(machine_sources); i++) {
        Source *source = machine_sources[i]->create(&collector->context);
        if (source)
            ARRAY_PUSH(collector->sources, source);
    }
    return r;
}

static int add_process_source(Collector *collector, Error *error)
{
    Source *source;
    int r = process_source_new(&collector->context, &collector->processes, &source, error);
    if (r == 0)
        ARRAY_PUSH(collector->sources, source);
    return r;
}

static int add_task_source(Collector *collector, Error *error)
{
    Source *source;
    int r = task_source_new(&collector->context, &source, error);
    if (r == 0)
        ARRAY_PUSH(collector->sources, source);
    return r;
}

static int add_command_source(Collector *collector, Error *error)
{
    Source *source;
    int r = command_source_new(&collector->context, collector->held, collector->series, &source, error);
    if (r == 0)
        ARRAY_PUSH(collector->sources, source);
    return r;
}

static int add_cgroup_source(Collector *collector, size_t other_descriptors, Error *error)
{
    Source *source;
    int r = cgroup_source_new(&collector->context, other_descriptors, &source, error);
    if (r == 0)
        ARRAY_PUSH(collector->sources, source);
    return r;
}

/* On a machine with several types of core, the kernel gives the type only of a CPU that is online. */
static void find_untyped_cpus(Collector *collector)
{
    SourceContext *context = &collector->context;
    context->untyped = (CpuSet){0};
    ARRAY_FOREACH (group, collector->plan->groups)
        if (group->kind == PMU_CORE)
            context->untyped = context->online;
    ARRAY_FOREACH (pmu, context->host->pmus)
        if (pmu->kind == PMU_CORE)
            cpuset_subtract(&context->untyped, &pmu->cpus);
    if (cpuset_count(&context->untyped) > 0)
        strings_add_unique(
            context->notes,
            "counts are partial, since a CPU of an unknown type has come online; start the session again");
}

static void refresh_online(Collector *collector)
{
    CpuSet online;
    if (collector->online_fd < 0 || topology_reread_online(collector->online_fd, &online) < 0 ||
        cpuset_equal(&online, &collector->context.online))
        return;
    collector->context.online = online;
    find_untyped_cpus(collector);
}

static int add_sources(Collector *collector, Error *error)
{
    const CollectSpec *spec = &collector->spec;
    refresh_online(collector);
    int r = cpu_source_check(&collector->context, error);
    if (r < 0)
        return r;

    /* Only the cgroup source knows its own need, so it goes first and asks for the total. */
    size_t descriptors = descriptors_without_cgroups(collector);
    r = spec_has_cgroups(spec) ? add_cgroup_source(collector, descriptors, error)
                               : descriptors_require(spec, descriptors, error);
    if (r == 0 && spec_has_cpus(spec))
        r = add_machine_sources(collector, error);
    if (r == 0 && spec->processes && !spec_has_cgroups(spec))
        r = add_task_source(collector, error);
    if (r == 0 && collector->processes.count > 0)
        r = add_process_source(collector, error);
    if (r == 0 && spec->command)
        r = add_command_source(collector, error);
    if (r < 0)
        return r;

    ARRAY_FOREACH (source, collector->sources) {
        int fd = (*source)->wake_fd;
        if (fd >= 0 && epoll_ctl(collector->wake_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}) < 0)
            return error_set(error, -errno, "cannot wait for changes to the session's targets: %m");
    }
    return 0;
}

static void close_sources(Collector *collector)
{
    /* Backwards, since the CPU source borrows from the cgroup source. */
    for (size_t i = collector->sources.count; i-- > 0;) {
        Source *source = collector->sources.items[i];
        if (source->wake_fd >= 0)
            epoll_ctl(collector->wake_fd, EPOLL_CTL_DEL, source->wake_fd, NULL);
        source->free(source);
    }
    collector->sources.count = 0;
}

int collector_resume(Collector *collector, Error *error)
{
    if (collector->sources.count > 0)
        return 0;
    if (collector->spec.command && collector->held == 0)
        return error_set(error, ERROR_USAGE, "a command's session counts only while that command runs");
    shortage_forget();
    int r = add_sources(collector, error) ?: shortage_check(error);
    if (r < 0) {
        close_sources(collector);
        collector->retry_ns = clock_ns(CLOCK_MONOTONIC) + REOPEN_RETRY_NS;
        return r;
    }
    collector->paused = false;
    /* A cgroup or CPU that goes away during a pause must not keep the others from resuming. */
    collector->spec.allow_missing = true;
    /* Opening takes a while. One reading, thrown away, gives every counter the same start. */
    frame_unref(collector_read(collector));
    return 0;
}

void collector_pause(Collector *collector)
{
    close_sources(collector);
    collector->paused = true;
}

int collector_begin_command(Collector *collector, pid_t held, pid_t series, Error *error)
{
    collector_pause(collector);
    collector->held = held;
    collector->series = series;
    int r = collector_resume(collector, error);
    /* Only a child that has yet to exec can be counted, so a run cannot be resumed. */
    collector->held = 0;
    return r;
}

Frame *collector_end_command(Collector *collector, const CommandUsage *usage)
{
    if (collector->sources.count > 0)
        command_source_end(collector->sources.items[collector->sources.count - 1], usage);
    Frame *frame = collector_read_last(collector);
    collector_pause(collector);
    return frame;
}

bool collector_uses_hardware(const Collector *collector)
{
    return plan_uses_hardware(collector->plan);
}

int collector_suspend_hardware(Collector *collector, bool suspended, Error *error)
{
    if (collector_uses_hardware(collector) && suspended != (collector->suspension != NULL)) {
        close_sources(collector);
        suspension_free(STEAL(collector->suspension));
        if (suspended)
            collector->suspension = suspension_new(collector->plan);
        collector->context.plan = suspended ? suspension_plan(collector->suspension) : collector->plan;
    }
    return collector->paused ? 0 : collector_resume(collector, error);
}

int collector_new(const CollectSpec *spec, const Host *host, Choice *choice, int64_t interval_ns, Strings *notes,
                  Collector **ret, Error *error)
{
    SCOPED(collector_free) Collector *collector = xcalloc(1, sizeof(*collector));
    Layout *layout = collector->layout = layout_new();
    layout->interval_ns = interval_ns;
    layout->boot_id = xstrdup(host->boot_id);
    collector->spec = *spec;
    collector->plan = choice->plan;
    collector->paused = true;
    collector->context = (SourceContext){
        .spec = &collector->spec,
        .host = host,
        .plan = choice->plan,
        .layout = layout,
        .builder = builder_new(layout),
        .notes = notes,
        .online = host->topology.online,
        .backend = "perf",
    };
    collector->online_fd = -1;
    collector->wake_fd = epoll_create1(EPOLL_CLOEXEC);
    if (collector->wake_fd < 0)
        return error_set(error, -errno, "cannot start a session: %m");
    if (spec_has_cpus(spec) || spec_has_cgroups(spec)) {
        collector->online_fd = topology_open_online();
        if (collector->online_fd < 0)
            return error_set(error, collector->online_fd, "cannot find out which CPUs are online: %s",
                             strerror(-collector->online_fd));
    }

    int r = process_source_identify(spec, &collector->processes, error);
    if (r < 0)
        return r;
    r = columns_choose(spec, choice, layout, notes, error);
    if (r < 0)
        return r;
    layout->metrics = EXCHANGE(choice->metrics, (MetricList){0});
    ARRAY_FOREACH (group, choice->plan->groups)
        if (group->kind == PMU_UNCORE && spec->system)
            strings_add_unique(&collector->boxes, "%s", group->pmu);

    r = spec->command ? 0 : collector_resume(collector, error);
    if (r < 0)
        return r;
    const HookCpus *hook = collector->context.hook_cpus;
    if (!spec->command && !(hook && hook->has_waits))
        columns_give_up_waits(choice, layout);
    *ret = STEAL(collector);
    return 0;
}

void collector_free(Collector *collector)
{
    if (!collector)
        return;
    collector_pause(collector);
    suspension_free(collector->suspension);
    free(collector->sources.items);
    free(collector->processes.items);
    strings_done(&collector->boxes);
    timeline_entries_done(&collector->context.oom_kills);
    close_scoped(&collector->wake_fd);
    close_scoped(&collector->online_fd);
    builder_free(collector->context.builder);
    layout_unref(collector->layout);
    free(collector);
}

Layout *collector_layout(const Collector *collector)
{
    return collector->layout;
}

const char *collector_backend(const Collector *collector)
{
    return collector->context.backend;
}

const char *collector_fallback_reason(const Collector *collector)
{
    const char *reason = collector->context.bpf_failure.message;
    return *reason ? reason : NULL;
}

Pids collector_processes(const Collector *collector)
{
    return process_source_survivors(&collector->processes);
}

Frame *collector_read(Collector *collector)
{
    refresh_online(collector);
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC), wall_ns = clock_ns(CLOCK_REALTIME);
    /* The cgroup source is first in the list, and is read last. With many cgroups it is slow, and anything read after
     * it would be read well after the tick's time. */
    for (size_t i = collector->sources.count; i-- > 0;)
        collector->sources.items[i]->read(collector->sources.items[i], now_ns);
    ARRAY_FOREACH (source, collector->sources)
        if ((*source)->after_reads)
            (*source)->after_reads(*source);

    Frame *frame = builder_finish(collector->context.builder);
    if (collector->suspension)
        suspension_mark_unknown(collector->suspension, frame);
    frame->monotonic_ns = now_ns;
    frame->wall_ns = wall_ns;
    frame->length_ns = now_ns - EXCHANGE(collector->last_read_ns, now_ns);
    return frame;
}

TimelineEntries collector_take_oom_kills(Collector *collector)
{
    return EXCHANGE(collector->context.oom_kills, (TimelineEntries){0});
}

Frame *collector_tick(Collector *collector)
{
    collector->context.ticking = true;
    Frame *frame = collector_read(collector);
    collector->context.ticking = false;
    return frame;
}

Frame *collector_read_last(Collector *collector)
{
    collector->context.closing = true;
    Frame *frame = collector_read(collector);
    collector->context.closing = false;
    return frame;
}

void collector_maintain(Collector *collector, int64_t deadline_ns)
{
    if (!collector->paused && collector->sources.count == 0 && clock_ns(CLOCK_MONOTONIC) >= collector->retry_ns) {
        Error ignored;
        collector_resume(collector, &ignored);
    }
    /* The cgroup source comes last here too, since it can use all the time until the deadline. */
    for (size_t i = collector->sources.count; i-- > 0;)
        if (collector->sources.items[i]->maintain)
            collector->sources.items[i]->maintain(collector->sources.items[i], deadline_ns);
}

int collector_wake_fd(const Collector *collector)
{
    return collector->wake_fd;
}

bool collector_is_open(const Collector *collector)
{
    return collector->sources.count > 0;
}

bool collector_finished(const Collector *collector)
{
    ARRAY_FOREACH (source, collector->sources)
        if (!(*source)->finished || !(*source)->finished(*source))
            return false;
    return collector->sources.count > 0;
}

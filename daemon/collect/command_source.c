#include "collect/command_source.h"

#include "collect/counters.h"
#include "host/task.h"
#include "lib/clock.h"
#include "lib/text.h"

/* Counters miss the time before exec, and on newer kernels the teardown at exit. */
#define UNCOUNTED_SLACK_NS (10 * NS_PER_MS)

typedef struct {
    Source source;
    SourceContext *context;
    uint32_t target;
    Counters *counters; /* NULL if the events are counted on other targets. */
    ColumnSet events;
    int stat_fd; /* Until it has been seen with its new name. */
    TaskStat held;
    int64_t started_ns, booked_ns;
    uint64_t enabled_ns; /* The CPU time that the counters have seen. */
    const CommandUsage *usage;
} CommandSource;

static size_t usage_column(const SourceContext *context, UsageColumn column)
{
    return context->layout->columns.count - USAGE_COUNT + column;
}

static void watch_for_exec(CommandSource *self)
{
    TaskStat stat;
    if (self->stat_fd < 0 || task_stat_read(self->stat_fd, &stat) < 0 || text_equal(stat.command, self->held.command))
        return;
    source_set_label(self->context, self->target, stat.command);
    close(STEAL_FD(self->stat_fd));
}

static bool lost_its_counters(const CommandSource *self)
{
    const CommandUsage *usage = self->usage;
    return usage->setuid || (int64_t)self->enabled_ns + UNCOUNTED_SLACK_NS < (usage->user_ns + usage->system_ns) / 2;
}

static void read_events(CommandSource *self)
{
    size_t count = self->context->plan->events.count;
    Tally tallies[PLAN_MAX_EVENTS];
    memset(tallies, 0, count * sizeof(Tally));
    counters_read(self->counters, tallies);

    uint64_t enabled_ns = 0;
    for (size_t event = 0; event < count; event++)
        enabled_ns = MAX(enabled_ns, tallies[event].enabled_ns);
    self->enabled_ns += enabled_ns;

    bool lost = self->usage && lost_its_counters(self);
    if (lost)
        strings_add_unique(self->context->notes, "the counts are partial: the kernel removes the counters from a "
                                                 "process that executes a setuid or otherwise privileged program");
    bool partial = lost || (self->usage && (self->usage->outlived || self->usage->incomplete));
    /* What came until then was counted, even if it was nothing. */
    for (size_t event = 0; partial && event < count; event++)
        tallies[event].measured |= !tallies[event].missing && tallies[event].uncounted_ns == 0;
    source_add_tallies(self->context, self->target, &self->events, tallies, partial);
}

static void add_usage(const CommandSource *self, UsageColumn column, int64_t value)
{
    const CommandUsage *usage = self->usage;
    Tally tally = {.count = MAX(value, 0), .value = MAX(value, 0), .measured = true};
    tally.missing = usage && (usage->incomplete || (usage->outlived && column != USAGE_WALL_CLOCK));
    builder_add_tally(self->context->builder, self->target, usage_column(self->context, column), &tally);
}

static void read_command(Source *source, int64_t now_ns)
{
    CommandSource *self = (CommandSource *)source;
    const CommandUsage *usage = self->usage;
    if (self->started_ns == 0) {
        self->started_ns = now_ns; /* This reading only aligns the sources, and the command is still held. */
        return;
    }
    if (self->counters)
        read_events(self);
    if (usage && usage->label)
        source_set_label(self->context, self->target, usage->label);
    else
        watch_for_exec(self);

    int64_t wall_ns = usage ? usage->wall_ns : now_ns - self->started_ns;
    add_usage(self, USAGE_WALL_CLOCK, wall_ns - EXCHANGE(self->booked_ns, wall_ns));
    if (!usage)
        return;
    if (usage->outlived)
        strings_add_unique(self->context->notes, "children of the command outlived it, so its counts are partial; have "
                                                 "it wait for them");
    add_usage(self, USAGE_USER_TIME, usage->user_ns);
    add_usage(self, USAGE_SYSTEM_TIME, usage->system_ns);
    add_usage(self, USAGE_MAXRSS, usage->maxrss_bytes);
}

static void free_command(Source *source)
{
    CommandSource *self = (CommandSource *)source;
    builder_drop_target(self->context->builder, self->target);
    counters_close(self->counters);
    close_scoped(&self->stat_fd);
    free(self);
}

static Target *command_target(const CommandSource *self, pid_t series)
{
    /* Where CPUs are counted, rows are the machine's, and a process's values would be left out of them. */
    SCOPED(free) char *pid = xasprintf("%d", series);
    Target *target =
        spec_has_cpus(self->context->spec) ? target_new(TARGET_MACHINE, "command") : target_new(TARGET_PID, pid);
    target->columns = self->events;
    for (UsageColumn column = 0; column < USAGE_COUNT; column++)
        columns_add(&target->columns, usage_column(self->context, column));
    return target;
}

int command_source_new(SourceContext *context, pid_t held, pid_t series, Source **ret, Error *error)
{
    SCOPED(free) CommandSource *self = xcalloc(1, sizeof(*self));
    self->source = (Source){.read = read_command, .free = free_command, .wake_fd = -1};
    self->context = context;
    if (spec_counts_command(context->spec) && counters_descriptors(context->plan, -1) > 0) {
        CounterPlace place = {.cpu = -1,
                              .cgroup_fd = -1,
                              .thread = held,
                              .process = held,
                              .owner = context->spec->owner,
                              .from_exec = true};
        int r = counters_open(context->plan, place, &self->counters, error);
        if (r < 0)
            return r;
        self->events = counters_columns(context->plan, -1);
    }
    self->stat_fd = task_stat_open(held);
    task_stat_read(self->stat_fd, &self->held);
    self->target = builder_add_target(context->builder, command_target(self, series));
    *ret = &STEAL(self)->source;
    return 0;
}

void command_source_end(Source *source, const CommandUsage *usage)
{
    ((CommandSource *)source)->usage = usage;
}

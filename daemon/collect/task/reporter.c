/* Each interval, the activities are summed once by command and once by process. Of each kind, the largest rows that
 * their cgroup's quota allows are stored, and the rest of a cgroup's are summed into its row "(other)". So either kind
 * adds up to the cgroup's own use. */
#include "collect/task/reporter.h"

#include <sys/wait.h>

#include "collect/counters.h"
#include "collect/task/command_line.h"
#include "collect/task/living.h"
#include "collect/task/poll.h"
#include "collect/task/quota.h"
#include "collect/task/series.h"
#include "host/task.h"
#include "lib/clock.h"
#include "lib/text.h"

/* A row's size is its CPU time and its wait for a CPU, plus this much for each byte of I/O or of change in memory. */
#define NS_PER_BYTE 5

static const ValueId tally_values[TASK_EVENTS] = {
    [TASK_CPU_NS] = VALUE_CPU_OWN,      [TASK_READ] = VALUE_IO_READ,        [TASK_WRITTEN] = VALUE_IO_WRITE,
    [TASK_EXECS] = VALUE_PROCESS_EXECS, [TASK_FORKS] = VALUE_PROCESS_FORKS, [TASK_WAIT_US] = VALUE_CPU_WAIT,
};

typedef struct {
    TaskSeriesSet series;
    RowQuotas quotas;
    size_t max_rows;
} TaskRows;

typedef struct {
    const TaskActivity *activity;
    uint64_t size;
} RowCandidate;

typedef struct {
    TaskId id; /* It holds a reference to the cgroup. */
    CommandLineRead *read;
} PendingLine;

struct TaskReporter {
    SourceContext *context;
    Subscription *subscription;
    const CountedSet *cgroups;
    ProcessPoll *poll; /* NULL with the hook. */
    bool can_use_proc; /* Its numbers for processes are those of the activities. */
    Living *living;
    int *columns; /* For each tally, or -1. */
    int memory_column;
    TaskRows commands, processes;

    TaskActivities activities, by_command, others;
    ARRAY(RowCandidate) candidates;
    ARRAY(PendingLine) pending_lines;
    bool complete;
};

static void choose_columns(TaskReporter *reporter, bool has_hook)
{
    const SourceContext *context = reporter->context;
    ColumnSet events = counters_columns(context->plan, -1);
    reporter->columns = xcalloc(reporter->activities.width, sizeof(int));
    for (size_t event = 0; event < context->plan->events.count; event++) {
        bool counted = columns_have(&events, event) && (has_hook || plan_event_is_clock(context->plan, event));
        reporter->columns[TASK_EVENTS + event] = counted ? (int)event : -1;
    }
    for (size_t tally = 0; tally < TASK_EVENTS; tally++)
        reporter->columns[tally] = source_value_column(context, tally_values[tally]);
    if (!has_hook || !subscription_counts_waits(reporter->subscription))
        reporter->columns[TASK_WAIT_US] = -1;
    if (!has_hook)
        reporter->columns[TASK_EXECS] = reporter->columns[TASK_FORKS] = -1;
    else if (!subscription_counts_io(reporter->subscription))
        reporter->columns[TASK_READ] = reporter->columns[TASK_WRITTEN] = -1;
    reporter->memory_column = reporter->can_use_proc ? source_value_column(context, VALUE_MEMORY_RSS) : -1;
}

static TaskRows task_rows_new(const TaskReporter *reporter, TargetKind kind, size_t max_rows)
{
    TaskRows rows = {.series = {.builder = reporter->context->builder, .kind = kind}, .max_rows = max_rows};
    for (size_t tally = 0; tally < reporter->activities.width; tally++)
        if (reporter->columns[tally] >= 0 &&
            (tally >= TASK_EVENTS || value_is_of(&value_infos[tally_values[tally]], kind)))
            columns_add(&rows.series.columns, reporter->columns[tally]);
    if (reporter->memory_column >= 0)
        columns_add(&rows.series.columns, reporter->memory_column);
    return rows;
}

TaskReporter *task_reporter_new(TaskReporting reporting)
{
    SourceContext *context = reporting.context;
    TaskReporter *reporter = xcalloc(1, sizeof(*reporter));
    reporter->context = context;
    reporter->subscription = reporting.subscription;
    reporter->cgroups = reporting.cgroups;
    reporter->can_use_proc = !reporting.has_hook || task_in_first_pid_namespace();
    reporter->activities.width = TASK_EVENTS + context->plan->events.count;
    reporter->by_command.width = reporter->others.width = reporter->activities.width;
    choose_columns(reporter, reporting.has_hook);
    reporter->commands = task_rows_new(reporter, TARGET_COMMAND, MAX_COMMAND_ROWS);
    reporter->processes = task_rows_new(reporter, TARGET_PROCESS, MAX_PROCESS_ROWS);
    reporter->living = living_new(reporter->memory_column >= 0);

    uid_t owner = reporting.cgroups && geteuid() == 0 ? 0 : context->spec->owner;
    SCOPED(process_poll_free) ProcessPoll *poll = process_poll_new(reporting.subscription, context->plan, owner);
    if (!reporting.has_hook || reporter->memory_column >= 0)
        process_poll_read(poll, &reporter->activities);
    if (reporter->memory_column >= 0)
        living_add_existing(reporter->living, &reporter->activities);
    activities_clear(&reporter->activities);
    if (!reporting.has_hook)
        reporter->poll = STEAL(poll);
    return reporter;
}

static void task_rows_done(TaskRows *rows)
{
    series_set_done(&rows->series);
    row_quotas_done(&rows->quotas);
}

static void pending_line_done(PendingLine *line)
{
    command_line_read_unref(line->read);
    cgroup_unref(line->id.cgroup);
}

void task_reporter_free(TaskReporter *reporter)
{
    if (!reporter)
        return;
    ARRAY_FOREACH (line, reporter->pending_lines)
        pending_line_done(line);
    free(reporter->pending_lines.items);
    task_rows_done(&reporter->commands);
    task_rows_done(&reporter->processes);
    activities_done(&reporter->activities);
    activities_done(&reporter->by_command);
    activities_done(&reporter->others);
    living_free(reporter->living);
    process_poll_free(reporter->poll);
    free(reporter->candidates.items);
    free(reporter->columns);
    free(reporter);
}

TaskActivities *task_reporter_activities(TaskReporter *reporter)
{
    return &reporter->activities;
}

/* Details. */

/* NULL unless the process still has this id, or has ended with it. */
static LivingProcess *process_with_id(const TaskReporter *reporter, const TaskId *id)
{
    LivingProcess *process = id->pid ? living_find_process(reporter->living, id) : NULL;
    return process && task_id_compare(&process->id, id) == 0 ? process : NULL;
}

static char *find_executable(const TaskReporter *reporter, const TaskActivity *activity, const LivingProcess *process)
{
    /* Under an earlier name it ran another program than it does now. */
    if (!process || !text_equal(process->id.name, activity->id.name))
        return NULL;
    char *path = reporter->can_use_proc && !process->end ? task_executable(activity->id.pid, activity->id.name) : NULL;
    if (path || reporter->poll || !process->end)
        return path;
    return subscription_find_executable(reporter->subscription, activity->id.pid, activity->start_ns);
}

static void add_end(json_t *details, const LivingProcess *process)
{
    int64_t wall_ns = process->ended_ns + clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_MONOTONIC);
    json_object_set_new(details, "ended_ns", json_integer(wall_ns / NS_PER_MS * NS_PER_MS));
    int status = (int)(process->end & HOOK_END_STATUS);
    if (!(process->end & HOOK_END_EXITED))
        return;
    if (WIFSIGNALED(status))
        json_object_set_new(details, "signal", json_integer(WTERMSIG(status)));
    else
        json_object_set_new(details, "exit_status", json_integer(WEXITSTATUS(status)));
    if (process->end & HOOK_END_OOM_KILLED)
        json_object_set_new(details, "oom_killed", json_true());
}

/* Adds the optional members of the varlink type Process to the target's details. Those of `earlier` stay, if there is
 * such a target. */
static void describe_process(const TaskReporter *reporter, const TaskActivity *activity, const Target *earlier,
                             Target *target)
{
    const LivingProcess *process = living_find_process(reporter->living, &activity->id);
    SCOPED(json_decref) json_t *details = json_loads((earlier ?: target)->details ?: "{}", 0, NULL);
    if (!earlier) {
        int64_t boot_ns = clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME);
        int64_t started_ns = boot_ns + (int64_t)(activity->start_ns ?: ns_from_ticks(activity->id.start_ticks));
        json_object_set_new(details, "started_ns", json_integer(started_ns / NS_PER_MS * NS_PER_MS));
        SCOPED(free) char *executable = find_executable(reporter, activity, process);
        if (executable)
            json_object_set_new(details, "executable", json_text(executable));
    }
    if (!earlier && (activity->described || (process && process->described))) {
        json_object_set_new(details, "parent", json_integer(activity->described ? activity->parent : process->parent));
        json_object_set_new(details, "uid", json_integer(activity->described ? activity->uid : process->uid));
    }
    if (process && process->end)
        add_end(details, process);
    free(target->details);
    target->details = json_dumps(details, JSON_COMPACT);
}

static void ask_for_command_line(TaskReporter *reporter, const TaskId *id)
{
    const LivingProcess *process = process_with_id(reporter, id);
    if (!process || process->end || !reporter->can_use_proc)
        return;
    PendingLine line = {*id, command_line_read_begin(id)};
    if (!line.read)
        return;
    cgroup_ref(id->cgroup);
    ARRAY_PUSH(reporter->pending_lines, line);
}

/* A process that is idle now gets an empty row, since details are stored only with one. */
static void add_command_line(TaskReporter *reporter, const TaskId *id, const ProcessArguments *line)
{
    const TaskSeries *series = series_set_find(&reporter->processes.series, id);
    if (!series || !line->text)
        return;
    Target *target = target_copy(series->target);
    SCOPED(json_decref) json_t *details = json_loads(target->details, 0, NULL);
    json_object_set_new(details, "command_line", json_text(line->text));
    json_object_set_new(details, "command_line_uid", json_integer(line->owner));
    free(target->details);
    target->details = json_dumps(details, JSON_COMPACT);
    series_set_put(&reporter->processes.series, id, target);
}

static void add_command_lines(TaskReporter *reporter)
{
    size_t kept = 0;
    ARRAY_FOREACH (pending, reporter->pending_lines) {
        const ProcessArguments *line = command_line_read_result(pending->read);
        if (!line) {
            reporter->pending_lines.items[kept++] = *pending;
            continue;
        }
        add_command_line(reporter, &pending->id, line);
        pending_line_done(pending);
    }
    reporter->pending_lines.count = kept;
}

/* Rows. */

static const char *cgroup_label(const TaskReporter *reporter, const Cgroup *node)
{
    const CountedCgroup *cgroup = reporter->cgroups ? map_get(&reporter->cgroups->by_id, node->id) : NULL;
    return cgroup ? builder_target(reporter->context->builder, cgroup->target)->label : NULL;
}

/* False once its container has been named or renamed. */
static bool has_cgroup_label(const Target *task, const char *label)
{
    const char *rest = label && task->label ? text_after(task->label, label) : NULL;
    return !label || (rest && *rest == ':');
}

/* Whether some of its work may have gone into "(other)" before it got a row. */
static bool was_folded(const TaskReporter *reporter, const TaskRows *rows, const TaskId *id)
{
    if (!id->pid)
        return id->named && row_quotas_refused(&rows->quotas, id->cgroup);
    const LivingProcess *process = living_find_process(reporter->living, id);
    return process && process->folded == task_id_hash(id);
}

/* With `intermittent` it may have no row in the next interval, though it runs. */
static const Target *show_target(TaskReporter *reporter, TaskRows *rows, const TaskActivity *activity,
                                 bool intermittent)
{
    const TaskId *id = &activity->id;
    TaskSeries *series = series_set_find(&rows->series, id);
    const LivingProcess *process = id->pid ? living_find_process(reporter->living, id) : NULL;
    bool ended = process && process->end;
    const char *label = cgroup_label(reporter, id->cgroup);
    if (series && series->ended == ended && (series->target->intermittent || !intermittent) &&
        has_cgroup_label(series->target, label)) {
        series_set_show(&rows->series, series);
        return series->target;
    }
    Target *target = series_set_new_target(&rows->series, id, label);
    target->intermittent = intermittent || (series ? series->target->intermittent : was_folded(reporter, rows, id));
    if (id->pid)
        describe_process(reporter, activity, series ? series->target : NULL, target);
    if (id->pid && !series)
        ask_for_command_line(reporter, id);
    series = series_set_put(&rows->series, id, target);
    series->ended = ended;
    return series->target;
}

static void add_memory(const TaskReporter *reporter, const Target *target, const TaskId *id)
{
    Tally tally = {.measured = true};
    if (id->pid) {
        const LivingProcess *process = process_with_id(reporter, id);
        if (!process || !living_was_read(reporter->living, process))
            return;
        tally.count = process->resident_bytes;
    } else {
        const LivingCommand *command = id->named ? living_find_command(reporter->living, id) : NULL;
        if (!command || command->unread == command->processes)
            return;
        tally.count = command->resident_bytes;
        tally.missing = command->unread > 0;
    }
    tally.value = tally.count;
    builder_add_tally(reporter->context->builder, target->id, reporter->memory_column, &tally);
}

static void add_row(TaskReporter *reporter, TaskRows *rows, const TaskActivities *list, const TaskActivity *activity,
                    bool intermittent)
{
    const Target *target = show_target(reporter, rows, activity, intermittent);
    Tally *tallies = activity_tallies(list, activity);
    for (size_t i = 0; i < list->width; i++) {
        if (reporter->columns[i] < 0 || !columns_have(&target->columns, reporter->columns[i]))
            continue;
        Tally tally = tallies[i];
        tally.missing |= !reporter->complete;
        builder_add_tally(reporter->context->builder, target->id, reporter->columns[i], &tally);
    }
    if (reporter->memory_column >= 0)
        add_memory(reporter, target, &activity->id);
}

static bool did_nothing(const TaskActivities *list, const TaskActivity *activity)
{
    const Tally *tallies = activity_tallies(list, activity);
    for (size_t i = 0; i < list->width; i++)
        if (tallies[i].count > 0)
            return false;
    return true;
}

static void fold(TaskReporter *reporter, const TaskActivities *list, const TaskActivity *activity)
{
    if (did_nothing(list, activity))
        return;
    Tally *sum = activities_add(&reporter->others, (TaskActivity){.id.cgroup = activity->id.cgroup});
    tallies_merge(sum, activity_tallies(list, activity), list->width);
    LivingProcess *process = process_with_id(reporter, &activity->id);
    if (process)
        process->folded = task_id_hash(&activity->id);
}

static uint64_t size_of(const TaskReporter *reporter, const TaskActivities *list, const TaskActivity *activity)
{
    const Tally *tallies = activity_tallies(list, activity);
    const LivingProcess *process = process_with_id(reporter, &activity->id);
    if (process && process->end & HOOK_END_OOM_KILLED)
        return UINT64_MAX;
    uint64_t bytes = tallies[TASK_READ].count + tallies[TASK_WRITTEN].count;
    if (process && living_was_read(reporter->living, process))
        bytes += process->resident_change;
    return tallies[TASK_CPU_NS].count + tallies[TASK_WAIT_US].count * NS_PER_US + bytes * NS_PER_BYTE;
}

static bool deserves_row(const TaskReporter *reporter, const TaskRows *rows, const RowCandidate *candidate)
{
    const TaskId *id = &candidate->activity->id;
    if (rows->series.kind == TARGET_COMMAND)
        return id->named;
    if (!id->pid)
        return false;
    const LivingProcess *process = process_with_id(reporter, id);
    return (process && !process->end) || candidate->size >= MIN_SIZE_OF_ENDED || series_set_find(&rows->series, id);
}

static int compare_sizes(const void *left, const void *right)
{
    const RowCandidate *a = left, *b = right;
    return (a->size < b->size) - (a->size > b->size) ?: task_id_compare(&a->activity->id, &b->activity->id);
}

static void place(TaskReporter *reporter, TaskRows *rows, const TaskActivities *list, const TaskActivity *activity)
{
    const TaskSeries *series = series_set_find(&rows->series, &activity->id);
    bool admitted = row_quotas_take(&rows->quotas, activity->id.cgroup, rows->max_rows, /* is_new */ !series);
    /* One that is cut for the first time has one more row, which tells queries that its sums may be short. */
    if (admitted || (series && !series->target->intermittent))
        add_row(reporter, rows, list, activity, /* intermittent */ !admitted);
    else
        fold(reporter, list, activity);
}

static bool is_wanted(const TaskReporter *reporter, const Cgroup *cgroup)
{
    return !reporter->cgroups || counted_set_nearest(reporter->cgroups, cgroup);
}

static void report(TaskReporter *reporter, TaskRows *rows, const TaskActivities *list, int64_t now_ns)
{
    series_set_begin_interval(&rows->series, now_ns);
    row_quotas_begin_interval(&rows->quotas, now_ns);
    reporter->candidates.count = 0;
    ARRAY_FOREACH (activity, list->items) {
        if (!is_wanted(reporter, activity->id.cgroup))
            continue;
        RowCandidate candidate = {activity, size_of(reporter, list, activity)};
        if (deserves_row(reporter, rows, &candidate))
            ARRAY_PUSH(reporter->candidates, candidate);
        else
            fold(reporter, list, activity);
    }
    if (reporter->candidates.count > 0)
        qsort(reporter->candidates.items, reporter->candidates.count, sizeof(RowCandidate), compare_sizes);
    ARRAY_FOREACH (candidate, reporter->candidates)
        place(reporter, rows, list, candidate->activity);

    activities_merge(&reporter->others);
    ARRAY_FOREACH (others, reporter->others.items)
        add_row(reporter, rows, &reporter->others, others, /* intermittent */ false);
    activities_clear(&reporter->others);
    if (rows == &reporter->processes)
        add_command_lines(reporter);
    series_set_end_interval(&rows->series);
}

/* The activities must have been merged. */
static void sum_by_command(TaskReporter *reporter)
{
    TaskActivities *sums = &reporter->by_command;
    Tally *sum = NULL;
    ARRAY_FOREACH (activity, reporter->activities.items) {
        TaskId id = task_id_of_command(activity->id);
        if (!sum || task_id_compare(&id, &sums->items.items[sums->items.count - 1].id) != 0)
            sum = activities_add(sums, (TaskActivity){.id = id});
        tallies_merge(sum, activity_tallies(&reporter->activities, activity), sums->width);
    }
}

/* Adds the part of each cgroup's own time that no polled process accounts for. The two are read at slightly different
 * moments, so where the processes have more, that is set against the next interval. */
static void add_missed_time(TaskReporter *reporter)
{
    ARRAY_FOREACH (activity, reporter->activities.items) {
        CountedCgroup *cgroup = map_get(&reporter->cgroups->by_id, activity->id.cgroup->id);
        if (cgroup)
            cgroup->polled_ns += activity_tallies(&reporter->activities, activity)[TASK_CPU_NS].count;
    }
    const Plan *plan = reporter->context->plan;
    ARRAY_FOREACH (item, reporter->cgroups->ran) {
        CountedCgroup *cgroup = *item;
        const Tally *own = &cgroup->usage->own;
        uint64_t missed_ns = own->count - MIN(own->count, cgroup->polled_ns);
        cgroup->polled_ns = MIN(cgroup->polled_ns - (own->count - missed_ns), own->missing ? 0 : own->count);
        if (missed_ns == 0)
            continue;
        Tally *tallies = activities_add(&reporter->activities, (TaskActivity){.id.cgroup = cgroup->node});
        tally_add(&tallies[TASK_CPU_NS], missed_ns, missed_ns, missed_ns);
        tallies[TASK_CPU_NS].missing = own->missing;
        tallies[TASK_READ].missing = tallies[TASK_WRITTEN].missing = true;
        for (size_t event = 0; event < plan->events.count; event++)
            if (plan_event_is_clock(plan, event))
                tallies[TASK_EVENTS + event] = tallies[TASK_CPU_NS];
    }
}

void task_reporter_read(TaskReporter *reporter, int64_t now_ns, bool complete)
{
    reporter->complete = complete || reporter->poll;
    if (reporter->poll)
        process_poll_read(reporter->poll, &reporter->activities);
    if (reporter->poll && reporter->cgroups)
        add_missed_time(reporter);
    activities_merge(&reporter->activities);
    bool added = living_update(reporter->living, &reporter->activities, now_ns);
    if (added)
        activities_merge(&reporter->activities);
    sum_by_command(reporter);
    report(reporter, &reporter->commands, &reporter->by_command, now_ns);
    report(reporter, &reporter->processes, &reporter->activities, now_ns);
    activities_clear(&reporter->by_command);
    activities_clear(&reporter->activities);
}

#include "client/blame/tasks.h"

#include "client/blame/groups.h"
#include "client/display/column_facts.h"
#include "client/display/task_name.h"
#include "client/select.h"
#include "lib/ancestor.h"
#include "lib/clock.h"
#include "lib/text.h"

/* Of a longer episode, only this much around the contender's peak is read. */
#define MAX_READ_NS (15 * NS_PER_MINUTE)
/* An idle process's memory is read once in this time. */
#define EARLIER_NS NS_PER_MINUTE
/* A command is named if it accounts for this share of the growth, and a process for the next. */
#define MIN_COMMAND_SHARE 0.33
#define MIN_PROCESS_SHARE 0.6

/* Reads one signal from the rows of commands or processes. */
typedef struct {
    const Timeline *timeline;
    Signal signal;
    SignalInputs inputs;
    SignalColumns columns;
    json_t *select;
} TaskRowReader;

static TaskRowReader task_row_reader_begin(const Timeline *timeline, Signal signal, Scope by)
{
    TaskRowReader reader = {.timeline = timeline, .signal = signal, .select = json_object()};
    SignalSet signals = SIGNAL_BIT(signal) | (signal == SIGNAL_CACHE_MISSES ? SIGNAL_BIT(SIGNAL_INSTRUCTIONS) : 0);
    if (session_ever_had_processes(timeline->request->shown))
        reader.inputs = signal_inputs_choose(timeline->layouts, signals, by, reader.select);
    return reader;
}

static void task_row_reader_done(TaskRowReader *reader)
{
    free(reader->inputs.items);
    free(reader->columns.items);
    json_decref(reader->select);
}

DEFINE_SCOPED_VALUE(TaskRowReader, task_row_reader_done)

/* Its amount a second, or NaN. */
static double read_level(const TaskRowReader *reader, const Record *record, Quality *quality)
{
    double amounts[SIGNAL_COUNT];
    Quality qualities[SIGNAL_COUNT] = {0};
    signal_inputs_apply(&reader->inputs, &reader->columns, record, amounts, qualities);
    *quality = qualities[reader->signal];
    return amounts[reader->signal] * NS_PER_S / (double)MAX(record->length_ns, 1);
}

/* The workload whose own use includes that of this cgroup, or NULL. */
static Workload *find_owner(const Timeline *timeline, const char *path)
{
    Workload *workload = timeline_find_workload(timeline, path) ?: ancestor_find(&timeline->by_path, path);
    return workload ?: map_get_named(&timeline->by_path, "/");
}

/* Processes' I/O. */

typedef struct {
    TaskRowReader *reader;
    Map sums; /* By the address of a workload or group: a series. */
} IoFiller;

static bool lacks_io(const Workload *workload, size_t step)
{
    return !workload->series[SIGNAL_IO_BYTES] || isnan(workload->series[SIGNAL_IO_BYTES][step]);
}

static void add_io(IoFiller *filler, Workload *workload, size_t step, double level, Quality quality)
{
    if (!lacks_io(workload, step))
        return;
    float *sum = map_get(&filler->sums, (uintptr_t)workload);
    if (!sum) {
        sum = xcalloc(filler->reader->timeline->max_steps, sizeof(*sum));
        map_put(&filler->sums, (uintptr_t)workload, sum);
    }
    sum[step] += (float)level;
    workload->qualities[SIGNAL_IO_BYTES] = MAX(workload->qualities[SIGNAL_IO_BYTES], quality);
}

static int take_io(void *context, const RecordBatch *batch, Error *error)
{
    (void)error;
    IoFiller *filler = context;
    const Timeline *timeline = filler->reader->timeline;
    signal_columns_find(&filler->reader->columns, &filler->reader->inputs, batch);
    for (const Record *record = batch->records; record < batch->records + batch->record_count; record++) {
        Quality quality;
        double level = read_level(filler->reader, record, &quality);
        size_t step = timeline_step_at(timeline, record->time_ns);
        if (!(level > 0) || record->scope != SCOPE_COMMAND || step == timeline->steps.count)
            continue;
        SCOPED(task_name_done) TaskNameParts name = task_name_split(record, &timeline->by_path);
        Workload *owner = find_owner(timeline, name.cgroup);
        if (owner)
            add_io(filler, owner, step, level, quality);
        for (const Workload *above = owner; above; above = above->parent)
            if (above->group)
                add_io(filler, above->group, step, level, quality);
    }
    return 0;
}

static void fill_io(const IoFiller *filler, Workload *workload)
{
    const Timeline *timeline = filler->reader->timeline;
    SCOPED(free) float *sum = map_get(&filler->sums, (uintptr_t)workload);
    if (!sum)
        return;
    if (!workload->series[SIGNAL_IO_BYTES])
        workload->series[SIGNAL_IO_BYTES] = timeline_new_series(timeline);
    for (size_t i = 0; i < timeline->steps.count; i++)
        if (timeline->near_victim[i] && lacks_io(workload, i))
            workload->series[SIGNAL_IO_BYTES][i] = sum[i];
}

int tasks_fill_io(Timeline *timeline, Error *error)
{
    SCOPED(task_row_reader_done) TaskRowReader reader = task_row_reader_begin(timeline, SIGNAL_IO_BYTES, SCOPE_COMMAND);
    if (reader.inputs.count == 0)
        return 0;
    IoFiller filler = {.reader = &reader};
    int r = timeline_query_near_victims(timeline, reader.select, take_io, &filler, error);
    ARRAY_FOREACH (workload, timeline->workloads)
        fill_io(&filler, *workload);
    ARRAY_FOREACH (group, timeline->groups)
        fill_io(&filler, *group);
    map_done(&filler.sums);
    timeline->has[SIGNAL_IO_BYTES] = true;
    return r;
}

/* Names. */

typedef struct {
    double growth;
    int pid;
    char command[];
} TaskGrowth;

/* Sums by command, or by process, what a workload used in an episode less what it used before. */
typedef struct {
    TaskRowReader *reader;
    const Workload *workload;
    double sign;
    Map by_key; /* By pid, or else by name. */
} TaskRanking;

static void task_ranking_done(TaskRanking *ranking)
{
    MAP_FOREACH (entry, &ranking->by_key)
        free(entry->value);
    map_done(&ranking->by_key);
}

DEFINE_SCOPED_VALUE(TaskRanking, task_ranking_done)

static void add_growth(TaskRanking *ranking, const TaskNameParts *name, double growth)
{
    TaskGrowth *task =
        name->pid ? map_get(&ranking->by_key, name->pid) : map_get_named(&ranking->by_key, name->command);
    if (!task) {
        task = xcalloc(1, sizeof(*task) + strlen(name->command) + 1);
        task->pid = name->pid;
        strcpy(task->command, name->command);
        if (name->pid)
            map_put(&ranking->by_key, name->pid, task);
        else
            map_put_named(&ranking->by_key, task->command, task);
    }
    task->growth += growth;
}

static int take_tasks(void *context, const RecordBatch *batch, Error *error)
{
    (void)error;
    TaskRanking *ranking = context;
    const Timeline *timeline = ranking->reader->timeline;
    signal_columns_find(&ranking->reader->columns, &ranking->reader->inputs, batch);
    for (const Record *record = batch->records; record < batch->records + batch->record_count; record++) {
        Quality quality;
        double level = read_level(ranking->reader, record, &quality);
        if (!(level > 0) || !scope_is_in_cgroup(record->scope))
            continue;
        SCOPED(task_name_done) TaskNameParts name = task_name_split(record, &timeline->by_path);
        const Workload *owner = find_owner(timeline, name.cgroup);
        bool belongs =
            owner && (text_equal(owner->path, ranking->workload->path) || group_has(ranking->workload, owner));
        if (belongs && (record->scope == SCOPE_COMMAND || name.pid > 0))
            add_growth(ranking, &name, ranking->sign * level);
    }
    return 0;
}

static int read_span(TaskRanking *ranking, StepSpan span, double sign, Error *error)
{
    const Timeline *timeline = ranking->reader->timeline;
    if (span.first == span.end)
        return 0;
    SCOPED(json_decref)
    json_t *select = timeline_select(timeline, timeline_since_ns(timeline, span), timeline_until_ns(timeline, span));
    json_object_update(select, ranking->reader->select);
    json_object_set_new(select, "step", json_string("all"));
    if (ranking->workload->parent || ranking->workload->folded == 0)
        json_object_set_new(select, "cgroups", json_pack("[s]", ranking->workload->path));
    ranking->sign = sign;
    int r = timeline_query(timeline, select, take_tasks, ranking, error);
    return r == ERROR_LIMIT ? 0 : r; /* There are too many for any one to stand out. */
}

/* `ret` is NULL if none grew. `ret_total` is the sum of all that did. */
static int find_leader(TaskRanking *ranking, StepSpan earlier, StepSpan during, const TaskGrowth **ret,
                       double *ret_total, Error *error)
{
    int r = read_span(ranking, earlier, -1, error);
    if (r == 0)
        r = read_span(ranking, during, 1, error);
    *ret = NULL;
    *ret_total = 0;
    MAP_FOREACH (entry, &ranking->by_key) {
        const TaskGrowth *task = entry->value;
        *ret_total += fmax(task->growth, 0);
        if (task->growth > (*ret ? (*ret)->growth : 0))
            *ret = task;
    }
    return r;
}

static int64_t length_ns(const Timeline *timeline, StepSpan span)
{
    return span.first < span.end ? timeline_until_ns(timeline, span) - timeline_since_ns(timeline, span) : 0;
}

static StepSpan choose_span(const Timeline *timeline, const Victim *victim, const Contender *contender)
{
    const float *use = contender->workload->series[contender->signal];
    StepSpan span = victim->span;
    while (span.end - span.first > 1 && length_ns(timeline, span) > MAX_READ_NS) {
        if (series_peak(use, (StepSpan){span.first + 1, span.end}) >= use[span.first] || isnan(use[span.first]))
            span.first++;
        else
            span.end--;
    }
    return span;
}

static StepSpan choose_earlier_span(const Timeline *timeline, const Victim *victim)
{
    StepSpan span = {victim->span.first, victim->span.first};
    while (span.first > victim->context.first && !victim->ignored[span.first - 1] &&
           length_ns(timeline, span) < EARLIER_NS)
        span.first--;
    return span;
}

int tasks_name(const Timeline *timeline, const Victim *victim, Contender *contender, int64_t *budget_ns, Error *error)
{
    contender->looked_up = true;
    SCOPED(task_row_reader_done)
    TaskRowReader of_commands = task_row_reader_begin(timeline, contender->signal, SCOPE_COMMAND);
    if (of_commands.inputs.count == 0)
        return 0;
    StepSpan earlier = choose_earlier_span(timeline, victim), during = choose_span(timeline, victim, contender);
    SCOPED(task_ranking_done) TaskRanking commands = {.reader = &of_commands, .workload = contender->workload};
    const TaskGrowth *command, *process;
    double total, of_command;
    int r = find_leader(&commands, earlier, during, &command, &total, error);
    /* The cgroup may have use that no process has, such as its page cache. */
    total = fmax(total, rise_amount(&contender->rise));
    if (r < 0 || !command || command->growth < MIN_COMMAND_SHARE * total || text_equal(command->command, OTHER_TARGET))
        return r;
    contender->command = xstrdup(command->command);

    int64_t cost_ns = length_ns(timeline, earlier) + length_ns(timeline, during);
    if (cost_ns > *budget_ns || length_ns(timeline, during) < length_ns(timeline, victim->span) / 2)
        return 0;
    *budget_ns -= cost_ns;
    SCOPED(task_row_reader_done)
    TaskRowReader of_processes = task_row_reader_begin(timeline, contender->signal, SCOPE_PROCESS);
    json_object_set_new(of_processes.select, "commands", json_pack("[s]", command->command));
    SCOPED(task_ranking_done) TaskRanking processes = {.reader = &of_processes, .workload = contender->workload};
    r = find_leader(&processes, earlier, during, &process, &of_command, error);
    if (process && process->growth > MIN_PROCESS_SHARE * fmax(total, of_command))
        contender->pid = process->pid;
    return r;
}

#include "tests/bench/history_tasks.h"

#include <inttypes.h>
#include <math.h>

#include "collect/task/quota.h"
#include "lib/clock.h"
#include "tests/tools/made_time.h"

#define PROCESSES_A_DAY 2000000
#define SECONDS_A_DAY 86400
#define BUSY_CGROUPS 20
#define WORKERS 30
#define FIRST_WORKER_PID 2000
#define COMMANDS_EACH 40
#define RUNAWAY_S 600
#define FIRST_SHORT_PID 10000
#define MAX_PID (1 << 22)

static const struct {
    const char *cgroup;
    int percent; /* Of the short processes. */
} spawners[] = {
    {"/system.slice/ci-runner.service", 55},
    {"/system.slice/kubelet.service", 20},
    {"/system.slice/monitoring-agent.service", 20},
    {"/system.slice/cron.service", 5},
};

typedef enum {
    MADE_CLOCK,
    MADE_SWITCHES,
    MADE_FAULTS,
    MADE_MINOR_FAULTS,
    MADE_OWN,
    MADE_RSS,
    MADE_EXECS,
    MADE_FORKS,
    MADE_COLUMN_COUNT,
} MadeColumn;

static const char *const column_names[MADE_COLUMN_COUNT] = {
    "cpu-clock", "context-switches", "page-faults",   "minor-faults",
    "cpu.own",   "memory.rss",       "process.execs", "process.forks",
};

/* A row that lives on, and what it has done in this second. */
typedef struct {
    char *name;
    Target *target; /* NULL before its first row. */
    uint64_t ns, execs, forks, resident_bytes;
} MadeRow;

typedef struct {
    MadeRow commands[COMMANDS_EACH], parent, others;
    double new_rows_left;
    int64_t started;
} MadeSpawner;

struct MadeTasks {
    FrameBuilder *builder;
    int columns[MADE_COLUMN_COUNT];
    int64_t start_ns, runaway_second;
    uint64_t random;
    int64_t values;
    pid_t next_pid;
    ARRAY(uint32_t) shown;
    MadeRow busy_commands[BUSY_CGROUPS], busy_processes[BUSY_CGROUPS], shop, workers[WORKERS];
    MadeSpawner spawners[LENGTH_OF(spawners)];
};

void made_tasks_add_columns(Layout *layout)
{
    for (MadeColumn column = MADE_OWN; column < MADE_COLUMN_COUNT; column++)
        ARRAY_PUSH(layout->columns, column_for_value(&value_infos[value_find(column_names[column])]));
}

MadeTasks *made_tasks_new(FrameBuilder *builder, const Layout *layout, int64_t start_ns, int64_t seconds)
{
    MadeTasks *tasks = xcalloc(1, sizeof(*tasks));
    tasks->builder = builder;
    tasks->start_ns = start_ns;
    tasks->runaway_second = MAX(seconds - SECONDS_A_DAY - 3600, seconds / 2);
    tasks->random = 2;
    tasks->next_pid = FIRST_SHORT_PID;
    for (MadeColumn column = 0; column < MADE_COLUMN_COUNT; column++)
        tasks->columns[column] = layout_find_column(layout, column_names[column]);
    for (int i = 0; i < BUSY_CGROUPS; i++) {
        tasks->busy_commands[i].name = xasprintf("/fleet/%d:fleet", i);
        tasks->busy_processes[i].name = xasprintf("/fleet/%d:fleet:%d", i, 1000 + i);
    }
    tasks->shop.name = xstrdup("/system.slice/shop.service:worker");
    for (int i = 0; i < WORKERS; i++)
        tasks->workers[i].name = xasprintf("%s:%d", tasks->shop.name, FIRST_WORKER_PID + i);
    for (size_t i = 0; i < LENGTH_OF(spawners); i++) {
        MadeSpawner *spawner = &tasks->spawners[i];
        spawner->parent.name = xasprintf("%s:sh", spawners[i].cgroup);
        spawner->others.name = xasprintf("%s:" OTHER_TASKS, spawners[i].cgroup);
        for (int command = 0; command < COMMANDS_EACH; command++)
            spawner->commands[command].name = xasprintf("%s:tool%d", spawners[i].cgroup, command);
    }
    return tasks;
}

static void rows_done(MadeRow *rows, size_t count)
{
    for (MadeRow *row = rows; row < rows + count; row++) {
        free(row->name);
        target_unref(row->target);
    }
}

void made_tasks_free(MadeTasks *tasks)
{
    if (!tasks)
        return;
    rows_done(tasks->busy_commands, BUSY_CGROUPS);
    rows_done(tasks->busy_processes, BUSY_CGROUPS);
    rows_done(&tasks->shop, 1);
    rows_done(tasks->workers, WORKERS);
    for (size_t i = 0; i < LENGTH_OF(spawners); i++) {
        rows_done(tasks->spawners[i].commands, COMMANDS_EACH);
        rows_done(&tasks->spawners[i].parent, 1);
        rows_done(&tasks->spawners[i].others, 1);
    }
    free(tasks->shown.items);
    free(tasks);
}

static Target *new_target(const MadeTasks *tasks, TargetKind kind, const char *name)
{
    Target *target = target_new(kind, name);
    for (MadeColumn column = 0; column < (kind == TARGET_COMMAND ? MADE_COLUMN_COUNT : MADE_EXECS); column++)
        columns_add(&target->columns, tasks->columns[column]);
    return target;
}

static void add_samples(MadeTasks *tasks, uint32_t id, const MadeRow *row)
{
    uint64_t faults = row->ns / 5000 + random_below(&tasks->random, 60);
    const uint64_t values[MADE_COLUMN_COUNT] = {
        [MADE_CLOCK] = row->ns,    [MADE_SWITCHES] = 1 + row->ns / 80000 + random_below(&tasks->random, 4),
        [MADE_FAULTS] = faults,    [MADE_MINOR_FAULTS] = faults,
        [MADE_OWN] = row->ns,      [MADE_RSS] = row->resident_bytes,
        [MADE_EXECS] = row->execs, [MADE_FORKS] = row->forks,
    };
    for (MadeColumn column = 0; column < MADE_COLUMN_COUNT; column++) {
        if (values[column] == 0)
            continue;
        builder_add_exact(tasks->builder, id, tasks->columns[column], values[column]);
        tasks->values++;
    }
    ARRAY_PUSH(tasks->shown, id);
}

/* Stores what the row has done in this second, if anything. */
static void show(MadeTasks *tasks, TargetKind kind, MadeRow *row)
{
    if (row->ns == 0)
        return;
    if (row->target) {
        builder_return_target(tasks->builder, target_ref(row->target));
    } else {
        row->target = new_target(tasks, kind, row->name);
        builder_add_target(tasks->builder, target_ref(row->target));
    }
    add_samples(tasks, row->target->id, row);
    row->ns = row->execs = row->forks = row->resident_bytes = 0;
}

static void run(MadeTasks *tasks, MadeRow *process, MadeRow *command, uint64_t ns)
{
    process->ns = ns * 7 / 10 + random_below(&tasks->random, ns * 3 / 10);
    process->resident_bytes = (50 << 20) + 4096 * random_below(&tasks->random, 16);
    command->ns += process->ns;
    command->resident_bytes += process->resident_bytes;
    show(tasks, TARGET_PROCESS, process);
}

static void run_workers(MadeTasks *tasks, int64_t second)
{
    for (int i = 0; i < WORKERS; i++) {
        bool has_run_away = FIRST_WORKER_PID + i == RUNAWAY_PID && second >= tasks->runaway_second;
        if (has_run_away && second < tasks->runaway_second + RUNAWAY_S)
            run(tasks, &tasks->workers[i], &tasks->shop, NS_PER_S);
        else if (!has_run_away && random_below(&tasks->random, 3) == 0)
            run(tasks, &tasks->workers[i], &tasks->shop, 5 * NS_PER_MS);
    }
    show(tasks, TARGET_COMMAND, &tasks->shop);
}

static void add_short_process(MadeTasks *tasks, const MadeRow *command, pid_t pid, uint64_t ns, int64_t second)
{
    SCOPED(free) char *name = xasprintf("%s:%d", command->name, pid);
    Target *target = new_target(tasks, TARGET_PROCESS, name);
    int64_t started_ms = (second - 1) * 1000 + (int64_t)random_below(&tasks->random, 900);
    int64_t started_ns = tasks->start_ns + started_ms * NS_PER_MS;
    target->key = (uint64_t)started_ms / 10 * MAX_PID + pid;
    target->details =
        xasprintf("{\"started_ns\":%" PRId64 ",\"executable\":\"/usr/bin/%s\",\"parent\":%d,\"uid\":1000,"
                  "\"ended_ns\":%" PRId64 ",\"exit_status\":0}",
                  started_ns, strrchr(command->name, ':') + 1, pid - 1 - (int)random_below(&tasks->random, 8),
                  started_ns + (int64_t)(ns / NS_PER_MS + 1) * NS_PER_MS);
    add_samples(tasks, builder_add_target(tasks->builder, target), &(MadeRow){.ns = ns});
}

static void spawn(MadeTasks *tasks, MadeSpawner *spawner, int percent, int64_t second)
{
    spawner->new_rows_left = MIN(spawner->new_rows_left + NEW_ROWS_PER_S, NEW_ROWS_AT_ONCE);
    for (; spawner->started * SECONDS_A_DAY * 100 < second * PROCESSES_A_DAY * percent; spawner->started++) {
        pid_t pid = tasks->next_pid;
        tasks->next_pid = pid + 1 < MAX_PID ? pid + 1 : FIRST_SHORT_PID;
        uint64_t ns = 5e5 * pow(100, (double)random_below(&tasks->random, 1000000) / 1e6);
        /* The lower a command's number, the more often it runs. */
        MadeRow *command =
            &spawner->commands[random_below(&tasks->random, 1 + random_below(&tasks->random, COMMANDS_EACH))];
        uint64_t forking_ns = 200000 + random_below(&tasks->random, 100000);
        command->ns += ns;
        command->execs++;
        spawner->parent.ns += forking_ns;
        spawner->parent.forks++;
        spawner->others.ns += forking_ns;
        if (ns < MIN_SIZE_OF_ENDED || spawner->new_rows_left < 1) {
            spawner->others.ns += ns;
            continue;
        }
        spawner->new_rows_left--;
        add_short_process(tasks, command, pid, ns, second);
    }
    for (int command = 0; command < COMMANDS_EACH; command++)
        show(tasks, TARGET_COMMAND, &spawner->commands[command]);
    show(tasks, TARGET_COMMAND, &spawner->parent);
    show(tasks, TARGET_PROCESS, &spawner->others);
}

int64_t made_tasks_add_second(MadeTasks *tasks, int64_t second)
{
    while (tasks->shown.count > 0) {
        tasks->shown.count--;
        builder_end_target(tasks->builder, tasks->shown.items[tasks->shown.count]);
    }
    for (int i = 0; i < BUSY_CGROUPS; i++) {
        run(tasks, &tasks->busy_processes[i], &tasks->busy_commands[i], 4 * NS_PER_MS);
        show(tasks, TARGET_COMMAND, &tasks->busy_commands[i]);
    }
    run_workers(tasks, second);
    for (size_t i = 0; i < LENGTH_OF(spawners); i++)
        spawn(tasks, &tasks->spawners[i], spawners[i].percent, second);
    return EXCHANGE(tasks->values, 0);
}

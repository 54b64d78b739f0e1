#include "collect/task/living.h"

#include <unistd.h>

#include "collect/descriptors.h"
#include "host/task.h"
#include "lib/clock.h"

#define MAX_ACTIVE_READS 512
/* Opening the file costs more than reading it. */
#define MAX_KEPT_FILES 64
/* Those that ran this long are read first. */
#define BUSY_NS NS_PER_MS
/* Idle processes are read once in this time, unless there are too many for the rate. */
#define IDLE_PERIOD_S 60
#define MAX_IDLE_READS_PER_S 10
#define MAX_IDLE_READS 600
/* An idle process is reported only if its command has this much memory. */
#define LARGE_BYTES (32 << 20)
/* Without /proc, a process whose end was missed is forgotten after this long. */
#define FORGOTTEN_NS (10 * NS_PER_MINUTE)

struct Living {
    bool reads_memory;
    Map by_pid;
    Map commands;                           /* By task_id_hash(). */
    TAILQ_HEAD(, LivingProcess) by_reading; /* The longest unread first. */
    ARRAY(pid_t) ended;
    size_t kept_files;
    int max_kept_fd;
    uint64_t interval;
    int64_t updated_ns;
    double idle_reads_due;
};

Living *living_new(bool reads_memory)
{
    Living *living = xcalloc(1, sizeof(*living));
    living->reads_memory = reads_memory;
    living->interval = 1;
    living->max_kept_fd = descriptors_max_kept();
    TAILQ_INIT(&living->by_reading);
    return living;
}

const LivingCommand *living_find_command(const Living *living, const TaskId *id)
{
    const LivingCommand *command = map_get(&living->commands, task_id_hash(id));
    return command && task_id_compare(&command->id, id) == 0 ? command : NULL;
}

static void join_command(Living *living, LivingProcess *process)
{
    TaskId id = task_id_of_command(process->id);
    LivingCommand *command = map_get(&living->commands, task_id_hash(&id));
    if (command && task_id_compare(&command->id, &id) != 0)
        return; /* Two names have one hash, so this one's memory is unknown. */
    if (!command) {
        command = xmemdup(&(LivingCommand){.id = id}, sizeof(*command));
        map_put(&living->commands, task_id_hash(&id), command);
    }
    process->command = command;
    command->processes++;
    command->unread += !process->has_reading;
    command->resident_bytes += process->resident_bytes;
}

static void leave_command(Living *living, LivingProcess *process)
{
    LivingCommand *command = STEAL(process->command);
    if (!command)
        return;
    command->processes--;
    command->unread -= !process->has_reading;
    command->resident_bytes -= process->resident_bytes;
    if (command->processes == 0)
        free(map_remove(&living->commands, task_id_hash(&command->id)));
}

static void close_memory_file(Living *living, LivingProcess *process)
{
    if (process->memory_fd < 0)
        return;
    close(EXCHANGE(process->memory_fd, -1));
    living->kept_files--;
}

static void remove_process(Living *living, LivingProcess *process)
{
    close_memory_file(living, process);
    leave_command(living, process);
    map_remove(&living->by_pid, process->id.pid);
    TAILQ_REMOVE(&living->by_reading, process, by_reading);
    cgroup_unref(process->id.cgroup);
    free(process);
}

void living_free(Living *living)
{
    if (!living)
        return;
    for (LivingProcess *process = TAILQ_FIRST(&living->by_reading), *next; process; process = next) {
        next = TAILQ_NEXT(process, by_reading);
        remove_process(living, process);
    }
    map_done(&living->by_pid);
    map_done(&living->commands);
    free(living->ended.items);
    free(living);
}

LivingProcess *living_find_process(const Living *living, const TaskId *id)
{
    LivingProcess *process = map_get(&living->by_pid, id->pid);
    return process && process->id.start_ticks == id->start_ticks ? process : NULL;
}

bool living_was_read(const Living *living, const LivingProcess *process)
{
    return process->read_in == living->interval;
}

/* NULL if a later process has its number. */
static LivingProcess *find_or_add_process(Living *living, const TaskId *id)
{
    LivingProcess *process = map_get(&living->by_pid, id->pid);
    if (process && process->id.start_ticks >= id->start_ticks)
        return process->id.start_ticks == id->start_ticks ? process : NULL;
    if (process)
        remove_process(living, process);
    process = xmemdup(&(LivingProcess){.id = *id, .memory_fd = -1}, sizeof(*process));
    cgroup_ref(id->cgroup);
    map_put(&living->by_pid, id->pid, process);
    TAILQ_INSERT_TAIL(&living->by_reading, process, by_reading);
    join_command(living, process);
    return process;
}

static void change_id(Living *living, LivingProcess *process, const TaskId *id)
{
    leave_command(living, process);
    Cgroup *earlier = process->id.cgroup;
    process->id = *id;
    cgroup_ref(id->cgroup);
    cgroup_unref(earlier);
    if (!process->end)
        join_command(living, process);
}

static LivingProcess *take_activity(Living *living, const TaskActivity *activity)
{
    LivingProcess *process = activity->id.pid ? find_or_add_process(living, &activity->id) : NULL;
    if (!process)
        return NULL;
    process->active_in = living->interval;
    if (activity->end && !process->end) {
        leave_command(living, process);
        process->ended_ns = activity->seen_ns;
        ARRAY_PUSH(living->ended, process->id.pid);
    }
    process->end |= activity->end;
    if (activity->seen_ns < process->seen_ns)
        return process;
    process->seen_ns = activity->seen_ns;
    if (activity->described) {
        process->described = true;
        process->parent = activity->parent;
        process->uid = activity->uid;
    }
    if (task_id_compare(&process->id, &activity->id) != 0)
        change_id(living, process, &activity->id);
    return process;
}

static void move_to_back(Living *living, LivingProcess *process)
{
    TAILQ_REMOVE(&living->by_reading, process, by_reading);
    TAILQ_INSERT_TAIL(&living->by_reading, process, by_reading);
}

static int64_t resident_bytes(Living *living, LivingProcess *process, bool keep_open)
{
    if (process->memory_fd < 0) {
        int fd = task_memory_open(process->id.pid);
        if (fd < 0)
            return fd;
        process->memory_fd = fd;
        living->kept_files++;
    }
    int64_t bytes = task_resident_bytes(process->memory_fd);
    if (!keep_open || living->kept_files > MAX_KEPT_FILES || process->memory_fd > living->max_kept_fd)
        close_memory_file(living, process);
    return bytes;
}

/* Returns 0, or a negative errno: -ESRCH if it has gone. */
static int read_memory(Living *living, LivingProcess *process, bool keep_open)
{
    move_to_back(living, process);
    /* A kernel thread has none. */
    bool never_has_any = process->has_reading && process->described && process->parent == KTHREADD_PID;
    int64_t bytes = never_has_any && process->resident_bytes == 0 ? 0 : resident_bytes(living, process, keep_open);
    if (bytes < 0)
        return (int)bytes;
    if (process->command) {
        process->command->unread -= !process->has_reading;
        process->command->resident_bytes += bytes - process->resident_bytes;
    }
    process->resident_change = process->has_reading ? llabs(bytes - (int64_t)process->resident_bytes) : 0;
    process->resident_bytes = bytes;
    process->has_reading = true;
    process->read_in = living->interval;
    return 0;
}

static void read_active(Living *living, const TaskActivities *activities)
{
    size_t reads = 0;
    for (int pass = 0; pass < 2; pass++) {
        ARRAY_FOREACH (activity, activities->items) {
            bool is_busy = activity_tallies(activities, activity)[TASK_CPU_NS].count >= BUSY_NS;
            LivingProcess *process = activity->id.pid ? living_find_process(living, &activity->id) : NULL;
            if (!process || process->end || living_was_read(living, process) || (pass == 0 && !is_busy))
                continue;
            if (reads == MAX_ACTIVE_READS)
                return;
            reads++;
            read_memory(living, process, /* keep_open */ process->has_reading);
        }
    }
}

/* A process still runs for a while after its end is known, to free its memory. */
static void remove_ended(Living *living)
{
    size_t kept = 0;
    ARRAY_FOREACH (pid, living->ended) {
        LivingProcess *process = map_get(&living->by_pid, *pid);
        if (process && process->end && process->active_in == living->interval)
            living->ended.items[kept++] = *pid;
        else if (process && process->end)
            remove_process(living, process);
    }
    living->ended.count = kept;
}

/* Returns whether it is to be reported. */
static bool visit_idle(Living *living, LivingProcess *process, int64_t now_ns)
{
    if (process->active_in == living->interval) {
        move_to_back(living, process);
        return false;
    }
    int r = -ESRCH;
    if (living->reads_memory)
        r = read_memory(living, process, /* keep_open */ false);
    else if (now_ns - process->seen_ns < FORGOTTEN_NS)
        r = -ENODATA;
    if (r == -ESRCH) {
        remove_process(living, process);
        return false;
    }
    move_to_back(living, process);
    return r == 0 && process->command && process->command->resident_bytes >= LARGE_BYTES;
}

static bool read_idle(Living *living, TaskActivities *activities, int64_t now_ns)
{
    double seconds = living->updated_ns ? (double)(now_ns - living->updated_ns) / NS_PER_S : 0;
    double rate = MIN((double)living->by_pid.count / IDLE_PERIOD_S, MAX_IDLE_READS_PER_S);
    living->idle_reads_due = MIN(living->idle_reads_due + rate * seconds, MIN(living->by_pid.count, MAX_IDLE_READS));
    size_t count_before = activities->items.count;
    while (living->idle_reads_due >= 1 && !TAILQ_EMPTY(&living->by_reading)) {
        living->idle_reads_due--;
        LivingProcess *process = TAILQ_FIRST(&living->by_reading);
        bool reported = visit_idle(living, process, now_ns);
        if (reported)
            activities_add(activities, (TaskActivity){.id = process->id});
    }
    return activities->items.count > count_before;
}

bool living_update(Living *living, TaskActivities *activities, int64_t now_ns)
{
    living->interval++;
    ARRAY_FOREACH (activity, activities->items)
        take_activity(living, activity);
    remove_ended(living);
    if (living->reads_memory)
        read_active(living, activities);
    bool added = read_idle(living, activities, now_ns);
    living->updated_ns = now_ns;
    return added;
}

void living_add_existing(Living *living, const TaskActivities *existing)
{
    ARRAY_FOREACH (activity, existing->items) {
        LivingProcess *process = take_activity(living, activity);
        if (process)
            read_memory(living, process, /* keep_open */ false);
    }
}

#include "collect/process_source.h"

#include "collect/counters.h"
#include "host/shortage.h"
#include "lib/text.h"

/* The kernel allows no larger process number. */
#define PID_BITS 22

#define ATTACH_ATTEMPTS 8
/* User and system time are each rounded down to a tick, so together they can gain two with no work done. */
#define ROUNDING_TICKS 2

typedef struct {
    pid_t pid;
    int stat_fd;
    uint32_t target;
    ARRAY(Counters *) threads; /* Kept when a thread exits, since they also count the threads that it made. */
    Pids uncertain;            /* Threads that may or may not have inherited counters. */
    bool idle;                 /* In the last interval. */
    uint64_t used_ticks;       /* When it fell idle. */
    bool detached;
    bool exited;
} CountedProcess;

typedef struct {
    Source source;
    SourceContext *context;
    ColumnSet columns;
    ARRAY(CountedProcess) processes;
} ProcessSource;

static void close_threads(CountedProcess *process)
{
    ARRAY_FOREACH (counters, process->threads)
        counters_close(*counters);
    process->threads.count = 0;
}

static void counted_process_done(CountedProcess *process)
{
    close_threads(process);
    free(process->threads.items);
    pids_done(&process->uncertain);
    close_scoped(&process->stat_fd);
}

static int open_threads(const SourceContext *context, CountedProcess *process, const Pids *threads, Error *error)
{
    ARRAY_FOREACH (thread, *threads) {
        Counters *counters;
        CounterPlace place = {
            .cpu = -1, .cgroup_fd = -1, .thread = *thread, .process = process->pid, .owner = context->spec->owner};
        int r = counters_open(context->plan, place, &counters, error);
        if (r == 0)
            ARRAY_PUSH(process->threads, counters);
        else if (!task_has_thread(process->pid, *thread))
            continue;
        else if (r == -ECHILD || r == -ESRCH)
            ARRAY_PUSH(process->uncertain, *thread);
        else
            return r;
    }
    return 0;
}

static void mark_new_threads_uncertain(CountedProcess *process, const Pids *known)
{
    SCOPED(pids_done) Pids present = task_list_threads(process->pid);
    size_t next = 0;
    ARRAY_FOREACH (thread, present) {
        while (next < known->count && known->items[next] < *thread)
            next++;
        if (next == known->count || known->items[next] != *thread)
            ARRAY_PUSH(process->uncertain, *thread);
    }
}

/* A thread that starts meanwhile inherits counters only if its creator had them by then, and nothing tells which.
 * Opening it too could count it twice, so start over until a pass meets no newcomer. If none does, the process is
 * reported as partial for as long as a newcomer lives. */
static int attach(const SourceContext *context, CountedProcess *process, Error *error)
{
    for (int attempt = 1;; attempt++) {
        SCOPED(pids_done) Pids threads = task_list_threads(process->pid);
        int r = open_threads(context, process, &threads, error);
        if (r < 0)
            return r;
        mark_new_threads_uncertain(process, &threads);
        if (process->uncertain.count == 0 || attempt == ATTACH_ATTEMPTS)
            return 0;
        close_threads(process);
        process->uncertain.count = 0;
    }
}

/* Its stat file, or -1 if it has gone. */
static int open_if_same(ProcessId id, TaskStat *ret)
{
    SCOPED(close) int fd = shortage_note(task_stat_open(id.pid));
    return fd >= 0 && shortage_note(task_stat_read(fd, ret)) == 0 && ret->start_ticks == id.start_ticks ? STEAL_FD(fd)
                                                                                                        : -1;
}

static int add_process(ProcessSource *self, ProcessId id, Error *error)
{
    TaskStat stat;
    SCOPED(close) int stat_fd = open_if_same(id, &stat);
    if (stat_fd < 0)
        return 0;

    SCOPED(free) char *name = xasprintf("%d", id.pid);
    Target *target = target_new(TARGET_PID, name);
    target->key = id.start_ticks << PID_BITS | id.pid;
    target->label = text_printable(stat.command);
    target->columns = self->columns;
    CountedProcess *process =
        ARRAY_PUSH(self->processes, (CountedProcess){.pid = id.pid, .stat_fd = STEAL_FD(stat_fd)});
    process->target = builder_add_target(self->context->builder, target);
    return attach(self->context, process, error);
}

/* The kernel takes the counters off a process that executes a setuid program, and they then read as idle. */
static void notice_detachment(const ProcessSource *self, CountedProcess *process, const TaskStat *stat, bool idle)
{
    bool was_idle = EXCHANGE(process->idle, idle);
    if (!idle || !was_idle) {
        process->used_ticks = stat->used_ticks;
    } else if (!process->detached && process->uncertain.count == 0 &&
               stat->used_ticks > process->used_ticks + ROUNDING_TICKS) {
        process->detached = true;
        strings_add_unique(self->context->notes,
                           "process %d runs without its counters, which the kernel removes when it executes a setuid "
                           "program; start the session again to count it",
                           process->pid);
    }
}

/* Only a sample of the CPUs that it used, and only where one read of /proc gives it. */
static void add_last_cpu(FrameBuilder *builder, const CountedProcess *process, const TaskStat *stat)
{
    if (stat->threads != 1 || stat->cpu < 0 || stat->cpu >= CPUSET_SIZE)
        return;
    CpuSet used = {0};
    cpuset_add(&used, stat->cpu);
    builder_add_cpus_used(builder, process->target, used.words, stat->cpu / 64 + 1);
}

static void read_process(ProcessSource *self, CountedProcess *process)
{
    FrameBuilder *builder = self->context->builder;
    /* Before the counters, so that those of a process seen to have exited are final. */
    TaskStat stat;
    int r = task_stat_read(process->stat_fd, &stat);
    bool present = r == 0;
    process->exited = present ? stat.exited : r != -ENOMEM;

    Tally tallies[PLAN_MAX_EVENTS];
    memset(tallies, 0, self->context->plan->events.count * sizeof(Tally));
    bool idle = true;
    ARRAY_FOREACH (counters, process->threads)
        idle &= counters_read(*counters, tallies) == COUNTERS_IDLE;

    if (present) {
        source_set_label(self->context, process->target, stat.command);
        notice_detachment(self, process, &stat, idle);
    }
    source_add_tallies(self->context, process->target, &self->columns, tallies,
                       process->detached || process->uncertain.count > 0);
    if (present && !idle)
        add_last_cpu(builder, process, &stat);
    if (process->exited)
        builder_retire_target(builder, process->target);
}

static void read_processes(Source *source, int64_t now_ns __attribute__((unused)))
{
    ProcessSource *self = (ProcessSource *)source;
    ARRAY_FOREACH (process, self->processes)
        if (!process->exited)
            read_process(self, process);
}

static void forget_exited(Source *source, int64_t deadline_ns __attribute__((unused)))
{
    ProcessSource *self = (ProcessSource *)source;
    CountedProcess *kept = self->processes.items;
    ARRAY_FOREACH (process, self->processes) {
        Pids *uncertain = &process->uncertain;
        while (uncertain->count > 0 && !task_has_thread(process->pid, uncertain->items[uncertain->count - 1]))
            uncertain->count--;
        if (process->exited)
            counted_process_done(process);
        else
            *kept++ = *process;
    }
    self->processes.count = kept - self->processes.items;
}

static bool all_exited(const Source *source)
{
    ARRAY_FOREACH (process, ((const ProcessSource *)source)->processes)
        if (!process->exited)
            return false;
    return true;
}

static void free_processes(Source *source)
{
    ProcessSource *self = (ProcessSource *)source;
    ARRAY_FOREACH (process, self->processes) {
        builder_drop_target(self->context->builder, process->target);
        counted_process_done(process);
    }
    free(self->processes.items);
    free(self);
}

static bool has_process(const ProcessIds *ids, pid_t pid)
{
    ARRAY_FOREACH (id, *ids)
        if (id->pid == pid)
            return true;
    return false;
}

int process_source_identify(const CollectSpec *spec, ProcessIds *ids, Error *error)
{
    ARRAY_FOREACH (pid, spec->pids) {
        TaskStat stat;
        SCOPED(close) int fd = task_stat_open(*pid);
        if (fd < 0 && fd != -ENOENT && fd != -ESRCH)
            return error_set(error, fd, "cannot look at process %d: %s", *pid, strerror(-fd));
        if (fd < 0 || task_stat_read(fd, &stat) < 0)
            return error_set(error, ERROR_UNKNOWN_NAME, "there is no process %d", *pid);
        if (stat.exited)
            return error_set(error, ERROR_UNKNOWN_NAME, "process %d has exited", *pid);
        pid_t owner = task_process_of(*pid);
        if (owner > 0 && owner != *pid)
            return error_set(error, ERROR_UNKNOWN_NAME, "%d is a thread, not a process; did you mean %d?", *pid, owner);
        if (!has_process(ids, *pid))
            ARRAY_PUSH(*ids, (ProcessId){.pid = *pid, .start_ticks = stat.start_ticks});
    }
    return 0;
}

Pids process_source_survivors(const ProcessIds *ids)
{
    Pids pids = {0};
    ARRAY_FOREACH (id, *ids) {
        SCOPED(close) int fd = open_if_same(*id, &(TaskStat){0});
        if (fd >= 0)
            ARRAY_PUSH(pids, id->pid);
    }
    return pids;
}

size_t process_source_descriptors(const SourceContext *context, const ProcessIds *ids)
{
    size_t count = ids->count;
    ARRAY_FOREACH (id, *ids) {
        SCOPED(pids_done) Pids threads = task_list_threads(id->pid);
        count += threads.count * counters_descriptors(context->plan, -1);
    }
    return count;
}

int process_source_new(SourceContext *context, const ProcessIds *ids, Source **ret, Error *error)
{
    ProcessSource *self = xcalloc(1, sizeof(*self));
    self->source = (Source){
        .read = read_processes,
        .maintain = forget_exited,
        .finished = all_exited,
        .free = free_processes,
        .wake_fd = -1,
    };
    self->context = context;
    self->columns = counters_columns(context->plan, -1);
    ARRAY_FOREACH (id, *ids) {
        int r = add_process(self, *id, error);
        if (r < 0) {
            free_processes(&self->source);
            return r;
        }
    }
    *ret = &self->source;
    return 0;
}

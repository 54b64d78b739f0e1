#include "profile/tracker.h"

#include <sys/sysmacros.h>

#include "host/sysroot.h"
#include "lib/clock.h"
#include "lib/text.h"
#include "profile/membership.h"

#define SWEEP_PERIOD_NS (5 * NS_PER_S)
#define HOTPLUG_PERIOD_NS NS_PER_S
/* For the stacks of threads that are asleep. Further sleeps have none. */
#define MAX_ASLEEP_BYTES (64 << 20)

struct Tracker {
    TrackerSetup setup;
    SampleEvents *sample_events;
    Tasks tasks;
    Membership *membership;
    int64_t swept_ns, followed_ns;
    bool met_hotplug;
    size_t max_chain_length;

    bool takes_sleeps;
    Map asleep; /* From a thread's id to the raw sample with which it left its CPU. */
    size_t asleep_bytes;
};

/* The bodies of records, as linux/perf_event.h describes them. */
typedef struct {
    uint32_t pid, parent_pid, tid, parent_tid;
} TaskBody;

typedef struct {
    uint32_t pid, tid;
    char command[];
} CommandBody;

typedef struct {
    uint32_t pid, tid;
    uint64_t start, length, offset;
    uint32_t major, minor;
    uint64_t inode, generation;
    uint32_t protection, flags;
    char path[];
} MappingBody;

typedef struct {
    uint64_t id;
    char path[];
} CgroupBody;

typedef struct {
    uint64_t thread, time, period, depth;
    uint64_t chain[];
} SampleBody;

typedef struct {
    uint64_t thread, time;
    uint32_t size;
    char raw[];
} WakeupBody;

static const void *body_of(const SampleEventRecord *record)
{
    return record->header + 1;
}

Tracker *tracker_new(const TrackerSetup *setup, SampleEvents *sample_events)
{
    Tracker *tracker = xmemdup(&(Tracker){.setup = *setup, .sample_events = sample_events}, sizeof(*tracker));
    tracker->membership = membership_new(setup->targets);
    tracker->swept_ns = tracker->followed_ns = clock_ns(CLOCK_MONOTONIC);
    tracker->max_chain_length = sysroot_read_number(PERF_MAX_STACK_DEPTH, "/proc/sys/kernel/perf_event_max_stack");
    tracker->takes_sleeps = sample_events_ring_bytes(sample_events, SAMPLE_EVENT_SLEEPS) > 0;
    ARRAY_FOREACH (pid, setup->processes) {
        ProfiledProcess *process = tasks_process(&tracker->tasks, *pid);
        process->chosen = true;
        tasks_address_space(&tracker->tasks, process);
        /* By the time that its first samples are read, a thread may have ended or become another program. */
        SCOPED(pids_done) Pids threads = task_list_threads(*pid);
        ARRAY_FOREACH (tid, threads)
            thread_command(tasks_thread(&tracker->tasks, *pid, *tid));
    }
    return tracker;
}

static void forget_sleeps(Tracker *tracker)
{
    MAP_FOREACH (entry, &tracker->asleep)
        raw_sample_free(entry->value);
    map_done(&tracker->asleep);
    tracker->asleep = (Map){0};
    tracker->asleep_bytes = 0;
}

/* NULL if the thread has none. */
static RawSample *take_sleep(Tracker *tracker, const Thread *thread)
{
    RawSample *raw_sample = map_remove(&tracker->asleep, thread->tid);
    tracker->asleep_bytes -= raw_sample ? raw_sample_size(raw_sample) : 0;
    return raw_sample;
}

void tracker_free(Tracker *tracker)
{
    if (!tracker)
        return;
    forget_sleeps(tracker);
    tasks_done(&tracker->tasks);
    membership_free(tracker->membership);
    free(tracker);
}

/* NULL unless the session wants what the thread did there. */
static RawSample *new_raw_sample(Tracker *tracker, Thread *thread, int cpu, size_t depth)
{
    if (thread->cgroup == 0)
        thread->cgroup = membership_of_thread(tracker->membership, thread->tid);
    if (!tracker->setup.everything && !cpuset_has(&tracker->setup.cpus, cpu) &&
        !tasks_process(&tracker->tasks, thread->pid)->chosen && !membership_wants(tracker->membership, thread->cgroup))
        return NULL;
    RawSample *raw_sample = xcalloc(1, sizeof(*raw_sample) + depth * sizeof(uint64_t));
    raw_sample->pid = thread->pid;
    raw_sample->tid = thread->tid;
    raw_sample->depth = depth;
    raw_sample->cgroup = xstrdup(membership_path(tracker->membership, thread->cgroup));
    memcpy(raw_sample->command, thread_command(thread), COMMAND_SIZE);
    memcpy(raw_sample->process, thread_command(tasks_thread(&tracker->tasks, thread->pid, thread->pid)), COMMAND_SIZE);
    return raw_sample;
}

/* Naming a sleep makes pmud and pmud-symbols sleep, which would never end. */
static bool takes_sleeps_of(const Tracker *tracker, Thread *thread)
{
    return tracker->takes_sleeps && thread->pid != getpid() && !text_equal(thread_command(thread), "pmud-symbols");
}

/* A sleep whose stack was lost still counts, so that the sleeps add up. */
static void end_sleep(Tracker *tracker, Thread *thread, int64_t since_ns, int64_t now_ns)
{
    RawSample *raw_sample = take_sleep(tracker, thread) ?: new_raw_sample(tracker, thread, thread->cpu, 0);
    if (!raw_sample)
        return;
    raw_sample->source = SLEEP_SOURCE;
    raw_sample->row = (ProfileRow){.kind = ROW_ASLEEP, .monotonic_ns = now_ns, .weight = now_ns - since_ns, .count = 1};
    tracker->setup.emit(tracker->setup.context, raw_sample);
}

static void end_state(Tracker *tracker, Thread *thread, int64_t now_ns)
{
    int64_t since_ns = EXCHANGE(thread->since_ns, 0);
    RawSample *raw_sample = since_ns != 0 && since_ns < now_ns ? new_raw_sample(tracker, thread, thread->cpu, 0) : NULL;
    if (!raw_sample)
        return;
    raw_sample->row = (ProfileRow){.kind = thread->state,
                                   .monotonic_ns = since_ns,
                                   .length_ns = now_ns - since_ns,
                                   .cpu = thread->state == ROW_RAN ? thread->cpu : 0};
    tracker->setup.emit(tracker->setup.context, raw_sample);
    if (thread->state == ROW_SLEPT && takes_sleeps_of(tracker, thread))
        end_sleep(tracker, thread, since_ns, now_ns);
}

static void enter_state(Tracker *tracker, Thread *thread, RowKind state, const SampleEventRecord *record)
{
    if (!tracker->setup.spec->switches || thread->exited)
        return;
    end_state(tracker, thread, record->monotonic_ns);
    thread->state = state;
    thread->since_ns = record->monotonic_ns;
    if (record->kind != SAMPLE_EVENT_WAKEUPS)
        thread->cpu = record->cpu;
}

/* The thread was running when it caused this record. */
static void note_running(Tracker *tracker, Thread *thread, const SampleEventRecord *record)
{
    if (thread->since_ns == 0)
        enter_state(tracker, thread, ROW_RAN, record);
}

/* Reads the user's registers and stack, which follow the chain. NULL where there are none, or they are of 32 bits. */
static UserState *read_user_state(const uint64_t *cursor)
{
    if (cursor[0] != PERF_SAMPLE_REGS_ABI_64)
        return NULL;
    const uint64_t *registers = cursor + 1, *stack = registers + UNWIND_REGISTERS + 1;
    uint64_t room = stack[-1], size = room > 0 ? MIN(stack[room / sizeof(*stack)], room) : 0;
    UserState *state = xreallocarray(NULL, 1, sizeof(*state) + size);
    memcpy(state->registers, registers, sizeof(state->registers));
    state->stack_size = size;
    memcpy(state->stack, stack, size);
    return state;
}

/* NULL unless the session wants it. */
static RawSample *read_sample(Tracker *tracker, Thread *thread, const SampleEventRecord *record)
{
    const SampleBody *body = body_of(record);
    if (sample_events_give_cgroups(tracker->sample_events, record->kind))
        thread->cgroup = ((const uint64_t *)record->header)[record->header->size / sizeof(uint64_t) - 1];
    note_running(tracker, thread, record);
    RawSample *raw_sample = new_raw_sample(tracker, thread, record->cpu, body->depth);
    if (!raw_sample)
        return NULL;
    raw_sample->source = record->kind - SAMPLE_EVENT_SAMPLES;
    raw_sample->row =
        (ProfileRow){.kind = ROW_ON_CPU, .monotonic_ns = record->monotonic_ns, .weight = body->period, .count = 1};
    memcpy(raw_sample->chain, body->chain, body->depth * sizeof(uint64_t));
    size_t addresses = 0;
    for (size_t i = 0; i < body->depth; i++)
        addresses += body->chain[i] < (uint64_t)PERF_CONTEXT_MAX;
    raw_sample->chain_is_cut = addresses >= tracker->max_chain_length;

    ProfiledProcess *process = tasks_process(&tracker->tasks, thread->pid);
    raw_sample->address_space = address_space_ref(tasks_address_space(&tracker->tasks, process));
    if (raw_sample->address_space->has_generated)
        raw_sample->generated = binary_ref(process_generated_code(process));
    if (tracker->setup.spec->stack_bytes > 0)
        raw_sample->state = read_user_state(body->chain + body->depth);
    return raw_sample;
}

static void on_sample(Tracker *tracker, Thread *thread, const SampleEventRecord *record)
{
    RawSample *raw_sample = read_sample(tracker, thread, record);
    if (raw_sample)
        tracker->setup.emit(tracker->setup.context, raw_sample);
}

/* The record of the switch comes next, and says whether this is a sleep. */
static void on_leaving(Tracker *tracker, Thread *thread, const SampleEventRecord *record)
{
    raw_sample_free(take_sleep(tracker, thread));
    if (thread->exited || tracker->asleep_bytes > MAX_ASLEEP_BYTES || !takes_sleeps_of(tracker, thread))
        return;
    RawSample *raw_sample = read_sample(tracker, thread, record);
    if (!raw_sample)
        return;
    map_put(&tracker->asleep, thread->tid, raw_sample);
    tracker->asleep_bytes += raw_sample_size(raw_sample);
}

static void on_wakeup(Tracker *tracker, const SampleEventRecord *record)
{
    const WakeupBody *body = body_of(record);
    size_t offset = sample_events_wakeup_offset(tracker->sample_events);
    pid_t tid = 0;
    if (offset + sizeof(tid) <= body->size)
        memcpy(&tid, body->raw + offset, sizeof(tid));
    Thread *thread = map_get(&tracker->tasks.threads, tid);
    if (thread && thread->since_ns != 0 && thread->state == ROW_SLEPT)
        enter_state(tracker, thread, ROW_QUEUED, record);
}

static void on_switch(Tracker *tracker, Thread *thread, const SampleEventRecord *record)
{
    uint16_t flags = record->header->misc;
    RowKind leaving = flags & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? ROW_QUEUED : ROW_SLEPT;
    enter_state(tracker, thread, flags & PERF_RECORD_MISC_SWITCH_OUT ? leaving : ROW_RAN, record);
    if (thread->state != ROW_SLEPT)
        raw_sample_free(take_sleep(tracker, thread));
}

static void on_command(Tracker *tracker, const SampleEventRecord *record)
{
    const CommandBody *body = body_of(record);
    Thread *thread = tasks_thread(&tracker->tasks, body->pid, body->tid);
    if (record->header->misc & PERF_RECORD_MISC_COMM_EXEC) {
        tasks_note_exec(&tracker->tasks, body->pid);
        thread->exited = false; /* If another thread executed the program, it has taken this one's number. */
        enter_state(tracker, thread, ROW_RAN, record);
        thread->cgroup = membership_of_thread(tracker->membership, thread->tid) ?: thread->cgroup;
    }
    snprintf(thread->command, sizeof(thread->command), "%s", body->command);
}

static void on_mapping(Tracker *tracker, const MappingBody *body)
{
    MappedFile file = {body->start,  body->start + body->length,
                       body->offset, makedev(body->major, body->minor),
                       body->inode,  body->path};
    tasks_note_mapping(&tracker->tasks, body->pid, &file);
}

static void on_fork(Tracker *tracker, const SampleEventRecord *record)
{
    const TaskBody *body = body_of(record);
    Thread *thread = tasks_note_fork(&tracker->tasks, body->parent_pid, body->parent_tid, body->pid, body->tid);
    enter_state(tracker, thread, ROW_QUEUED, record);
}

static void on_lost(Tracker *tracker, SampleEventKind kind)
{
    if (kind == SAMPLE_EVENT_TASKS)
        tasks_invalidate(&tracker->tasks);
    if (kind == SAMPLE_EVENT_SWITCHES)
        forget_sleeps(tracker);
    if (kind != SAMPLE_EVENT_SWITCHES && kind != SAMPLE_EVENT_WAKEUPS)
        return;
    MAP_FOREACH (entry, &tracker->tasks.threads) {
        Thread *thread = entry->value;
        if (kind == SAMPLE_EVENT_SWITCHES || thread->state == ROW_SLEPT)
            thread->since_ns = 0;
    }
}

static void on_own_record(Tracker *tracker, Thread *thread, const SampleEventRecord *record)
{
    switch (record->header->type) {
    case PERF_RECORD_SAMPLE:
        if (record->kind == SAMPLE_EVENT_SLEEPS)
            on_leaving(tracker, thread, record);
        else
            on_sample(tracker, thread, record);
        break;
    case PERF_RECORD_SWITCH:
    case PERF_RECORD_SWITCH_CPU_WIDE:
        on_switch(tracker, thread, record);
        break;
    case PERF_RECORD_COMM:
        on_command(tracker, record);
        break;
    case PERF_RECORD_MMAP2:
        on_mapping(tracker, body_of(record));
        break;
    case PERF_RECORD_FORK:
        on_fork(tracker, record);
        break;
    case PERF_RECORD_EXIT:
        end_state(tracker, thread, record->monotonic_ns);
        thread->exited = true;
        break;
    default:
        break;
    }
}

static void on_record(void *context, const SampleEventRecord *record)
{
    Tracker *tracker = context;
    const CgroupBody *cgroup = body_of(record);
    if (record->header->type == PERF_RECORD_LOST)
        on_lost(tracker, record->kind);
    else if (record->header->type == PERF_RECORD_CGROUP)
        membership_note(tracker->membership, cgroup->id, cgroup->path);
    else if (record->kind == SAMPLE_EVENT_WAKEUPS && record->header->type == PERF_RECORD_SAMPLE)
        on_wakeup(tracker, record);
    else if (record->tid > 0 && record->pid > 0) /* Not the idle task, nor one that has lost its number. */
        on_own_record(tracker, tasks_thread(&tracker->tasks, record->pid, record->tid), record);
}

static void follow_cpus(Tracker *tracker, int64_t now_ns)
{
    if (now_ns - tracker->followed_ns < HOTPLUG_PERIOD_NS)
        return;
    tracker->followed_ns = now_ns;
    if (!sample_events_follow_cpus(tracker->sample_events))
        return;
    tracker->met_hotplug = true;
    on_lost(tracker, SAMPLE_EVENT_TASKS);
    on_lost(tracker, SAMPLE_EVENT_SWITCHES);
}

bool tracker_met_hotplug(const Tracker *tracker)
{
    return tracker->met_hotplug;
}

void tracker_drain(Tracker *tracker)
{
    sample_events_drain(tracker->sample_events, on_record, tracker);
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    follow_cpus(tracker, now_ns);
    if (now_ns - tracker->swept_ns < SWEEP_PERIOD_NS)
        return;
    tracker->swept_ns = now_ns;
    tasks_sweep(&tracker->tasks);
    membership_refresh(tracker->membership);
}

void tracker_finish(Tracker *tracker, int64_t end_ns)
{
    MAP_FOREACH (entry, &tracker->tasks.threads)
        end_state(tracker, entry->value, end_ns);
}

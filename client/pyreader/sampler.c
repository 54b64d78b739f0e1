#include "client/pyreader/sampler.h"

#include <limits.h>
#include <sys/socket.h>

#include "client/pyreader/objects.h"
#include "lib/clock.h"

#define MAX_ATTEMPTS 3
/* The pages of frames that are read while the thread is held. Callers further out seldom change meanwhile. */
#define HELD_READS 6
#define REMEMBERED_SAMPLES 4
#define INTERPRETING_SHARE 0.25
#define PROMPT_NS (500 * NS_PER_US)
#define WAITS_PER_SAMPLE 64
/* Reading tasks takes at most one part in this many of the time. */
#define TASK_TIME_SHARE 20

/* One thread at one sample. */
typedef struct {
    PythonSampler *sampler;
    PythonProcess *process;
    PythonThread *thread;
    int64_t now_ns, interval_ns;
    int64_t wait_ns; /* What a wait weighs. 0 if this sample records none. */
    ProcStat stat;
    /* Of the copy of its frames: */
    unsigned max_reads;
    bool sound, holds_gil, probed;
    int64_t copied_ns;
    uint64_t position, call, gil_holder;
} ThreadVisit;

/* This runs on the thread's CPU, so each microsecond is the program's. */
static void copy_frames(void *context)
{
    ThreadVisit *visit = context;
    PythonRuntime *runtime = &visit->process->runtime;
    const PythonThreadState *state = &visit->thread->state;
    RawStack *raw = &visit->sampler->raw;
    remote_refresh(&runtime->memory);
    raw->depth = 0;
    raw->next = runtime_top_frame(runtime, state);
    visit->position = frames_position(runtime, raw->next);
    visit->gil_holder = raw->next ? runtime_gil_holder(runtime, state) : 0;
    visit->holds_gil = raw->next && visit->gil_holder == state->address;
    visit->sound = frames_read(runtime, raw, visit->max_reads, /* moving */ false);
    visit->copied_ns = clock_ns(CLOCK_MONOTONIC);
    visit->call = raw->depth > 0 ? raw->frames[0].code ^ raw->frames[0].instruction << 16 : 0;
}

static bool read_stack_once(ThreadVisit *visit, bool running)
{
    PythonSampler *sampler = visit->sampler;
    PythonProcess *process = visit->process;
    if (running)
        visit->probed = probe_run(sampler->probe, visit->stat.cpu, copy_frames, visit);
    else
        copy_frames(visit);
    if (!visit->sound)
        return false;
    process->runtime.memory.read_ahead = true;
    bool whole = frames_read(&process->runtime, &sampler->raw, UINT_MAX, running);
    process->runtime.memory.read_ahead = false;
    if (!whole)
        return false;
    return frames_name(&process->runtime, &process->codes, &sampler->batch, &sampler->raw, &visit->thread->seen.stack);
}

/* Sets the thread's `seen.stack`. Even a thread that is held may be halfway through a call or a return. */
static bool read_stack(ThreadVisit *visit, bool running)
{
    PythonProcess *process = visit->process;
    remote_refresh(&process->runtime.memory);
    if (process->interpreters > 1 || !runtime_top_frame(&process->runtime, &visit->thread->state))
        python_process_match(process);
    for (size_t attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        visit->max_reads = attempt == 0 ? HELD_READS : UINT_MAX;
        if (read_stack_once(visit, running))
            return true;
    }
    visit->thread->seen.stack = (NamedStack){0};
    visit->sampler->batch.lost += !process->runtime.memory.gone;
    return false;
}

static void name_thread(const ThreadVisit *visit)
{
    PythonThread *thread = visit->thread;
    PythonRuntime *runtime = &visit->process->runtime;
    if (thread->seen.named)
        return;
    SCOPED(free) char *own = object_text(runtime, object_attribute(runtime, thread->seen.stack.thread, "_name"));
    const char *name = own ?: thread->tid == visit->process->pid ? "MainThread" : NULL;
    thread->seen.number =
        batch_thread(&visit->sampler->batch, visit->process->pid, thread->tid, name ?: visit->stat.name);
    thread->seen.named = name;
}

static size_t add_row(const ThreadVisit *visit, uint32_t stack, char category, int64_t weight_ns)
{
    SampleBatch *batch = &visit->sampler->batch;
    ARRAY_PUSH(batch->rows, (BatchRow){stack, visit->thread->seen.number, category, weight_ns, visit->now_ns});
    return batch->rows.count - 1;
}

/* Such as the threads of a numerical library, and the interpreter as it starts and ends. */
static uint32_t stack_outside_python(SampleBatch *batch)
{
    return batch_call(batch, 0, batch_frame(batch, "[no Python code]", "<native>", NULL, 0));
}

/* Whether a runnable thread without the GIL is in native code. It may instead have no CPU yet after a sleep, or have
 * lost its CPU as it handed the GIL over, and then its line says nothing of where its time goes. */
static bool runs_native_code(const ThreadVisit *visit, bool on_cpu, bool preempted, bool in_same_call)
{
    if (on_cpu || in_same_call)
        return true;
    if (visit->probed || (visit->call && visit->call == visit->thread->sleep_call))
        return false;
    /* The reader has displaced it, or came late, so whether it had a CPU is not known. Its habit must tell. */
    return preempted && (!visit->gil_holder || visit->thread->gil_share < INTERPRETING_SHARE);
}

static void visit_runnable(ThreadVisit *visit, const ThreadTotals *before, bool was_counted)
{
    PythonThread *thread = visit->thread;
    ThreadSwitches earlier = thread->switches;
    int64_t unprobed_ns = thread->totals.run_ns, started_ns = clock_ns(CLOCK_MONOTONIC);
    visit->sampler->runnable++;
    visit->sampler->last_cpu = visit->stat.cpu;
    bool read = read_stack(visit, /* running */ true);
    /* Taking its CPU has brought its run time up to date. */
    if (!read || visit->process->runtime.memory.gone || !python_process_read_totals(visit->process, thread) ||
        !thread_switches(visit->process->threads_fd, thread->tid, &thread->switches))
        return;
    name_thread(visit);
    /* If the probe had to wait, the thread may have run at any time since. */
    bool prompt = visit->copied_ns - started_ns < PROMPT_NS;
    visit->probed &= prompt;
    bool slept = thread->switches.sleeps != earlier.sleeps, on_cpu = prompt && thread->totals.run_ns > unprobed_ns;
    bool repeated = EXCHANGE(thread->position, visit->position) == visit->position;
    bool preempted = thread->switches.preemptions != earlier.preemptions;
    int64_t run_ns = thread->totals.run_ns - before->run_ns, queued_ns = thread->totals.queued_ns - before->queued_ns;
    bool in_same_call = repeated && !slept && (was_counted || run_ns > 0);
    if (!visit->holds_gil && !runs_native_code(visit, on_cpu, preempted, in_same_call))
        return;
    thread->counted = true;
    thread->gil_share += (visit->holds_gil - thread->gil_share) / REMEMBERED_SAMPLES;

    /* One that is found whether or not it has a CPU stands only for its share of the interval. */
    bool needed_cpu = !visit->holds_gil && visit->probed;
    double share = run_ns > 0 && !needed_cpu ? (double)run_ns / (run_ns + queued_ns) : 1;
    bool estimated = slept || !was_counted;
    uint32_t stack = thread->seen.stack.stack ?: stack_outside_python(&visit->sampler->batch);
    size_t row = add_row(visit, stack, visit->holds_gil ? 'i' : 'n', estimated ? visit->interval_ns * share : run_ns);
    if (estimated)
        ARRAY_PUSH(thread->account.estimates, row);
    else
        thread->account.owed_ns -= run_ns;
    visit->process->busy |= visit->holds_gil;
    if (visit->holds_gil)
        ARRAY_PUSH(visit->sampler->undecided, (Undecided){.process = visit->process,
                                                          .thread = thread,
                                                          .row = row,
                                                          .call = visit->call,
                                                          .taken_ns = visit->copied_ns,
                                                          .cpu = visit->stat.cpu,
                                                          .repeated = repeated,
                                                          .probed = visit->probed});
}

static bool waits_for_gil(const ThreadVisit *visit)
{
    PythonProcess *process = visit->process;
    const PythonThreadState *state = &visit->thread->state;
    if (process->threads.count == 1 || visit->holds_gil || (!process->was_busy && !visit->gil_holder))
        return false;
    ReaderMessage question = {READER_WAITS_ON, process->pid, visit->thread->tid};
    uint64_t futex = 0;
    if (send(visit->sampler->messages, &question, sizeof(question), MSG_NOSIGNAL) > 0)
        recv(visit->sampler->messages, &futex, sizeof(futex), 0);
    return runtime_is_in_gil(&process->runtime, state, futex);
}

static void visit_sleeping(ThreadVisit *visit, const ThreadTotals *before)
{
    PythonThread *thread = visit->thread;
    thread_switches(visit->process->threads_fd, thread->tid, &thread->switches);
    if (!read_stack(visit, /* running */ false))
        return;
    name_thread(visit);
    bool gil = thread->seen.stack.stack && waits_for_gil(visit);
    /* If it has woken meanwhile, the stack may not be where it slept. One without frames may have got its state
     * since threads were matched. */
    int64_t runs = thread->seen.stack.stack ? thread->totals.runs : before->runs;
    python_process_read_totals(visit->process, thread);
    if (thread->totals.runs != runs)
        return;
    thread->seen.wait = gil ? 'g' : 'w';
    if (!gil)
        thread->sleep_call = visit->call;
}

static void read_tasks(const ThreadVisit *visit)
{
    PythonSampler *sampler = visit->sampler;
    PythonRuntime *runtime = &visit->process->runtime;
    ThreadSighting *seen = &visit->thread->seen;
    if (seen->tasks_current || visit->now_ns < seen->next_tasks_ns)
        return;
    remote_refresh(&runtime->memory);
    seen->task_set = seen->task_set ?: asyncio_find_tasks(runtime, seen->stack.loop_globals);
    int64_t before_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    TaskReader reader = {runtime, &visit->process->codes, &sampler->batch, &sampler->raw};
    asyncio_read_waits(&reader, seen->task_set, seen->stack.loop, visit->thread->state.address, &seen->tasks);
    seen->tasks_current = true;
    seen->next_tasks_ns = visit->now_ns + TASK_TIME_SHARE * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns);
}

static void add_wait(const ThreadVisit *visit, uint32_t stack, char category, unsigned count)
{
    visit->sampler->waits++;
    if (visit->wait_ns > 0)
        add_row(visit, stack, category, count * visit->wait_ns);
}

static void add_waits(const ThreadVisit *visit)
{
    ThreadSighting *seen = &visit->thread->seen;
    if (!seen->number || !seen->stack.stack)
        return;
    if (visit->sampler->tasks && seen->stack.loop)
        read_tasks(visit);
    else
        seen->tasks.count = 0;
    ARRAY_FOREACH (wait, seen->tasks)
        add_wait(visit, wait->stack, 'w', wait->tasks);
    /* An idle event loop waits on behalf of its tasks. */
    bool for_tasks = seen->wait == 'w' && seen->stack.selecting && seen->tasks.count > 0;
    if (seen->wait && !for_tasks)
        add_wait(visit, seen->stack.stack, seen->wait, 1);
}

static void visit_thread(ThreadVisit *visit)
{
    PythonThread *thread = visit->thread;
    ThreadTotals before = thread->totals;
    if (!python_process_read_totals(visit->process, thread))
        return;
    bool slept_on = thread->seen.wait && thread->totals.runs == before.runs && thread->totals.run_ns == before.run_ns;
    if (!slept_on) {
        thread->seen.wait = 0;
        thread->seen.tasks_current = false;
        if (!proc_stat(visit->process->threads_fd, thread->tid, &visit->stat) || strchr("ZX", visit->stat.state))
            return;
        bool was_counted = EXCHANGE(thread->counted, false);
        if (visit->stat.state == 'R')
            visit_runnable(visit, &before, was_counted);
        else
            visit_sleeping(visit, &before);
    }
    add_waits(visit);
}

void sampler_begin(PythonSampler *sampler)
{
    sampler->records_waits = sampler->samples_without_waits >= sampler->waits / WAITS_PER_SAMPLE;
    sampler->samples_without_waits = sampler->records_waits ? 0 : sampler->samples_without_waits + 1;
    sampler->waits = sampler->runnable = 0;
}

void sampler_visit(PythonSampler *sampler, PythonProcess *process)
{
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC), interval_ns = now_ns - EXCHANGE(process->sampled_ns, now_ns);
    int64_t wait_ns = sampler->records_waits ? now_ns - EXCHANGE(process->waits_sampled_ns, now_ns) : 0;
    ARRAY_FOREACH (thread, process->threads)
        visit_thread(&(ThreadVisit){.sampler = sampler,
                                    .process = process,
                                    .thread = *thread,
                                    .now_ns = now_ns,
                                    .interval_ns = interval_ns,
                                    .wait_ns = wait_ns});
}

void sampler_end(PythonSampler *sampler)
{
    /* The scheduler tends to leave the reader where it is, and there all its work would be at the program's cost. */
    if (sampler->runnable == 1)
        probe_leave_cpu(sampler->probe, sampler->last_cpu);
    long_calls_decide(&sampler->undecided, sampler->probe, &sampler->batch);
}

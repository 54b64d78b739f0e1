#include "client/pyreader/process.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "lib/clock.h"

#define MAX_THREADS 16384
#define OWN_LINKS 2 /* A folder's links are these and one for each folder in it. */

static void thread_free(PythonThread *thread)
{
    close(thread->totals_fd);
    free(thread->seen.tasks.items);
    free(thread->account.estimates.items);
    free(thread);
}

void python_process_free(PythonProcess *process)
{
    ARRAY_FOREACH (thread, process->threads)
        thread_free(*thread);
    free(process->threads.items);
    free(process->account.estimates.items);
    code_cache_clear(&process->codes);
    close(process->threads_fd);
    close(process->runtime.memory.fd);
    free(process);
}
DEFINE_SCOPED(PythonProcess, python_process_free)

/* The totals of a thread that is not `fresh` count from now. */
static void add_thread(PythonProcess *process, pid_t tid, bool fresh)
{
    SCOPED(close) int fd = thread_open_totals(process->threads_fd, tid);
    PythonThread thread = {.tid = tid};
    bool exists = fd >= 0 && thread_switches(process->threads_fd, tid, &thread.switches);
    if (exists && !fresh)
        exists = thread_totals(fd, &thread.totals);
    if (!exists)
        return;
    thread.totals_fd = STEAL_FD(fd);
    ARRAY_PUSH(process->threads, xmemdup(&thread, sizeof(thread)));
}

static void add_new_threads(PythonProcess *process, bool fresh)
{
    SCOPED(map_done) Map known = {0};
    ARRAY_FOREACH (thread, process->threads)
        map_put(&known, (*thread)->tid, *thread);
    int fd = openat(process->threads_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    SCOPED(closedir) DIR *folder = fd >= 0 ? fdopendir(fd) : NULL;
    if (!folder)
        return;
    for (struct dirent *entry = readdir(folder); entry; entry = readdir(folder)) {
        pid_t tid = atoi(entry->d_name);
        if (tid > 0 && !map_get(&known, tid) && process->threads.count < MAX_THREADS)
            add_thread(process, tid, fresh);
    }
}

/* -1 if the process is gone. */
static int64_t cpu_time(const PythonProcess *process)
{
    struct timespec time;
    return clock_gettime(process->cpu_clock, &time) == 0 ? time.tv_sec * NS_PER_S + time.tv_nsec : -1;
}

int python_process_open(const ReaderOffer *offer, const int fds[OFFER_DESCRIPTORS], PythonProcess **ret, Error *error)
{
    SCOPED(python_process_free) PythonProcess *process = xcalloc(1, sizeof(*process));
    process->pid = offer->pid;
    process->runtime.memory.fd = fds[OFFER_MEMORY];
    process->threads_fd = fds[OFFER_THREADS];
    int r = runtime_identify(&process->runtime, offer->images, error);
    if (r <= 0 || process->runtime.memory.gone)
        return process->runtime.memory.gone ? 0 : r;
    if (clock_getcpuclockid(offer->pid, &process->cpu_clock) != 0)
        return 0;
    process->cpu_ns = offer->fresh ? 0 : cpu_time(process);
    process->sampled_ns = process->waits_sampled_ns = clock_ns(CLOCK_MONOTONIC);
    add_new_threads(process, offer->fresh);
    if (process->threads.count == 0 && cpu_time(process) >= 0)
        return error_set(error, ERROR_UNMEASURABLE,
                         "/proc hides its threads' schedstat, or the kernel has no such file");
    *ret = STEAL(process);
    return 1;
}

static void remove_ended_threads(PythonProcess *process, SampleBatch *batch)
{
    size_t kept = 0;
    ARRAY_FOREACH (thread, process->threads) {
        if (!(*thread)->ended) {
            process->threads.items[kept++] = *thread;
            continue;
        }
        account_close(&(*thread)->account, &process->account, batch);
        thread_free(*thread);
    }
    process->threads.count = kept;
}

bool python_process_update(PythonProcess *process, SampleBatch *batch)
{
    int64_t cpu_ns = cpu_time(process);
    struct stat folder;
    if (cpu_ns < process->cpu_ns || fstat(process->threads_fd, &folder) < 0 || process->runtime.memory.gone)
        return false;
    process->account.owed_ns += cpu_ns - EXCHANGE(process->cpu_ns, cpu_ns);
    process->codes.round++;
    process->was_busy = EXCHANGE(process->busy, false);
    remove_ended_threads(process, batch);
    if (folder.st_nlink != OWN_LINKS + process->threads.count)
        add_new_threads(process, /* fresh */ true);
    return process->threads.count > 0;
}

bool python_process_read_totals(PythonProcess *process, PythonThread *thread)
{
    int64_t before_ns = thread->totals.run_ns;
    thread->ended = !thread_totals(thread->totals_fd, &thread->totals);
    thread->account.owed_ns += thread->totals.run_ns - before_ns;
    process->account.owed_ns -= thread->totals.run_ns - before_ns;
    return !thread->ended;
}

/* A thread has a state in each interpreter that it has entered. The newest that has frames is where it runs. */
void python_process_match(PythonProcess *process)
{
    if (process->matched == process->codes.round)
        return;
    process->matched = process->codes.round;
    PythonRuntime *runtime = &process->runtime;
    SCOPED(map_done) Map by_tid = {0};
    ARRAY_FOREACH (thread, process->threads) {
        (*thread)->state = (PythonThreadState){0};
        map_put(&by_tid, (*thread)->switches.inner_tid, *thread);
    }
    PythonThreadStates states = {0};
    remote_refresh(&runtime->memory);
    process->interpreters = runtime_thread_states(runtime, &states);
    ARRAY_FOREACH (state, states) {
        pid_t tids[THREAD_ID_GUESSES];
        runtime_guess_thread_id(runtime, state, tids);
        PythonThread *thread = NULL;
        for (size_t i = 0; !thread && i < THREAD_ID_GUESSES; i++)
            thread = tids[i] > 0 ? map_get(&by_tid, tids[i]) : NULL;
        if (thread && !runtime_top_frame(runtime, &thread->state))
            thread->state = *state;
    }
    free(states.items);
}

void python_process_settle(PythonProcess *process, SampleBatch *batch)
{
    ARRAY_FOREACH (thread, process->threads) {
        account_close(&(*thread)->account, &process->account, batch);
        free((*thread)->seen.tasks.items);
        (*thread)->seen = (ThreadSighting){0};
    }
    account_settle(&process->account, batch);
    code_cache_clear(&process->codes);
}

#include "collect/task/command_line.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/queue.h>
#include <sys/stat.h>

#include "host/sysroot.h"
#include "host/task.h"
#include "lib/clock.h"
#include "lib/text.h"
#include "lib/thread.h"

#define MAX_WAITING 4096
/* A further thread starts only while the others are stuck. */
#define MAX_THREADS 8
#define STUCK_NS (500 * NS_PER_MS)

struct CommandLineRead {
    atomic_uint references;
    pid_t pid;
    uint64_t start_ticks;
    char name[HOOK_NAME_BYTES + 1];
    ProcessArguments result;
    atomic_bool done;
    STAILQ_ENTRY(CommandLineRead) link;
};

static atomic_bool are_allowed;

static struct {
    pthread_mutex_t lock; /* Guards the rest. */
    STAILQ_HEAD(, CommandLineRead) waiting;
    size_t waiting_count, threads;
    int64_t progress_ns; /* When a thread last started, or took a read. */
} readers = {.lock = PTHREAD_MUTEX_INITIALIZER, .waiting = STAILQ_HEAD_INITIALIZER(readers.waiting)};

void command_lines_allow(bool allowed)
{
    are_allowed = allowed;
}

/* False if the pid has been reused, or the process has become another program. */
static bool is_same_process(int folder, const CommandLineRead *read)
{
    SCOPED(close) int fd = openat(folder, "stat", O_RDONLY | O_CLOEXEC);
    TaskStat status;
    int r = fd < 0 ? -ESRCH : task_stat_read(fd, &status);
    return r == 0 && status.start_ticks == read->start_ticks && text_equal(status.command, read->name);
}

/* The kernel gives the file to root while the process is not dumpable, as after a setuid program's start. */
static uid_t present_owner(int folder)
{
    struct stat status;
    return fstatat(folder, "cmdline", &status, 0) == 0 ? status.st_uid : 0;
}

static ProcessArguments read_line(const CommandLineRead *request)
{
    SCOPED(free) char *path = sysroot_path("/proc/%d", request->pid);
    SCOPED(close) int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    SCOPED(close) int fd = folder < 0 ? -1 : openat(folder, "cmdline", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return (ProcessArguments){0};
    uid_t owner = present_owner(folder);
    char text[MAX_COMMAND_LINE_BYTES + 2];
    ssize_t length = read(fd, text, sizeof(text));
    /* A process that has rewritten its arguments leaves NULs after them. */
    while (length > 0 && text[length - 1] == '\0')
        length--;
    if (length <= 0 || !is_same_process(folder, request))
        return (ProcessArguments){0};
    for (ssize_t i = 0; i < length; i++)
        if (text[i] == '\0')
            text[i] = ' ';
    bool cut = length > MAX_COMMAND_LINE_BYTES;
    return (ProcessArguments){
        .text = xasprintf("%.*s%s", cut ? MAX_COMMAND_LINE_BYTES : (int)length, text, cut ? "..." : ""),
        .owner = present_owner(folder) == owner ? owner : 0};
}

/* NULL tells the thread to end. */
static CommandLineRead *take_next(void)
{
    LOCK_SCOPE(&readers.lock);
    CommandLineRead *read = STAILQ_FIRST(&readers.waiting);
    if (!read) {
        readers.threads--;
        return NULL;
    }
    STAILQ_REMOVE_HEAD(&readers.waiting, link);
    readers.waiting_count--;
    readers.progress_ns = clock_ns(CLOCK_MONOTONIC);
    return read;
}

static void *run_reader(void *unused)
{
    for (CommandLineRead *read = take_next(); read; read = take_next()) {
        if (read->references > 1)
            read->result = read_line(read);
        read->done = true;
        command_line_read_unref(read);
    }
    return unused;
}

static void start_reader_if_needed(void)
{
    ASSERT_LOCKED(&readers.lock);
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    bool stuck = now_ns - readers.progress_ns > STUCK_NS && readers.threads < MAX_THREADS;
    if (readers.waiting_count == 0 || (readers.threads > 0 && !stuck))
        return;
    pthread_t thread;
    int r = thread_start(&thread, "command-lines", run_reader, NULL);
    if (r < 0)
        return;
    pthread_detach(thread);
    readers.threads++;
    readers.progress_ns = now_ns;
}

CommandLineRead *command_line_read_begin(const TaskId *id)
{
    if (!are_allowed)
        return NULL;
    LOCK_SCOPE(&readers.lock);
    CommandLineRead *read = NULL;
    if (readers.waiting_count < MAX_WAITING) {
        read = xcalloc(1, sizeof(*read));
        read->references = 2;
        read->pid = id->pid;
        read->start_ticks = id->start_ticks;
        memcpy(read->name, id->name, sizeof(read->name));
        STAILQ_INSERT_TAIL(&readers.waiting, read, link);
        readers.waiting_count++;
    }
    start_reader_if_needed();
    return read;
}

const ProcessArguments *command_line_read_result(const CommandLineRead *read)
{
    if (read->done)
        return &read->result;
    LOCK_SCOPE(&readers.lock);
    start_reader_if_needed();
    return NULL;
}

void command_line_read_unref(CommandLineRead *read)
{
    if (!read || --read->references > 0)
        return;
    free(read->result.text);
    free(read);
}

#include "lib/log.h"

#include <poll.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "lib/buffer.h"
#include "lib/clock.h"
#include "lib/nearest.h"
#include "lib/text.h"
#include "lib/thread.h"

#define MAX_QUEUED_BYTES (256 << 10)
#define FLUSH_TIMEOUT_NS (200 * NS_PER_MS)
#define STOP_TIMEOUT_NS NS_PER_S

static atomic_int threshold = LOG_INFO;

static struct {
    atomic_bool in_use;
    bool to_journal;
    pthread_t thread;

    pthread_mutex_t lock; /* Guards the rest. It is never held across a write. */
    pthread_cond_t on_line, on_written;
    Buffer lines;
    size_t dropped;
    uint64_t lines_logged, lines_done;
    bool blocked; /* A wait for the write that is under way has timed out. */
    bool stopping;
} queue = {
    .lock = PTHREAD_MUTEX_INITIALIZER, .on_line = PTHREAD_COND_INITIALIZER, .on_written = PTHREAD_COND_INITIALIZER};

void log_set_threshold(int priority)
{
    threshold = priority;
}

bool log_is_enabled(int priority)
{
    return priority <= threshold;
}

int log_parse_level(const char *name, Error *error)
{
    static const char *const names[] = {"error", "warning", "info", "debug", NULL};
    static const int priorities[] = {LOG_ERR, LOG_WARNING, LOG_INFO, LOG_DEBUG};
    for (size_t i = 0; names[i]; i++)
        if (strcasecmp(name, names[i]) == 0)
            return priorities[i];
    return nearest_choose(name, names, "log level", error);
}

/* The variable is inherited by children whose standard error goes elsewhere, so compare the inode. */
static bool stderr_is_journal(void)
{
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat status;
    if (!stream || fstat(STDERR_FILENO, &status) < 0)
        return false;
    SCOPED(free)
    char *ours = xasprintf("%llu:%llu", (unsigned long long)status.st_dev, (unsigned long long)status.st_ino);
    return strcmp(stream, ours) == 0;
}

static char *format_line(int priority, const char *text, bool to_journal)
{
    SCOPED(free) char *printable = text_printable(text);
    if (to_journal)
        return xasprintf("<%d>%s\n", priority, printable);
    return xasprintf("%s: %s%s\n", program_invocation_short_name, priority == LOG_DEBUG ? "debug: " : "", printable);
}

static void enqueue(const char *line)
{
    LOCK_SCOPE(&queue.lock);
    if (queue.dropped > 0 || queue.lines.count + strlen(line) > MAX_QUEUED_BYTES)
        queue.dropped++;
    else
        buffer_add(&queue.lines, line);
    queue.lines_logged++;
    pthread_cond_signal(&queue.on_line);
}

void log_line(int priority, const char *format, ...)
{
    if (!log_is_enabled(priority))
        return;
    int saved_errno = errno;
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);

    bool queued = queue.in_use;
    char *line = format_line(priority, text, queued ? queue.to_journal : stderr_is_journal());
    if (queued)
        enqueue(line);
    else
        fputs(line, stderr);
    free(line);
    errno = saved_errno;
}

/* It avoids stdio, whose lock a blocked write would keep from exit(). */
static void write_out(const char *text, size_t length)
{
    while (length > 0) {
        ssize_t written = TEMP_FAILURE_RETRY(write(STDERR_FILENO, text, length));
        if (written < 0 && errno != EAGAIN)
            return;
        if (written < 0) {
            poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, -1);
            continue;
        }
        text += written;
        length -= written;
    }
}

/* Waits for lines, and takes them all. Returns the new value of `lines_done`, or 0 when the thread should end. */
static uint64_t take_lines(Buffer *ret)
{
    LOCK_SCOPE(&queue.lock);
    while (queue.lines_done == queue.lines_logged) {
        if (queue.stopping)
            return 0;
        pthread_cond_wait(&queue.on_line, &queue.lock);
    }
    *ret = EXCHANGE(queue.lines, (Buffer){0});
    if (queue.dropped > 0) {
        SCOPED(free) char *text = xasprintf("%zu lines were not logged, since the log did not keep up", queue.dropped);
        SCOPED(free) char *line = format_line(LOG_WARNING, text, queue.to_journal);
        buffer_add(ret, line);
        queue.dropped = 0;
    }
    return queue.lines_logged;
}

static void *write_lines(void *unused)
{
    (void)unused;
    for (;;) {
        SCOPED(buffer_done) Buffer lines = {0};
        uint64_t done = take_lines(&lines);
        if (done == 0)
            return NULL;
        write_out(lines.items, lines.count);
        LOCK_SCOPE(&queue.lock);
        queue.lines_done = done;
        queue.blocked = false;
        pthread_cond_broadcast(&queue.on_written);
    }
}

void log_start_thread(void)
{
    assert(!queue.in_use);
    queue.to_journal = stderr_is_journal();
    queue.stopping = false;
    int r = thread_start(&queue.thread, "log", write_lines, NULL);
    queue.in_use = r == 0;
}

/* Returns whether all that was logged before has been written. */
static bool wait_until_written(int64_t timeout_ns)
{
    ASSERT_LOCKED(&queue.lock);
    /* The kernel times the wait, so clock_ns(), which tests replace, will not do. */
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    struct timespec deadline = timespec_from_ns(now.tv_sec * NS_PER_S + now.tv_nsec + timeout_ns);
    uint64_t wanted = queue.lines_logged;
    while (queue.lines_done < wanted)
        if (pthread_cond_clockwait(&queue.on_written, &queue.lock, CLOCK_MONOTONIC, &deadline) != 0)
            break;
    return queue.lines_done >= wanted;
}

void log_flush(void)
{
    LOCK_SCOPE(&queue.lock);
    if (queue.blocked)
        return;
    bool written = wait_until_written(FLUSH_TIMEOUT_NS);
    queue.blocked = !written;
}

void log_stop_thread(void)
{
    if (!queue.in_use)
        return;
    pthread_mutex_lock(&queue.lock);
    bool written = wait_until_written(STOP_TIMEOUT_NS);
    queue.stopping = true;
    pthread_cond_signal(&queue.on_line);
    pthread_mutex_unlock(&queue.lock);
    if (!written) {
        pthread_detach(queue.thread);
        return;
    }
    queue.in_use = false;
    pthread_join(queue.thread, NULL);
}

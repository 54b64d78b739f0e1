#include "client/pyreader/thread_files.h"

#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "lib/file.h"

/* As proc(5) numbers them. */
enum {
    STAT_PARENT = 4,
    STAT_START_TIME = 22,
    STAT_MAPPED_BYTES = 23,
    STAT_STACK_START = 28,
    STAT_EXIT_SIGNAL = 38,
    STAT_CPU = 39,
};

static int open_file(int folder, pid_t tid, const char *name)
{
    char path[64];
    snprintf(path, sizeof(path), "%d/%s", tid, name);
    return openat(folder, path, O_RDONLY | O_CLOEXEC);
}

static bool read_text(int fd, char *text, size_t size)
{
    ssize_t length = fd >= 0 ? pread(fd, text, size - 1, 0) : -1;
    text[MAX(length, 0)] = '\0';
    return length > 0;
}

int thread_open_totals(int threads, pid_t tid)
{
    return open_file(threads, tid, "schedstat");
}

bool thread_totals(int fd, ThreadTotals *ret)
{
    char text[80], *cursor = text;
    if (!read_text(fd, text, sizeof(text)))
        return false;
    ret->run_ns = strtoll(cursor, &cursor, 10);
    ret->queued_ns = strtoll(cursor, &cursor, 10);
    ret->runs = strtoll(cursor, &cursor, 10);
    return true;
}

bool proc_stat(int folder, pid_t tid, ProcStat *ret)
{
    char text[1536];
    SCOPED(close) int fd = open_file(folder, tid, "stat");
    read_text(fd, text, sizeof(text));
    char *name = strchr(text, '('), *cursor = strrchr(text, ')');
    if (!name || !cursor || strlen(cursor) < sizeof(") R "))
        return false;
    snprintf(ret->name, sizeof(ret->name), "%.*s", (int)(cursor - name - 1), name + 1);
    ret->state = cursor[2];
    cursor += 3;
    uint64_t fields[STAT_CPU + 1];
    for (size_t i = STAT_PARENT; i <= STAT_CPU; i++)
        fields[i] = strtoull(cursor, &cursor, 10);
    ret->parent = fields[STAT_PARENT];
    ret->start_time = fields[STAT_START_TIME];
    ret->mapped_bytes = fields[STAT_MAPPED_BYTES];
    ret->stack_start = fields[STAT_STACK_START];
    ret->leader = fields[STAT_EXIT_SIGNAL] != UINT64_MAX;
    ret->cpu = fields[STAT_CPU];
    return true;
}

/* The last number on the line that starts so, or -1. */
static int64_t last_number(const char *text, const char *start)
{
    const char *line = strstr(text, start);
    const char *tab = line ? memrchr(line, '\t', strchrnul(line + 1, '\n') - line) : NULL;
    return tab ? strtoll(tab, NULL, 10) : -1;
}

bool thread_switches(int threads, pid_t tid, ThreadSwitches *ret)
{
    char text[16384];
    SCOPED(close) int fd = open_file(threads, tid, "status");
    if (!read_text(fd, text, sizeof(text)))
        return false;
    int64_t inner_tid = last_number(text, "\nNSpid:");
    *ret = (ThreadSwitches){.inner_tid = inner_tid > 0 ? inner_tid : tid,
                            .sleeps = last_number(text, "\nvoluntary_ctxt_switches:"),
                            .preemptions = last_number(text, "\nnonvoluntary_ctxt_switches:")};
    return true;
}

uint64_t thread_futex(int proc, pid_t pid, pid_t tid)
{
    char name[32], text[256], *cursor = text;
    snprintf(name, sizeof(name), "task/%d/syscall", tid);
    SCOPED(close) int fd = open_file(proc, pid, name);
    read_text(fd, text, sizeof(text));
    /* A timed wait that was stopped and continued goes on under the second number. */
    long call = strtol(text, &cursor, 10);
    return call == SYS_futex || call == SYS_restart_syscall ? strtoull(cursor, NULL, 16) : 0;
}

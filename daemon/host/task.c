#include "host/task.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "host/cgroup.h"
#include "host/sysroot.h"
#include "lib/clock.h"
#include "lib/text.h"

#define FIRST_PID_NAMESPACE_INODE 0xeffffffc

/* As proc(5) numbers them. */
enum {
    FIELD_STATE = 3,
    FIELD_PARENT = 4,
    FIELD_USER_TIME = 14,
    FIELD_SYSTEM_TIME = 15,
    FIELD_THREADS = 20,
    FIELD_START_TIME = 22,
    FIELD_PROCESSOR = 39,
};

int task_stat_open(pid_t pid)
{
    SCOPED(free) char *path = sysroot_path("/proc/%d/stat", pid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

int task_stat_read(int fd, TaskStat *ret)
{
    char text[2048];
    ssize_t length = pread(fd, text, sizeof(text) - 1, 0);
    if (length < 0)
        return -errno;
    text[length] = '\0';

    /* The command is the process's own choice, and may hold spaces and brackets. */
    const char *first = strchr(text, '('), *last = strrchr(text, ')');
    if (!first || !last || last < first || last[1] != ' ')
        return -EBADMSG;
    uint64_t fields[FIELD_PROCESSOR + 1] = {0};
    const char *space = last + 1;
    for (int field = FIELD_STATE; space && field <= FIELD_PROCESSOR; field++, space = strchr(space + 1, ' '))
        fields[field] = strtoull(space + 1, NULL, 10);

    char state = last[2];
    *ret = (TaskStat){
        .exited = (state == 'Z' || state == 'X') && fields[FIELD_THREADS] <= 1,
        .parent = fields[FIELD_PARENT],
        .threads = fields[FIELD_THREADS],
        .cpu = fields[FIELD_PROCESSOR],
        .start_ticks = fields[FIELD_START_TIME],
        .used_ticks = fields[FIELD_USER_TIME] + fields[FIELD_SYSTEM_TIME],
    };
    snprintf(ret->command, sizeof(ret->command), "%.*s", (int)(last - first - 1), first + 1);
    return 0;
}

pid_t task_process_of(pid_t thread)
{
    SCOPED(free) char *status = sysroot_read("/proc/%d/status", thread);
    const char *line = status ? strstr(status, "\nTgid:") : NULL;
    return line ? (pid_t)strtol(line + strlen("\nTgid:"), NULL, 10) : -ESRCH;
}

bool task_has_thread(pid_t pid, pid_t thread)
{
    SCOPED(free) char *stat = sysroot_read("/proc/%d/task/%d/stat", pid, thread);
    if (!stat)
        return errno != ENOENT && errno != ESRCH;
    const char *name_end = strrchr(stat, ')');
    return name_end && !text_after(name_end, ") Z") && !text_after(name_end, ") X");
}

Pids task_list_threads(pid_t pid)
{
    SCOPED(strings_done) Strings names = {0};
    sysroot_list(&names, "/proc/%d/task", pid);
    Pids threads = {0};
    ARRAY_FOREACH (name, names)
        ARRAY_PUSH(threads, (pid_t)strtol(*name, NULL, 10));
    return threads;
}

Pids task_list_processes(void)
{
    Pids pids = {0};
    SCOPED(free) char *path = sysroot_path("/proc");
    DIR *folder = opendir(path);
    if (!folder)
        return pids;
    for (const struct dirent *entry = readdir(folder); entry; entry = readdir(folder))
        if (entry->d_name[0] >= '1' && entry->d_name[0] <= '9')
            ARRAY_PUSH(pids, (pid_t)strtol(entry->d_name, NULL, 10));
    closedir(folder);
    return pids;
}

bool task_in_first_pid_namespace(void)
{
    struct stat status;
    return stat("/proc/self/ns/pid", &status) < 0 || status.st_ino == FIRST_PID_NAMESPACE_INODE;
}

int task_memory_open(pid_t pid)
{
    SCOPED(free) char *path = sysroot_path("/proc/%d/statm", pid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? -ESRCH : -errno;
    return fd;
}

int64_t task_resident_bytes(int fd)
{
    char text[128];
    ssize_t length = pread(fd, text, sizeof(text) - 1, 0);
    if (length < 0)
        return -errno;
    text[length] = '\0';
    const char *second = strchr(text, ' ');
    return second ? strtoll(second, NULL, 10) * sysconf(_SC_PAGESIZE) : -EBADMSG;
}

int64_t task_cpu_time_ns(pid_t pid)
{
    clockid_t clock;
    struct timespec time;
    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) < 0)
        return -ESRCH;
    return time.tv_sec * NS_PER_S + time.tv_nsec;
}

int task_read_io(pid_t pid, TaskIo *ret)
{
    *ret = (TaskIo){0};
    SCOPED(pids_done) Pids threads = task_list_threads(pid);
    ARRAY_FOREACH (thread, threads) {
        SCOPED(free) char *text = sysroot_read("/proc/%d/task/%d/io", pid, *thread);
        TaskIo io;
        if (!text || !cgroup_stat_find(text, "read_bytes: ", &io.read_bytes) ||
            !cgroup_stat_find(text, "write_bytes: ", &io.written_bytes))
            return -ENODATA;
        ret->read_bytes += io.read_bytes;
        ret->written_bytes += io.written_bytes;
    }
    return threads.count > 0 ? 0 : -ESRCH;
}

int task_owner(pid_t pid, uid_t *ret)
{
    SCOPED(free) char *status = sysroot_read("/proc/%d/status", pid);
    const char *line = status ? strstr(status, "\nUid:") : NULL;
    if (!line)
        return -ESRCH;
    *ret = strtoul(line + strlen("\nUid:"), NULL, 10);
    return 0;
}

char *task_executable(pid_t pid, const char *name)
{
    SCOPED(free) char *link = sysroot_path("/proc/%d/exe", pid);
    char path[PATH_MAX];
    ssize_t length = readlink(link, path, sizeof(path));
    if (length <= 0)
        return NULL;
    SCOPED(free) char *present_name = sysroot_read("/proc/%d/comm", pid);
    /* The reading has lost any white space at the name's end. */
    return present_name && *present_name && text_after(name, present_name) ? xstrndup(path, length) : NULL;
}

void pids_done(Pids *pids)
{
    free(pids->items);
    *pids = (Pids){0};
}

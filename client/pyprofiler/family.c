#include "client/pyprofiler/family.h"

#include <sys/stat.h>

#include "lib/clock.h"
#include "lib/file.h"

/* Past this many new pids it is quicker to list those that exist. */
#define MAX_TRIED_PIDS 1024
#define MAX_ANCESTORS 256
#define MAX_ENVIRONMENT_BYTES (256 << 10)

static pid_t read_last_pid(const ProcessFamily *family)
{
    char text[128] = "";
    if (pread(family->last_pid_fd, text, sizeof(text) - 1, 0) <= 0)
        return 0;
    return atoi(strrchr(text, ' ') ?: text);
}

static bool has_mark(const ProcessFamily *family, pid_t pid)
{
    SCOPED(free) char *path = xasprintf("%d/environ", pid);
    SCOPED(close) int fd = family->mark ? openat(family->proc, path, O_RDONLY | O_CLOEXEC) : -1;
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0 || status.st_uid != geteuid())
        return false;
    SCOPED(free) char *text = xreallocarray(NULL, MAX_ENVIRONMENT_BYTES, 1);
    ssize_t size = read(fd, text, MAX_ENVIRONMENT_BYTES);
    return size > 0 && memmem(text, size, family->mark, strlen(family->mark) + 1);
}

/* An orphan passes to an ancestor of the family. One that was only forked still has the stack of its origin. */
static bool is_lost_child(const ProcessFamily *family, pid_t pid, const ProcStat *stat)
{
    bool orphan = false;
    ARRAY_FOREACH (reaper, family->reapers)
        orphan |= *reaper == stat->parent;
    if (!orphan || pid == getpid())
        return false;
    MAP_FOREACH (entry, &family->members) {
        const FamilyMember *member = entry->value;
        if (stat->stack_start && stat->stack_start == member->stat.stack_start && stat->parent != member->stat.parent)
            return true;
    }
    return has_mark(family, pid);
}

static void add(ProcessFamily *family, pid_t pid, const ProcStat *stat, bool newborn)
{
    FamilyMember member = {.pid = pid, .stat = *stat, .newborn = newborn};
    map_put(&family->members, pid, xmemdup(&member, sizeof(member)));
}

/* Returns false if there is no such process. */
static bool consider(ProcessFamily *family, pid_t pid, bool newborn)
{
    ProcStat stat;
    if (map_get(&family->members, pid))
        return true;
    if (!proc_stat(family->proc, pid, &stat))
        return false;
    if (!stat.leader || stat.start_time < family->earliest_start)
        return true;
    if (map_get(&family->members, stat.parent) || (newborn && is_lost_child(family, pid, &stat)))
        add(family, pid, &stat, newborn);
    return true;
}

/* A child may have a lower pid than its parent, so this goes on until it finds no more. */
static void consider_all(ProcessFamily *family, bool newborn)
{
    SCOPED(strings_done) Strings names = {0};
    directory_list("/proc", &names);
    for (size_t before = 0; before != family->members.count;) {
        before = family->members.count;
        ARRAY_FOREACH (name, names)
            if (atoi(*name) > 0)
                consider(family, atoi(*name), newborn);
    }
}

static void add_root(ProcessFamily *family, pid_t pid)
{
    ProcStat stat;
    if (map_get(&family->members, pid) || !proc_stat(family->proc, pid, &stat))
        return;
    add(family, pid, &stat, /* newborn */ false);
    for (size_t i = 0; i < MAX_ANCESTORS && stat.parent > 0; i++) {
        ARRAY_REMOVE(family->reapers, stat.parent);
        ARRAY_PUSH(family->reapers, stat.parent);
        if (!proc_stat(family->proc, stat.parent, &stat))
            break;
    }
}

void family_open(ProcessFamily *family, const FamilyPids *roots, bool earlier_children, const char *mark)
{
    *family = (ProcessFamily){.proc = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC), .mark = mark};
    /* The second is on every kernel, but some containers have a made-up one. */
    family->last_pid_fd = open("/proc/sys/kernel/ns_last_pid", O_RDONLY | O_CLOEXEC);
    if (family->last_pid_fd < 0)
        family->last_pid_fd = open("/proc/loadavg", O_RDONLY | O_CLOEXEC);
    family->last_pid = read_last_pid(family);
    uint64_t now = clock_ns(CLOCK_BOOTTIME) / (NS_PER_S / sysconf(_SC_CLK_TCK));
    ARRAY_PUSH(family->reapers, 1);
    ARRAY_FOREACH (root, *roots)
        add_root(family, *root);
    if (earlier_children)
        consider_all(family, /* newborn */ false);
    family->earliest_start = now;
}

bool family_grow(ProcessFamily *family)
{
    size_t before = family->members.count;
    /* A pid is given out just before its process can be seen, so each gets a second look. */
    ARRAY_FOREACH (pid, family->unseen)
        consider(family, *pid, /* newborn */ true);
    family->unseen.count = 0;

    pid_t first = family->last_pid + 1;
    family->last_pid = read_last_pid(family);
    if (family->last_pid < first - 1 || family->last_pid - first > MAX_TRIED_PIDS) {
        consider_all(family, /* newborn */ true);
        return family->members.count > before;
    }
    for (pid_t pid = first; pid <= family->last_pid; pid++) {
        bool exists = consider(family, pid, /* newborn */ true);
        if (!exists)
            ARRAY_PUSH(family->unseen, pid);
    }
    return family->members.count > before;
}

void family_remove(ProcessFamily *family, pid_t pid)
{
    free(map_remove(&family->members, pid));
}

void family_done(ProcessFamily *family)
{
    MAP_FOREACH (entry, &family->members)
        free(entry->value);
    map_done(&family->members);
    free(family->reapers.items);
    free(family->unseen.items);
    close_scoped(&family->proc);
    close_scoped(&family->last_pid_fd);
}

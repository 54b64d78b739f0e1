#include "profile/perf_map.h"

#include "host/task.h"
#include "host/untrusted.h"
#include "lib/clock.h"
#include "lib/file.h"
#include "profile/proc_folder.h"

#define LOOK_PERIOD_NS (20 * NS_PER_MS)

struct PerfMap {
    pid_t pid;
    int process;        /* Stays with the process even if its number is used again. */
    int64_t started_ns; /* Wall time. */
    bool ended;

    /* As they were when the process was last seen. */
    int folder;      /* Its /tmp. */
    pid_t inner_pid; /* Its number in its own namespace. */
    uid_t first_user, user;

    int fd;
    struct stat status;
    uint64_t version;
    int64_t looked_ns;
    bool changed;       /* Since this version, */
    int64_t changed_ns; /* and first at this monotonic time. */
};

/* The last number on a line of /proc/PID/status. */
static long last_number(const char *status, const char *label, long fallback)
{
    const char *line = strstr(status, label);
    const char *tab = line ? memrchr(line, '\t', strchrnul(line + 1, '\n') - line) : NULL;
    return tab ? strtol(tab, NULL, 10) : fallback;
}

static void follow_process(PerfMap *map)
{
    SCOPED(close) int proc = proc_folder_open(map->pid);
    SCOPED(close) int root = proc_folder_follow(proc, "root");
    SCOPED(free) char *status = NULL;
    TaskStat stat;
    map->ended = root < 0 || file_read(proc, "status", &status) < 0 || task_stat_read(map->process, &stat) < 0;
    if (map->ended)
        return;
    map->inner_pid = last_number(status, "\nNStgid:", map->pid);
    map->user = last_number(status, "\nUid:", -1);
    SCOPED(close) int folder = untrusted_find(root, "/tmp");
    if (folder >= 0)
        folder = EXCHANGE(map->folder, folder);
    int64_t age_ns = clock_ns(CLOCK_BOOTTIME) - (int64_t)stat.start_ticks * (NS_PER_S / sysconf(_SC_CLK_TCK));
    map->started_ns = MIN(map->started_ns, clock_ns(CLOCK_REALTIME) - age_ns);
}

PerfMap *perf_map_new(pid_t pid)
{
    PerfMap map = {
        .pid = pid, .process = task_stat_open(pid), .started_ns = INT64_MAX, .folder = -1, .user = -1, .fd = -1};
    follow_process(&map);
    map.first_user = map.user;
    return xmemdup(&map, sizeof(map));
}

void perf_map_free(PerfMap *map)
{
    if (!map)
        return;
    close_scoped(&map->process);
    close_scoped(&map->folder);
    close_scoped(&map->fd);
    free(map);
}

static int64_t written_ns(const struct stat *status)
{
    return status->st_ctim.tv_sec * NS_PER_S + status->st_ctim.tv_nsec;
}

/* Anyone may write to /tmp, so the file must be the process's user's, or one that root has made public, as a process
 * does that gave up its rights before pmud saw it. An earlier process of the same number may have left one behind. */
static bool is_own(const PerfMap *map, const struct stat *status)
{
    bool trusted = status->st_uid == map->user || status->st_uid == map->first_user ||
                   (status->st_uid == 0 && (status->st_mode & S_IROTH));
    return trusted && written_ns(status) > map->started_ns - NS_PER_S;
}

static void look(PerfMap *map)
{
    if (!map->ended)
        follow_process(map);
    SCOPED(free) char *name = xasprintf("perf-%d.map", map->inner_pid);
    SCOPED(close) int handle = untrusted_find(map->folder, name);
    struct stat status;
    SCOPED(close) int fd = untrusted_is_file(handle, &status) && is_own(map, &status) ? untrusted_open(handle) : -1;
    if (fd >= 0)
        fd = EXCHANGE(map->fd, fd);
    if (map->fd < 0 || fstat(map->fd, &status) < 0)
        return;
    bool same = status.st_ino == map->status.st_ino && status.st_size == map->status.st_size &&
                written_ns(&status) == written_ns(&map->status);
    map->status = status;
    if (same || map->changed)
        return;
    map->changed = true;
    map->changed_ns = map->looked_ns - MAX(clock_ns(CLOCK_REALTIME) - written_ns(&status), 0);
}

static uint64_t find_version(PerfMap *map, int64_t monotonic_ns, int64_t max_age_ns)
{
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (!perf_map_is_final(map) && now_ns - map->looked_ns >= max_age_ns) {
        map->looked_ns = now_ns;
        look(map);
    }
    if (map->changed && (map->version == 0 || monotonic_ns >= map->changed_ns)) {
        map->changed = false;
        map->version++;
    }
    return map->version;
}

uint64_t perf_map_version_now(PerfMap *map)
{
    return find_version(map, INT64_MAX, /* max_age_ns */ 0);
}

uint64_t perf_map_version_at(PerfMap *map, int64_t monotonic_ns)
{
    return find_version(map, monotonic_ns, LOOK_PERIOD_NS);
}

bool perf_map_is_final(const PerfMap *map)
{
    return map->ended && map->looked_ns != 0;
}

int perf_map_open(const PerfMap *map)
{
    return map->fd < 0 ? -1 : fcntl(map->fd, F_DUPFD_CLOEXEC, 0);
}

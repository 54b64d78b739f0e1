#include "collect/cgroup/file_node.h"

#include <ctype.h>
#include <fcntl.h>

#include "host/pressure.h"
#include "lib/clock.h"

/* io.stat has a line of about 100 bytes for each device. */
#define MAX_FILE_SIZE (256 << 10)
/* Each costs the kernel a page. Past this many, a busy cgroup's files are opened for each read. */
#define MAX_KEPT_OPEN 4096

#define NOT_OPENED INT_MIN

/* One node's directory, opened only if a file has to be, and the text of the file that was read last. */
typedef struct {
    FileAccess *access;
    FileNode *node;
    bool keep_open;
    int directory; /* NOT_OPENED, a descriptor or a negative errno. */
    char *text;
} Visit;

static void visit_done(Visit *visit)
{
    close_scoped(&visit->directory);
}
DEFINE_SCOPED_VALUE(Visit, visit_done)

static int open_directory(const FileAccess *access, const FileNode *node)
{
    const CgroupMount *mount = access->mount;
    return node->gone ? -ENOENT : cgroup_open(mount->v2_root, node->path, mount->unified ? node->id : 0);
}

/* A cgroup that is being removed loses this file, then its pressure files, and only then its directory. */
static bool has_gone(int directory)
{
    return directory == -ENOENT || (directory >= 0 && faccessat(directory, "cgroup.procs", F_OK, 0) < 0);
}

bool file_node_has_gone(const FileAccess *access, const FileNode *node)
{
    SCOPED(close) int directory = open_directory(access, node);
    return has_gone(directory);
}

static int open_in(int directory, const char *name)
{
    if (directory < 0)
        return directory;
    int fd = openat(directory, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

/* A descriptor, -EOPNOTSUPP if the cgroup has no such file, or another negative errno. On a v1 tree it is the file of
 * the cgroup of the same path, as systemd and the container runtimes make one. */
static int open_file(Visit *visit, CgroupFile file)
{
    const CgroupFileInfo *info = &cgroup_files[file];
    int v1_root = visit->access->mount->v1_roots[info->controller];
    if (v1_root >= 0 && !info->v1_name)
        return -EOPNOTSUPP;
    if (v1_root >= 0 && !visit->node->gone) {
        SCOPED(close) int v1_directory = cgroup_open(v1_root, visit->node->path, 0);
        int fd = open_in(v1_directory, info->v1_name);
        return fd == -ENOENT ? -EOPNOTSUPP : fd;
    }
    if (visit->directory == NOT_OPENED)
        visit->directory = open_directory(visit->access, visit->node);
    int fd = open_in(visit->directory, info->name);
    if (fd != -ENOENT || visit->directory < 0 || (info->values & PRESSURE_VALUES && has_gone(visit->directory)))
        return fd;
    return -EOPNOTSUPP;
}

static void close_file(FileAccess *access, FileNode *node, CgroupFile file)
{
    if (node->fds[file] < 0)
        return;
    close(STEAL_FD(node->fds[file]));
    access->kept_open--;
}

void file_node_close(FileAccess *access, FileNode *node)
{
    for (CgroupFile file = 0; file < CGROUP_FILE_COUNT; file++)
        close_file(access, node, file);
}

void file_node_init(FileNode *node, const char *path, FileNode *parent)
{
    *node = (FileNode){.path = xstrdup(path), .parent = parent};
    for (CgroupFile file = 0; file < CGROUP_FILE_COUNT; file++)
        node->fds[file] = -1;
}

void file_node_reset(FileAccess *access, FileNode *node)
{
    file_node_close(access, node);
    io_stat_done(&node->io);
    FileNode blank = {.path = node->path, .parent = node->parent};
    memcpy(blank.fds, node->fds, sizeof(blank.fds));
    *node = blank;
}

static int read_text(int fd, char *text)
{
    ssize_t length = pread(fd, text, MAX_FILE_SIZE, 0);
    if (length < 0)
        return -errno;
    if (length == MAX_FILE_SIZE)
        return -EFBIG;
    text[length] = '\0';
    return 0;
}

/* Reads a file into the visit's text. It fails as open_file() does. */
static int fetch(Visit *visit, CgroupFile file)
{
    FileAccess *access = visit->access;
    FileNode *node = visit->node;
    if (node->fds[file] >= 0 && read_text(node->fds[file], visit->text) == 0)
        return 0;
    close_file(access, node, file);

    SCOPED(close) int fd = open_file(visit, file);
    int r = fd < 0 ? fd : read_text(fd, visit->text);
    bool worth_keeping = visit->keep_open && cgroup_files[file].values & COUNT_VALUES;
    if (r == 0 && worth_keeping && fd <= access->max_kept_fd && access->kept_open < MAX_KEPT_OPEN) {
        node->fds[file] = STEAL_FD(fd);
        access->kept_open++;
    }
    return r;
}

static void add_growth(FileNode *node, ValueId value, uint64_t growth)
{
    node->unreported[value] += growth;
    node->moving |= growth > 0;
}

/* A controller's counts start when it is switched on, so a file that has appeared starts from 0 too. Since its column
 * comes only with the next frame, what it shows is then in doubt. */
static bool has_baseline(FileNode *node, ValueSet values)
{
    if ((node->present | node->from_zero) & values)
        return true;
    node->uncertain |= values;
    return node->absent & values & ~PRESSURE_VALUES;
}

static void take_total(FileNode *node, ValueId value, uint64_t total)
{
    uint64_t previous = EXCHANGE(node->totals[value], total);
    if (has_baseline(node, VALUE_BIT(value)) && !(node->stale & VALUE_BIT(value)) && total >= previous)
        add_growth(node, value, total - previous);
    else
        node->uncertain |= VALUE_BIT(value);
}

/* These five give the values that the text has. Those that can fail return 0 or a negative errno. */
static int take_pressure(FileNode *node, const char *text, ValueId some, ValueId full, ValueSet asked, ValueSet *ret)
{
    PressureTotals totals;
    int r = pressure_parse(text, &totals);
    if (r < 0)
        return r;
    ValueSet found = asked & ((totals.has_some ? VALUE_BIT(some) : 0) | (totals.has_full ? VALUE_BIT(full) : 0));
    if (found & VALUE_BIT(some))
        take_total(node, some, totals.some_us);
    if (found & VALUE_BIT(full))
        take_total(node, full, totals.full_us);
    *ret = found;
    return 0;
}

/* cpu.max has both numbers, and v1 a file for each. Where a quota has been lifted, its last values stay. */
static void read_quota_settings(Visit *visit)
{
    Quota *quota = &visit->node->quota;
    if (fetch(visit, CGROUP_FILE_CPU_LIMIT) < 0 || !isdigit((unsigned char)*visit->text))
        return;
    char *rest;
    quota->limit_us = strtoull(visit->text, &rest, 10);
    if (*rest == ' ')
        quota->period_us = strtoull(rest, NULL, 10);
    else if (fetch(visit, CGROUP_FILE_CPU_PERIOD) == 0)
        quota->period_us = strtoull(visit->text, NULL, 10);
}

/* Returns whether the growth is known. */
static bool read_local_throttling(Visit *visit, uint64_t *ret_growth_us)
{
    FileNode *node = visit->node;
    QuotaTotals totals = {0};
    bool had_local = node->has_local;
    node->has_local = fetch(visit, CGROUP_FILE_CPU_STAT_LOCAL) == 0 && quota_totals_parse(visit->text, &totals);
    uint64_t previous_us = EXCHANGE(node->local_us, totals.throttled_us);
    if (!had_local || !node->has_local || node->local_us < previous_us)
        return false;
    *ret_growth_us = node->local_us - previous_us;
    return true;
}

static ValueSet take_cpu_stat(Visit *visit)
{
    const ValueSet own = VALUE_BIT(VALUE_CPU_THROTTLED_OWN);
    FileNode *node = visit->node;
    QuotaTotals totals;
    if (!quota_totals_parse(visit->text, &totals))
        return 0;
    if (!(node->present & own)) {
        uint64_t growth_us;
        read_local_throttling(visit, &growth_us);
        if (node->from_zero & own)
            node->local_us = 0;
    }
    if (!has_baseline(node, own) || node->stale & own || totals.throttled_us < node->quota.totals.throttled_us) {
        node->uncertain |= own;
        node->quota.totals = totals;
    }
    node->moving |= totals.throttled_periods > node->quota.totals.throttled_periods;
    if (totals.throttled_us > node->quota.totals.throttled_us) {
        node->moving = true;
        read_quota_settings(visit);
    }
    quota_update(&node->quota, &totals);
    return own;
}

static ValueSet take_io_stat(Visit *visit)
{
    FileNode *node = visit->node;
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (!has_baseline(node, IO_VALUES)) {
        io_stat_take_baseline(&node->io, visit->text, &visit->access->devices, now_ns);
        return IO_VALUES;
    }
    IoGrowth growth = io_stat_update(&node->io, visit->text, &visit->access->devices, now_ns);
    add_growth(node, VALUE_IO_READ, growth.bytes[IO_READ]);
    add_growth(node, VALUE_IO_WRITE, growth.bytes[IO_WRITE]);
    if (growth.all_lines > 0)
        node->disks_used |= io_stat_disks_used(&node->io, &visit->access->devices,
                                               json_object_get(visit->access->layout->machine, "disks"));
    if (growth.uncertain || node->stale & IO_VALUES)
        node->uncertain |= IO_VALUES;

    /* The root's file has the disks' own statistics, which are no sum of its children's. */
    bool is_sum = node->parent != NULL;
    if (growth.all_lines > 0)
        node->unexplained_io = is_sum ? node->unexplained_io + (int64_t)growth.all_lines : INT64_MAX;
    if (node->parent)
        node->parent->unexplained_io -= (int64_t)growth.all_lines;
    return IO_VALUES;
}

static int take_memory(FileNode *node, const char *text, ValueSet *ret)
{
    if (!isdigit((unsigned char)*text))
        return -EBADMSG;
    node->unreported[VALUE_MEMORY_CURRENT] = strtoull(text, NULL, 10);
    node->sampled |= GAUGE_VALUES;
    *ret = GAUGE_VALUES;
    return 0;
}

static ValueSet take_memory_events(FileNode *node, const char *text)
{
    static const char key[] = "\noom_kill ";
    const char *line = strstr(text, key);
    if (!line)
        return 0;
    take_total(node, VALUE_OOM_KILLS, strtoull(line + strlen(key), NULL, 10));
    return VALUE_BIT(VALUE_OOM_KILLS);
}

static int take_text(Visit *visit, CgroupFile file, ValueSet asked, ValueSet *ret)
{
    switch (file) {
    case CGROUP_FILE_CPU_PRESSURE:
        return take_pressure(visit->node, visit->text, VALUE_PSI_CPU_SOME, VALUE_PSI_CPU_FULL, asked, ret);
    case CGROUP_FILE_MEMORY_PRESSURE:
        return take_pressure(visit->node, visit->text, VALUE_PSI_MEMORY_SOME, VALUE_PSI_MEMORY_FULL, asked, ret);
    case CGROUP_FILE_IO_PRESSURE:
        return take_pressure(visit->node, visit->text, VALUE_PSI_IO_SOME, VALUE_PSI_IO_FULL, asked, ret);
    case CGROUP_FILE_CPU_STAT:
        *ret = take_cpu_stat(visit);
        return 0;
    case CGROUP_FILE_IO_STAT:
        *ret = take_io_stat(visit);
        return 0;
    case CGROUP_FILE_MEMORY_EVENTS:
        *ret = take_memory_events(visit->node, visit->text);
        return 0;
    default:
        return take_memory(visit->node, visit->text, ret);
    }
}

static void read_file(Visit *visit, CgroupFile file, ValueSet asked)
{
    FileNode *node = visit->node;
    bool measures = file != CGROUP_FILE_IO_STAT || visit->access->io_is_measured;
    int r = measures ? fetch(visit, file) : -EOPNOTSUPP;
    ValueSet found = 0;
    if (r == 0)
        r = take_text(visit, file, asked, &found);
    found &= asked;
    node->uncertain |= asked & ~found & node->present & COUNT_VALUES;
    if (r < 0 && r != -EOPNOTSUPP) {
        node->stale |= asked;
        return;
    }
    node->stale &= ~asked;
    node->present = (node->present & ~asked) | found;
    node->absent = (node->absent & ~asked) | (measures ? asked & ~found : 0);
    if (!found && file == CGROUP_FILE_IO_STAT)
        io_stat_done(&node->io);
    if (!found && file == CGROUP_FILE_CPU_STAT)
        node->quota = (Quota){0};
}

/* Without the cpu controller, a cgroup's tasks are scheduled as its parent's are. On v1 they may be anywhere, so
 * there it takes a quota above for the cgroup to be given a value. */
static bool can_be_throttled(const FileAccess *access, const FileNode *node)
{
    bool v1 = access->mount->v1_roots[CONTROLLER_CPU] >= 0;
    for (const FileNode *owner = node; owner; owner = owner->parent)
        if (owner->present & VALUE_BIT(VALUE_CPU_THROTTLED_OWN) &&
            (owner == node || !v1 || owner->quota.totals.periods > 0))
            return true;
    return false;
}

void file_node_read(FileAccess *access, FileNode *node, ValueSet values, bool keep_open)
{
    char text[MAX_FILE_SIZE];
    SCOPED(visit_done) Visit visit = {access, node, keep_open, NOT_OPENED, text};
    for (CgroupFile file = 0; file < CGROUP_FILE_COUNT; file++)
        if (values & cgroup_files[file].values)
            read_file(&visit, file, values & cgroup_files[file].values);
    if (values & THROTTLING_VALUES) {
        node->present &= ~VALUE_BIT(VALUE_CPU_THROTTLED);
        node->present |= can_be_throttled(access, node) ? VALUE_BIT(VALUE_CPU_THROTTLED) : 0;
    }
}

void file_node_book_throttling(FileAccess *access, FileNode *node, uint64_t interval_us, unsigned cpus)
{
    const ValueSet full = VALUE_BIT(VALUE_PSI_CPU_FULL);
    QuotasAbove above = node->parent ? node->parent->quotas : (QuotasAbove){0};
    /* Pressure is a mean over the CPUs that the cgroup was active on. */
    ThrottlingSigns signs = {.own_us = quota_take(&node->quota, interval_us),
                             .stalled_us = node->unreported[VALUE_PSI_CPU_FULL],
                             .waited_us = node->unreported[VALUE_PSI_CPU_FULL] * MAX(cpus, 1)};
    node->quotas = above;
    quotas_above_add(&node->quotas, &node->quota, signs.own_us);
    if (!node->id)
        return;

    bool wait_is_known = node->present & full && !(node->uncertain & full);
    if (node->has_local) {
        char text[MAX_FILE_SIZE];
        SCOPED(visit_done) Visit visit = {access, node, /* keep_open */ false, NOT_OPENED, text};
        signs.waited_us = 0;
        wait_is_known = node->quotas.sum_us == 0 || read_local_throttling(&visit, &signs.waited_us);
    }
    bool ancestor_in_doubt = node->parent && node->parent->stale & VALUE_BIT(VALUE_CPU_THROTTLED_OWN);
    if ((above.sum_us > 0 && !wait_is_known) || ancestor_in_doubt ||
        node->uncertain & VALUE_BIT(VALUE_CPU_THROTTLED_OWN))
        node->uncertain |= VALUE_BIT(VALUE_CPU_THROTTLED);
    add_growth(node, VALUE_CPU_THROTTLED_OWN, signs.own_us);
    add_growth(node, VALUE_CPU_THROTTLED, throttling_combine(&signs, &above, interval_us, &node->spare_wait_us));
}

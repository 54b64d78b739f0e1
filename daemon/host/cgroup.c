#include "host/cgroup.h"

#include <sys/stat.h>

#include "host/cgroup_namespace.h"
#include "host/shortage.h"
#include "host/sysroot.h"
#include "lib/clock.h"
#include "lib/file.h"
#include "lib/log.h"
#include "lib/text.h"

#define USUAL_MOUNT_POINT "/sys/fs/cgroup"

typedef struct {
    char *point;
    bool whole;    /* It shows the tree from its root, where a bind mount shows only a part. */
    int levels_up; /* From pmud's cgroup namespace to that root. */
} MountChoice;

/* mountinfo writes white space and backslashes as \ooo. */
static char *unescape(const char *text)
{
    char *plain = xstrdup(text), *end = plain;
    while (*text) {
        if (text[0] == '\\' && strspn(text + 1, "01234567") >= 3) {
            *end++ = (char)((text[1] - '0') << 6 | (text[2] - '0') << 3 | (text[3] - '0'));
            text += 4;
        } else {
            *end++ = *text++;
        }
    }
    *end = '\0';
    return plain;
}

static void offer_mount(MountChoice *choice, const char *root, const char *point)
{
    if (choice->whole)
        return;
    free(EXCHANGE(choice->point, unescape(point)));
    int levels_up = cgroup_namespace_levels_up(root);
    choice->whole = levels_up >= 0;
    choice->levels_up = MAX(levels_up, 0);
}

static int open_mount_point(const char *point)
{
    SCOPED(free) char *path = sysroot_path("%s", point);
    return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* ID PARENT DEVICE ROOT POINT OPTIONS [TAG...] - TYPE SOURCE SUPER_OPTIONS */
static void consider_mount(const char *line, MountChoice *v1, MountChoice *v2, int *v1_roots)
{
    static const char *const v1_names[CONTROLLER_COUNT] = {NULL, "cpu", "memory", "blkio"};
    if (!strstr(line, " - cgroup"))
        return;
    SCOPED(strings_done) Strings fields = {0}, options = {0};
    strings_split(&fields, line, " ");
    if (fields.count < 9)
        return;
    strings_split(&options, fields.items[fields.count - 1], ",");
    if (strstr(line, " - cgroup2 "))
        offer_mount(v2, fields.items[3], fields.items[4]);
    else if (strings_contain(&options, "perf_event"))
        offer_mount(v1, fields.items[3], fields.items[4]);

    SCOPED(free) char *point = unescape(fields.items[4]);
    for (Controller controller = CONTROLLER_CPU; controller < CONTROLLER_COUNT; controller++)
        if (v1_roots[controller] < 0 && cgroup_namespace_levels_up(fields.items[3]) >= 0 &&
            strings_contain(&options, v1_names[controller]))
            v1_roots[controller] = open_mount_point(point);
}

int cgroup_mount_open(CgroupMount *ret, Error *error)
{
    const char *table_path = sysroot_is_host() ? "/proc/1/mountinfo" : "/proc/self/mountinfo";
    SCOPED(free) char *table = sysroot_read("%s", table_path);
    if (!table)
        return error_set(error, ERROR_UNMEASURABLE, "cannot find the cgroup tree: %s: %m", table_path);
    SCOPED(cgroup_mount_done) CgroupMount mount = CGROUP_MOUNT_NONE;
    MountChoice v1 = {0}, v2 = {0};
    for (char *rest = table, *line; (line = strsep(&rest, "\n"));)
        consider_mount(line, &v1, &v2, mount.v1_roots);
    SCOPED(free) char *v1_point = v1.point, *v2_point = v2.point;
    if (!v1_point && !v2_point)
        return error_set(error, ERROR_UNMEASURABLE,
                         "no cgroup tree is mounted; mount cgroup2, or the v1 perf_event controller");

    const char *point = v1_point ? v1_point : v2_point;
    mount.root = open_mount_point(point);
    if (mount.root < 0)
        return error_set(error, ERROR_UNMEASURABLE, "cannot open the cgroup tree at %s: %m", point);
    mount.point = xstrdup(point);
    mount.unified = !v1_point;
    mount.v2_root = v2_point ? open_mount_point(v2_point) : -1;
    mount.namespace_path = cgroup_namespace_find(mount.root, v1_point ? v1.levels_up : v2.levels_up, mount.unified);
    if (!mount.namespace_path)
        log_debug("pmud's cgroup namespace is not below %s, which is taken for its root", point);
    *ret = EXCHANGE(mount, CGROUP_MOUNT_NONE);
    return 0;
}

void cgroup_mount_done(CgroupMount *mount)
{
    free(mount->point);
    free(mount->namespace_path);
    close_scoped(&mount->root);
    close_scoped(&mount->v2_root);
    for (int controller = 0; controller < CONTROLLER_COUNT; controller++)
        close_scoped(&mount->v1_roots[controller]);
    *mount = CGROUP_MOUNT_NONE;
}

static const char *below(const char *path, const char *directory)
{
    const char *rest = text_after(path, directory);
    return rest && (*rest == '/' || !*rest) ? rest : NULL;
}

char *cgroup_path_normalize(const CgroupMount *mount, const char *typed)
{
    const char *inside = below(typed, mount->point);
    if (!inside)
        inside = below(typed, USUAL_MOUNT_POINT);
    SCOPED(free) char *copy = xstrdup(inside ? inside : typed);
    char *path = xstrdup("/");
    for (char *rest = copy, *name; (name = strsep(&rest, "/"));)
        if (*name && !text_equal(name, "."))
            free(EXCHANGE(path, cgroup_path_join(path, name)));
    return path;
}

char *cgroup_path_of_task(const CgroupMount *mount, const char *text)
{
    SCOPED(free) char *path = cgroup_namespace_parse(text, mount->unified);
    return path ? cgroup_namespace_resolve(mount->namespace_path ?: "/", path) : NULL;
}

char *cgroup_path_join(const char *parent, const char *name)
{
    return xasprintf("%s/%s", text_equal(parent, "/") ? "" : parent, name);
}

int cgroup_open(int root, const char *path, uint64_t id)
{
    SCOPED(free) char *copy = xstrdup(text_equal(path, "/") ? "." : path);
    SCOPED(close) int directory = -1;
    for (char *rest = copy, *name; (name = strsep(&rest, "/"));) {
        if (!*name)
            continue;
        if (text_equal(name, ".."))
            return -EXDEV;
        int child = openat(directory < 0 ? root : directory, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (child < 0)
            return shortage_note(-errno);
        close_scoped(&directory);
        directory = child;
    }
    if (directory < 0 || (id != 0 && cgroup_id_at(directory, ".") != id))
        return -ENOENT;
    return STEAL_FD(directory);
}

uint64_t cgroup_id_at(int directory, const char *name)
{
    struct stat status;
    return fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(status.st_mode) ? status.st_ino : 0;
}

int cgroup_list_children(int directory, Strings *names)
{
    char entries[8192] __attribute__((aligned(8)));
    if (lseek(directory, 0, SEEK_SET) < 0)
        return -errno;
    for (ssize_t size; (size = getdents64(directory, entries, sizeof(entries))) != 0;) {
        if (size < 0)
            return -errno;
        for (ssize_t offset = 0; offset < size;) {
            const struct dirent64 *entry = (const struct dirent64 *)(entries + offset);
            if (entry->d_type == DT_DIR && !text_equal(entry->d_name, ".") && !text_equal(entry->d_name, ".."))
                strings_add(names, entry->d_name);
            offset += entry->d_reclen;
        }
    }
    return 0;
}

bool cgroup_stat_find(const char *text, const char *key, uint64_t *ret)
{
    *ret = 0;
    for (const char *place = text; (place = strstr(place, key)); place++) {
        if (place > text && place[-1] != '\n')
            continue;
        *ret = strtoull(place + strlen(key), NULL, 10);
        return true;
    }
    return false;
}

int64_t cgroup_cpu_time_ns(int directory)
{
    SCOPED(free) char *text = NULL;
    uint64_t used_us;
    if (file_read(directory, "cpu.stat", &text) < 0 || !cgroup_stat_find(text, "usage_usec ", &used_us))
        return -1;
    return (int64_t)used_us * NS_PER_US;
}

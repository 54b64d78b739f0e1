/* Where the cgroup trees are mounted, and the only way into them. A path here is from the root, with a leading slash.
 */
#pragma once

#include <stdint.h>

#include "lib/error.h"
#include "lib/strings.h"

/* Those whose files pmud reads. */
typedef enum {
    CONTROLLER_NONE,
    CONTROLLER_CPU,
    CONTROLLER_MEMORY,
    CONTROLLER_IO,
    CONTROLLER_COUNT,
} Controller;

typedef struct {
    char *point;                    /* Where the tree that perf events follow is mounted. */
    char *namespace_path;           /* The root of pmud's cgroup namespace in that tree, or NULL. */
    bool unified;                   /* That tree is cgroup v2, not the v1 perf_event controller's. */
    int root;                       /* Its top directory. */
    int v2_root;                    /* The top of the v2 tree, which holds pressure and the other files, or -1. */
    int v1_roots[CONTROLLER_COUNT]; /* The top of the v1 tree that has a controller, or -1. */
} CgroupMount;

#define CGROUP_MOUNT_NONE ((CgroupMount){.root = -1, .v2_root = -1, .v1_roots = {-1, -1, -1, -1}})

/* ERROR_UNMEASURABLE if neither tree is mounted. */
int cgroup_mount_open(CgroupMount *ret, Error *error);
void cgroup_mount_done(CgroupMount *mount);
DEFINE_SCOPED_VALUE(CgroupMount, cgroup_mount_done)

/* The path that a person means by a path from the root or a full one. It may name nothing. */
char *cgroup_path_normalize(const CgroupMount *mount, const char *typed);
/* The path that the text of a /proc/PID/cgroup gives. NULL if the text is NULL, or names none in the mounted tree. */
char *cgroup_path_of_task(const CgroupMount *mount, const char *text);
char *cgroup_path_join(const char *parent, const char *name);

/* A descriptor of the cgroup's directory, or a negative errno. It follows neither `..` nor symbolic links.
 * Unless `id` is 0, another cgroup at that path is -ENOENT. */
int cgroup_open(int root, const char *path, uint64_t id);
/* The id of a directory's child, or with "." its own. 0 if there is no such cgroup. */
uint64_t cgroup_id_at(int directory, const char *name);
/* Adds the names of a directory's children. Returns 0 or a negative errno. */
int cgroup_list_children(int directory, Strings *names);

/* Reads the number after `key` at the start of a line, as in cpu.stat ("usage_usec "). False, and 0, if it is nowhere.
 */
bool cgroup_stat_find(const char *text, const char *key, uint64_t *ret);
/* The CPU time that a v2 cgroup has used since it was made, or -1. */
int64_t cgroup_cpu_time_ns(int directory);

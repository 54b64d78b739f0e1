/* The kernel writes cgroups' paths from the root of the reader's cgroup namespace. In a container that has the host's
 * tree mounted, they climb out of it: /../../other. This turns them into paths in the mounted tree. */
#pragma once

#include <stdbool.h>

/* How many levels a path such as "/../.." leads up: 0 for "/", and -1 if it also leads down. */
int cgroup_namespace_levels_up(const char *path);

/* The path in the text of a /proc/PID/cgroup: that of the v2 tree, or else of the perf_event controller's. Or NULL. */
char *cgroup_namespace_parse(const char *text, bool unified);

/* The path of pmud's namespace, which lies `depth` levels below the directory `top`. NULL if it is not there. */
char *cgroup_namespace_find(int top, int depth, bool unified);

/* `path` as seen from the top of the tree in which the namespace is at `namespace_path`. NULL if it lies outside. */
char *cgroup_namespace_resolve(const char *namespace_path, const char *path);

/* Readable names for cgroups: systemd units, and containers and pods from what their runtimes leave on disk. */
#pragma once

#include "model/cgroup_pattern.h"

typedef struct {
    char *label;       /* nginx.service, a container's name, NAMESPACE/POD/CONTAINER. NULL if it has none. */
    Strings aliases;   /* Whatever else --cgroup accepts for it. */
    bool from_runtime; /* They depend on a runtime's files. */
    bool pending;      /* It looks like a container whose runtime has not yet written its name: ask again later. */
} CgroupNames;

/* `path` is from the cgroup root, with a leading slash. The cgroup need not exist any more. This reads no file. */
CgroupNames cgroup_names_from_path(const char *path);
/* The same with what the runtimes' files add. It blocks for as long as their file system does. */
CgroupNames cgroup_names_read(const char *path);
CgroupNames cgroup_names_copy(const CgroupNames *names);
void cgroup_names_done(CgroupNames *names);
DEFINE_SCOPED_VALUE(CgroupNames, cgroup_names_done)

/* Asks the files of whichever runtime made a cgroup. These functions block for as long as those files' file system
 * does. The cgroup need not exist any more. */
#pragma once

#include "host/container_names.h"
#include "model/cgroup_names.h"

typedef struct {
    RuntimeNames names;
    bool pending; /* There are none yet: ask again later. */
    /* Of a container: its id, its runtime's own name for it, and where a rename will show. */
    char *id;
    ContainerName container;
} RuntimeAnswer;

/* Of this cgroup alone, not of those above it. If `earlier_label` is given and is not the container's label any more,
 * it becomes a former name. */
RuntimeAnswer runtime_names_read(const char *path, const char *earlier_label);
void runtime_answer_done(RuntimeAnswer *answer);
DEFINE_SCOPED_VALUE(RuntimeAnswer, runtime_answer_done)

/* All names of a cgroup, with what the files say of it and of those above it. */
CgroupNames cgroup_names_read(const char *path);

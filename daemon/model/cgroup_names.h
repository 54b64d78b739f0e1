/* Readable names for cgroups, from their paths and from what runtimes call the containers on those paths. */
#pragma once

#include <sys/types.h>

#include "model/cgroup_part.h"

typedef struct {
    char *label;       /* nginx.service, a container's name, NAMESPACE/POD/CONTAINER. NULL if it has none. */
    Strings aliases;   /* Whatever else --cgroup accepts for it, */
    Strings former;    /* and what it was called before it, or its container, was renamed. */
    bool from_runtime; /* A runtime's files may say more of this very cgroup. */
    bool pending;      /* They should, and do not yet: ask again later. */
} CgroupNames;

CgroupNames cgroup_names_copy(const CgroupNames *names);
/* Makes the former names aliases, as a target has them. */
void cgroup_names_merge_former(CgroupNames *names);
bool cgroup_names_equal(const CgroupNames *a, const CgroupNames *b);
void cgroup_names_done(CgroupNames *names);
DEFINE_SCOPED_VALUE(CgroupNames, cgroup_names_done)

/* What a runtime's files call one container, pod or machine. All are printable. */
typedef struct {
    Strings names;  /* Its label first; empty if the files do not have it. Its units are named under each of these, */
    Strings former; /* and of these. */
    Strings shared; /* Names that mean other cgroups too, such as its pod's. */
} RuntimeNames;

RuntimeNames runtime_names_copy(const RuntimeNames *names);
void runtime_names_done(RuntimeNames *names);
DEFINE_SCOPED_VALUE(RuntimeNames, runtime_names_done)

typedef struct {
    const char *path; /* Of the cgroup that is being named. */
    size_t levels_up; /* From there to the part that is asked about. */
    const CgroupPart *part, *parent;
    uid_t user; /* Whose own systemd manages it, or 0. */
} RuntimeQuestion;

typedef RuntimeNames RuntimeResolver(void *context, const RuntimeQuestion *question);

/* `path` is from the cgroup root, with a leading slash. Without a resolver, the names are from the path alone. */
CgroupNames cgroup_names_compose(const char *path, RuntimeResolver *resolve, void *context);

static inline CgroupNames cgroup_names_from_path(const char *path)
{
    return cgroup_names_compose(path, NULL, NULL);
}

/* Adds the other names of a Nomad task, whichever driver runs it. */
void runtime_names_add_nomad(RuntimeNames *names, const char *task, const char *allocation);
/* Whether a name that somebody chose could be taken for a unit, a pod or a path. */
bool name_passes_for_another(const char *name);

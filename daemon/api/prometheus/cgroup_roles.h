/* What a cgroup's place in the tree adds to its labels. */
#pragma once

#include "lib/map.h"
#include "model/target.h"

typedef struct {
    /* It is one of the things that people rank and sum: a container, a unit or a leaf. No workload holds another. */
    bool is_workload;
    bool is_pod; /* Of Kubernetes. */
    bool is_container;
    bool in_container; /* An ancestor is a container. */
} CgroupRole;

/* All zero is empty. */
typedef struct {
    Map by_path;
    uint64_t updates;
} CgroupRoles;

/* Call it when a roster has a cgroup that the last one lacked. */
void cgroup_roles_update(CgroupRoles *roles, const Roster *roster);
/* All false for a target that was not a cgroup of the last update's roster. */
CgroupRole cgroup_role_of(const CgroupRoles *roles, const Target *target);
void cgroup_roles_done(CgroupRoles *roles);

static inline bool cgroup_is_of_kubernetes(const Target *target)
{
    return target->kind == TARGET_CGROUP && strstr(target->name, "kubepods");
}

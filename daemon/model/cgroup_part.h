/* What one part of a cgroup's path says about who made that cgroup: the layouts of systemd and of the runtimes. */
#pragma once

#include "lib/scoped.h"
#include "model/cgroup_pattern.h"

#define SHORT_ALLOCATION_LENGTH 8 /* As Nomad prints its ids. */

typedef enum {
    PART_PLAIN,
    PART_SLICE,
    PART_UNIT,      /* One that has processes, and may hand the tree below it to another manager. */
    PART_CONTAINER, /* Of Docker, Podman, containerd or CRI-O. */
    PART_KUBERNETES_POD,
    PART_PODMAN_POD,
    PART_CONTAINERD_TASK, /* Perhaps: `ctr run` makes NAMESPACE/NAME, and only containerd's files can tell. */
    PART_LXC,
    PART_LXC_MONITOR,
    PART_MACHINE, /* Of systemd-nspawn, or whatever else systemd-machined has a scope for. */
    PART_LIBVIRT,
    PART_NOMAD_TASK,
    PART_SLURM_JOB,
    PART_SLURM_STEP,
} CgroupPartKind;

typedef struct {
    CgroupPartKind kind;
    const char *text;   /* Borrowed. */
    char *name;         /* What the path alone calls it. It need not be printable. */
    char *id;           /* Of a container, a pod, a libvirt domain or a Nomad allocation; Slurm's SLUID. Else NULL. */
    const char *driver; /* Of a libvirt domain. */
} CgroupPart;

/* `parent` is NULL for a child of the root, whose `depth` is 1. */
CgroupPart cgroup_part_parse(const char *text, const CgroupPart *parent, size_t depth);
void cgroup_part_done(CgroupPart *part);
DEFINE_SCOPED_VALUE(CgroupPart, cgroup_part_done)

bool unit_name_is_slice(const char *name);
/* Slices included. */
bool unit_name_is_valid(const char *name);
/* Undoes systemd's \xNN. */
char *unit_name_unescape(const char *name);
/* Whether the systemd that has this slice could have made this child. If not, another one runs in the slice. */
bool slice_may_hold(const char *slice, const char *child);
/* Whether it is the unit in which a runtime itself runs, and makes the cgroups of its containers or jobs. */
bool unit_is_runtime(const char *name);

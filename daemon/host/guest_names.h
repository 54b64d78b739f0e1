/* Where LXC, libvirt and Slurm have a better name than the one in a cgroup's path. Each function gives no names if it
 * finds none. */
#pragma once

#include "model/cgroup_names.h"

/* Incus and LXD put the project before the name, and LXC adds -1, -2 and so on while an earlier cgroup is in the way.
 */
RuntimeNames lxc_names_find(const CgroupPart *part);
/* The path has a domain's name shortened, and without the characters that a host name cannot hold. */
RuntimeNames libvirt_names_find(const CgroupPart *part);
/* For a job whose cgroup, at this path, is named by its SLUID. */
RuntimeNames slurm_names_find(const char *path);

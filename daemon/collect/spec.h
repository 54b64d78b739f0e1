/* Which parts of the machine a session measures, and how. */
#pragma once

#include <sys/types.h>

#include "lib/cpuset.h"
#include "lib/strings.h"

typedef enum {
    BACKEND_AUTO,
    BACKEND_PERF,
    BACKEND_BPF,
} Backend;

typedef struct {
    uid_t owner; /* Unless it is root, only this user's processes are counted. */

    bool system;     /* Every CPU that is not isolated, the uncore, and the machine's own values and devices. */
    CpuSet cpus;     /* These CPUs, isolated or not. */
    Strings cgroups; /* Paths, globs, units and containers, as typed. */
    bool all_cgroups;
    unsigned top_cgroups;
    bool processes; /* Those in the cgroups. With no cgroups, those of the owner. */
    ARRAY(pid_t) pids;
    bool command; /* It counts only while a command runs, and counts that command if it has no other target. */

    bool files; /* The values that come unasked, not only pressure; --no-psi clears it. */
    Backend backend;
    bool budgeted;      /* Slow reads of counters at context switches must keep within a budget. */
    bool allow_missing; /* A standing session waits for a cgroup that does not exist yet, where others are refused. */
} CollectSpec;

static inline bool spec_has_cpus(const CollectSpec *spec)
{
    return spec->system || cpuset_count(&spec->cpus) > 0;
}

static inline bool spec_has_cgroups(const CollectSpec *spec)
{
    return spec->cgroups.count > 0 || spec->all_cgroups || spec->top_cgroups > 0;
}

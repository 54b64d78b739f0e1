/* Where the workloads of a timeline ran, how busy those CPUs were, and which disks they used. */
#pragma once

#include "client/blame/timeline.h"
#include "lib/cpuset.h"

typedef struct {
    Timeline *timeline;
    size_t words;             /* Enough for the machine's CPUs. */
    int caches[CPUSET_SIZE];  /* Tells the last-level cache of each CPU from others. */
    Strings disks;            /* At most 64. */
    float *busy[CPUSET_SIZE]; /* Shares of each step; NULL where the session lacks them. */
} Placement;

/* Also fills in the workloads' CPUs and disks. It has only the steps near victims. */
int placement_load(Timeline *timeline, Placement **ret, Error *error);
void placement_free(Placement *placement);
DEFINE_SCOPED(Placement, placement_free)

/* The CPUs on which it mostly ran in the span or, if it never got one, before. */
CpuSet placement_usual_cpus(const Placement *placement, const Workload *workload, StepSpan span);
/* All CPUs that share a last-level cache with these. */
CpuSet placement_whole_caches(const Placement *placement, const CpuSet *cpus);
/* The disks that it used in the span, as in Workload.disks. */
uint64_t placement_disks(const Workload *workload, StepSpan span);
/* The share of the CPUs that it used in one step that are among these. 1 if that is not known. */
float placement_share(const Placement *placement, const Workload *workload, size_t step, const CpuSet *cpus);
/* How much of these CPUs' busy time in one step the cgroups without children leave unexplained, in CPUs. A CPU of which
 * that is not known counts as busy. */
float placement_unexplained(const Placement *placement, size_t step, const CpuSet *cpus);
/* The greatest share of the span in which others can have kept it from these CPUs. NaN if that is not known. */
double placement_max_crowding(const Placement *placement, const Workload *workload, StepSpan span, const CpuSet *cpus);

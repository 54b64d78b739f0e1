/* Where the workloads of a timeline ran, and how busy those CPUs were. */
#pragma once

#include "client/blame/timeline.h"
#include "lib/cpuset.h"

typedef struct {
    Timeline *timeline;
    size_t words;             /* Enough for the machine's CPUs. */
    int sockets[CPUSET_SIZE]; /* By CPU. */
    float *busy[CPUSET_SIZE]; /* Shares of each step; NULL where the session lacks them. */
} Placement;

/* Also fills in Workload.cpus. */
int placement_load(Timeline *timeline, Placement **ret, Error *error);
void placement_free(Placement *placement);
DEFINE_SCOPED(Placement, placement_free)

/* The CPUs on which it mostly ran in the span or, if it never got one, before. */
CpuSet placement_usual_cpus(const Placement *placement, const Workload *workload, StepSpan span);
/* All CPUs of the sockets that these are on. */
CpuSet placement_whole_sockets(const Placement *placement, const CpuSet *cpus);
/* The share of the CPUs that it used in one step that are among these. 1 if that is not known. */
float placement_share(const Placement *placement, const Workload *workload, size_t step, const CpuSet *cpus);
/* How much of these CPUs' busy time in one step the cgroups without children leave unexplained, in CPUs. NaN if that is
 * not known. */
float placement_unexplained(const Placement *placement, size_t step, const CpuSet *cpus);
/* The greatest share of the span in which others can have kept it from these CPUs. NaN if that is not known. */
double placement_max_crowding(const Placement *placement, const Workload *workload, StepSpan span, const CpuSet *cpus);

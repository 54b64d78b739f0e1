/* For the perf backend, which counts each cgroup with its descendants, and the root with the idle task: takes idle time
 * out of the root's clocks, and works out each cgroup's own CPU time by subtraction. */
#pragma once

#include "collect/cgroup/counted.h"
#include "collect/source.h"

typedef struct OwnTime OwnTime;

OwnTime *own_time_new(const SourceContext *context, CountedSet *set);
void own_time_free(OwnTime *own_time);

/* Call these as the backend starts and stops counting a cgroup. */
void own_time_add(OwnTime *own_time, const CountedCgroup *cgroup);
void own_time_remove(OwnTime *own_time, const CountedCgroup *cgroup);

/* Call it once the interval's tallies are complete. `cpus` are those that were counted. */
void own_time_derive(OwnTime *own_time, const CpuSet *cpus);

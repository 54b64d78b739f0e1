/* The busiest leaves of the tree, by recent CPU time, for --top-cgroups. */
#pragma once

#include "watch/tree.h"

typedef struct Busiest Busiest;

/* With `polling` it takes CPU time from every leaf's cpu.stat, and otherwise from busiest_add_run(). */
Busiest *busiest_new(const CgroupMount *mount, const CgroupList *existing, unsigned count, bool polling);
void busiest_free(Busiest *busiest);

/* Call it for each new cgroup. */
void busiest_add_cgroup(Busiest *busiest, Cgroup *cgroup);
void busiest_add_run(Busiest *busiest, Cgroup *cgroup, int64_t run_ns);

/* These two return true when it is time to choose. Call the first at each tick, and the second between ticks. */
bool busiest_tick(Busiest *busiest, int64_t now_ns);
bool busiest_poll(Busiest *busiest, int64_t deadline_ns);

/* Adds a reference to `changed` for each cgroup that joins or leaves the chosen. The first choice, made before anything
 * was measured, goes by CPU time since each cgroup was made. A cgroup that was gone by `gone_by_ns` is left out. */
void busiest_choose(Busiest *busiest, int64_t gone_by_ns, CgroupList *changed);
bool busiest_has(const Busiest *busiest, const Cgroup *cgroup);

/* Which CPUs there are and where each one sits. */
#pragma once

#include "lib/array.h"
#include "lib/cpuset.h"
#include "model/target.h"

typedef struct {
    CpuSet possible, present, online;
    CpuSet isolated;        /* isolcpus and nohz_full. */
    ARRAY(CpuPlace) places; /* Of the online CPUs, in order. */
    int sockets, dies, nodes, cores;
    bool smt;
} Topology;

int topology_read(Topology *ret, Error *error);
void topology_done(Topology *topology);

/* The lowest CPU that shares this one's last-level cache, or -1 if sysfs does not say. */
int topology_read_last_cache(int cpu);

/* These two read the present state, for following hotplug. */
int topology_read_online(CpuSet *ret);
CpuPlace topology_read_place(int cpu);
/* The same with a descriptor that stays open. Opening the file at each tick would be an eighth of the BPF backend's
 * work. */
int topology_open_online(void);
int topology_reread_online(int fd, CpuSet *ret);

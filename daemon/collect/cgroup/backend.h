/* A way to count cgroups. */
#pragma once

#include "collect/cgroup/busiest.h"
#include "collect/cgroup/counted.h"
#include "collect/source.h"
#include "collect/task/activity.h"
#include "watch/watcher.h"

typedef struct CgroupBackend CgroupBackend;

/* The first member of each backend's own struct. A backend counts either every cgroup from its birth, and has fetch(),
 * or only those that it is given, and has the three functions after that. */
struct CgroupBackend {
    /* Gives each counted cgroup that ran since the last call its usage. False if some counts were lost, and there is no
     * telling whose. */
    bool (*read)(CgroupBackend *backend);
    void (*maintain)(CgroupBackend *backend, int64_t deadline_ns);
    void (*free)(CgroupBackend *backend);

    /* Ends the interval, and tells `busiest`, unless that is NULL, who ran. Cgroups can still be added before read().
     */
    void (*fetch)(CgroupBackend *backend, Busiest *busiest);

    /* -ENOENT if the cgroup is gone. After any other failure its counts are unknown, and the backend tries again. */
    int (*add)(CgroupBackend *backend, CountedCgroup *cgroup, Error *error);
    /* Takes a last reading of a cgroup that has gone, and removes it. */
    void (*finish)(CgroupBackend *backend, CountedCgroup *cgroup);
    /* It does nothing for a cgroup that the backend does not have. */
    void (*remove)(CgroupBackend *backend, CountedCgroup *cgroup);

    Subscription *subscription; /* It owns this. */
    TaskActivities *activities; /* If this is set, and it has fetch(), read() adds what each process did. */
    WaitRows *waits;            /* The same for who waited behind whom. The caller empties it. */
};

/* The online CPUs, less the isolated ones that nobody asked for. */
static inline CpuSet cgroup_counted_cpus(const SourceContext *context)
{
    CpuSet excluded = context->host->topology.isolated, cpus = context->online;
    cpuset_subtract(&excluded, &context->spec->cpus);
    cpuset_subtract(&cpus, &excluded);
    return cpus;
}

/* Above the number of every possible CPU. */
static inline unsigned cgroup_cpu_limit(const SourceContext *context)
{
    unsigned limit = 0;
    CPUSET_FOREACH (cpu, &context->host->topology.possible)
        limit = cpu + 1;
    return limit;
}

/* How many descriptors one set of counters on each of the counted CPUs takes. */
size_t cgroup_counter_descriptors(const SourceContext *context);

/* Both subscribe to the watcher, which fills `existing`. A failure of the second says why BPF cannot count the session.
 */
int perf_backend_new(SourceContext *context, CountedSet *set, CgroupList *existing, CgroupBackend **ret, Error *error);
int bpf_backend_new(SourceContext *context, CountedSet *set, CgroupList *existing, CgroupBackend **ret, Error *error);

#include "collect/cgroup/counted.h"

CountedCgroup *counted_set_add(CountedSet *set, Cgroup *node)
{
    assert(!map_get(&set->by_id, node->id));
    CountedCgroup *cgroup = xcalloc(1, sizeof(*cgroup));
    *cgroup = (CountedCgroup){.node = cgroup_ref(node), .id = node->id, .path = node->path};
    if (node->born_ns != 0 && node->born_ns >= set->interval_began_ns)
        cgroup->born_in = set->interval;
    map_put(&set->by_id, node->id, cgroup);
    return cgroup;
}

void counted_set_remove(CountedSet *set, CountedCgroup *cgroup)
{
    assert(!cgroup->counters && !cgroup->files);
    if (cgroup->usage)
        ARRAY_REMOVE(set->ran, cgroup);
    map_remove(&set->by_id, cgroup->id);
    cgroup_unref(cgroup->node);
    free(cgroup->usage);
    free(cgroup);
}

void counted_set_done(CountedSet *set)
{
    assert(set->by_id.count == 0);
    map_done(&set->by_id);
    free(set->ran.items);
}

CountedCgroup *counted_set_nearest(const CountedSet *set, const Cgroup *node)
{
    for (; node; node = node->parent) {
        CountedCgroup *cgroup = map_get(&set->by_id, node->id);
        if (cgroup)
            return cgroup;
    }
    return NULL;
}

CgroupUsage *counted_set_usage(CountedSet *set, CountedCgroup *cgroup)
{
    if (!cgroup->usage) {
        cgroup->usage =
            xcalloc(1, sizeof(CgroupUsage) + set->event_count * sizeof(Tally) + set->cpu_words * sizeof(uint64_t));
        cgroup->usage->cpus = (uint64_t *)(cgroup->usage->tallies + set->event_count);
        ARRAY_PUSH(set->ran, cgroup);
    }
    return cgroup->usage;
}

void counted_set_next_interval(CountedSet *set, int64_t now_ns)
{
    set->interval++;
    set->interval_began_ns = now_ns;
    ARRAY_FOREACH (cgroup, set->ran)
        free(STEAL((*cgroup)->usage));
    set->ran.count = 0;
}

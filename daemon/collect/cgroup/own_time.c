/* The parts of each subtraction are read at slightly different times, and idle time moves in steps of 10 ms. So a
 * difference can come out negative. It is then 0, and the shortfall is taken from the next intervals, which keeps the
 * totals right. */
#include "collect/cgroup/own_time.h"

#include "host/cpu_times.h"
#include "lib/clock.h"

/* A cgroup that is counted, or has a child that is. */
typedef struct {
    unsigned users;
    unsigned counted_children;
    int64_t shortfall_ns;
    Tally children; /* Their CPU time in this interval. */
} OwnTimeEntry;

struct OwnTime {
    const SourceContext *context;
    CountedSet *set;
    Map entries; /* By id. */
    KeptFile stat;
    CpuTimes times, last_times;
    int64_t idle_shortfall_ns;
};

OwnTime *own_time_new(const SourceContext *context, CountedSet *set)
{
    OwnTime *own_time = xcalloc(1, sizeof(*own_time));
    own_time->context = context;
    own_time->set = set;
    return own_time;
}

void own_time_free(OwnTime *own_time)
{
    assert(own_time->entries.count == 0);
    map_done(&own_time->entries);
    kept_file_done(&own_time->stat);
    free(own_time->times.items);
    free(own_time->last_times.items);
    free(own_time);
}

static OwnTimeEntry *use_entry(OwnTime *own_time, uint64_t id)
{
    OwnTimeEntry *entry = map_get(&own_time->entries, id);
    if (!entry) {
        entry = xcalloc(1, sizeof(*entry));
        map_put(&own_time->entries, id, entry);
    }
    entry->users++;
    return entry;
}

static void release_entry(OwnTime *own_time, uint64_t id)
{
    OwnTimeEntry *entry = map_get(&own_time->entries, id);
    entry->users--;
    if (entry->users == 0)
        free(map_remove(&own_time->entries, id));
}

void own_time_add(OwnTime *own_time, const CountedCgroup *cgroup)
{
    use_entry(own_time, cgroup->id);
    if (cgroup->node->parent)
        use_entry(own_time, cgroup->node->parent->id)->counted_children++;
}

void own_time_remove(OwnTime *own_time, const CountedCgroup *cgroup)
{
    release_entry(own_time, cgroup->id);
    if (!cgroup->node->parent)
        return;
    OwnTimeEntry *parent = map_get(&own_time->entries, cgroup->node->parent->id);
    parent->counted_children--;
    release_entry(own_time, cgroup->node->parent->id);
}

static uint64_t subtract(uint64_t whole_ns, uint64_t part_ns, int64_t *shortfall_ns)
{
    int64_t rest_ns = (int64_t)(whole_ns - part_ns) - *shortfall_ns;
    *shortfall_ns = MAX(-rest_ns, 0);
    return MAX(rest_ns, 0);
}

/* An event of a cgroup is enabled for just as long as the cgroup runs, so any event that every CPU has will do. */
static Tally cpu_time_of(const OwnTime *own_time, const CountedCgroup *cgroup)
{
    Tally time = {0};
    for (size_t event = 0; event < own_time->set->event_count; event++) {
        const Tally *tally = &cgroup->usage->tallies[event];
        if (plan_event_is_clock(own_time->context->plan, event))
            return *tally;
        time.value = MAX(time.value, tally->enabled_ns);
        time.missing |= tally->missing;
    }
    time.measured = time.value > 0;
    return time;
}

static void take_cpu_times(OwnTime *own_time)
{
    own_time->last_times = EXCHANGE(own_time->times, own_time->last_times);
    const CpuTimes *of_this_tick = own_time->context->cpu_times;
    if (!of_this_tick) {
        cpu_times_read(&own_time->stat, &own_time->times);
        return;
    }
    own_time->times.count = 0;
    ARRAY_FOREACH (time, *of_this_tick)
        ARRAY_PUSH(own_time->times, *time);
}

/* Returns the root's CPU time. */
static Tally remove_idle_time(OwnTime *own_time, CountedCgroup *root, const CpuSet *cpus)
{
    take_cpu_times(own_time);
    Tally time = cpu_time_of(own_time, root);
    uint64_t idle_ns = 0;
    bool known = true;
    CPUSET_FOREACH (cpu, cpus) {
        known = known && (size_t)cpu < MIN(own_time->times.count, own_time->last_times.count) &&
                own_time->times.items[cpu].known && own_time->last_times.items[cpu].known;
        if (known)
            idle_ns += (own_time->times.items[cpu].idle_us - own_time->last_times.items[cpu].idle_us) * NS_PER_US;
    }
    /* If some CPU's count is missing, its idle time cannot be taken from the rest. */
    if (known && !time.missing)
        time.count = time.value = subtract(time.value, idle_ns, &own_time->idle_shortfall_ns);
    else
        time = (Tally){.missing = true};
    for (size_t event = 0; event < own_time->set->event_count; event++)
        if (plan_event_is_clock(own_time->context->plan, event))
            root->usage->tallies[event] = time;
    return time;
}

void own_time_derive(OwnTime *own_time, const CpuSet *cpus)
{
    const CountedSet *set = own_time->set;
    ARRAY_FOREACH (item, set->ran) {
        CountedCgroup *cgroup = *item;
        bool has_idle = cgroup_is_machine_root(cgroup->node);
        Tally time = has_idle ? remove_idle_time(own_time, cgroup, cpus) : cpu_time_of(own_time, cgroup);
        cgroup->usage->own = time;
        const CountedCgroup *parent = cgroup->node->parent ? map_get(&set->by_id, cgroup->node->parent->id) : NULL;
        OwnTimeEntry *entry = parent && parent->usage ? map_get(&own_time->entries, parent->id) : NULL;
        if (entry) {
            entry->children.value += time.value;
            entry->children.missing |= time.missing;
        }
    }
    ARRAY_FOREACH (item, set->ran) {
        Tally *own = &(*item)->usage->own;
        OwnTimeEntry *entry = map_get(&own_time->entries, (*item)->id);
        Tally children = entry ? EXCHANGE(entry->children, (Tally){0}) : (Tally){0};
        /* What a child did that was not counted would pass for the parent's own. */
        if (children.missing || (entry ? entry->counted_children : 0) < (*item)->node->child_count)
            *own = (Tally){.missing = true};
        else if (entry)
            own->value = subtract(own->value, children.value, &entry->shortfall_ns);
        own->count = own->value;
    }
}

#include "collect/cgroup/busiest.h"

#include "lib/clock.h"

/* A little under a second, so that jitter does not put a choice off by a whole tick. */
#define CHOICE_PERIOD_NS (950 * NS_PER_MS)

typedef struct {
    Cgroup *cgroup; /* It holds a reference. */
    int64_t load_ns;
    int64_t cpu_time_ns; /* At the last poll. */
    bool chosen;
} CgroupLoad;

typedef ARRAY(CgroupLoad *) CgroupLoads;

struct Busiest {
    const CgroupMount *mount;
    unsigned count;
    bool polling;
    Map loads; /* By id. When polling, every cgroup has one; otherwise only the chosen and those that ran lately. */
    ARRAY(uint64_t) unpolled;
    uint64_t ticks;
    int64_t due_ns;
    bool guessing; /* The loads are lifetime totals. */
};

static bool is_leaf(const Cgroup *cgroup)
{
    return cgroup->parent && cgroup->child_count == 0;
}

static CgroupLoad *load_of(Busiest *busiest, Cgroup *cgroup)
{
    CgroupLoad *load = map_get(&busiest->loads, cgroup->id);
    if (!load) {
        load = xcalloc(1, sizeof(*load));
        load->cgroup = cgroup_ref(cgroup);
        map_put(&busiest->loads, cgroup->id, load);
    }
    return load;
}

static void load_free(CgroupLoad *load)
{
    cgroup_unref(load->cgroup);
    free(load);
}

static void poll_cgroup(const Busiest *busiest, CgroupLoad *load)
{
    SCOPED(close) int directory = cgroup_open(busiest->mount->v2_root, load->cgroup->path, 0);
    int64_t total_ns = directory < 0 ? -1 : cgroup_cpu_time_ns(directory);
    if (total_ns < 0)
        return;
    load->load_ns += MAX(total_ns - load->cpu_time_ns, 0);
    load->cpu_time_ns = total_ns;
}

Busiest *busiest_new(const CgroupMount *mount, const CgroupList *existing, unsigned count, bool polling)
{
    Busiest *busiest = xcalloc(1, sizeof(*busiest));
    *busiest = (Busiest){.mount = mount, .count = count, .polling = polling, .guessing = true};
    ARRAY_FOREACH (cgroup, *existing) {
        busiest_add_cgroup(busiest, *cgroup);
        if (is_leaf(*cgroup))
            poll_cgroup(busiest, load_of(busiest, *cgroup));
    }
    return busiest;
}

void busiest_free(Busiest *busiest)
{
    if (!busiest)
        return;
    MAP_FOREACH (entry, &busiest->loads)
        load_free(entry->value);
    map_done(&busiest->loads);
    free(busiest->unpolled.items);
    free(busiest);
}

void busiest_add_cgroup(Busiest *busiest, Cgroup *cgroup)
{
    if (busiest->polling)
        load_of(busiest, cgroup);
}

void busiest_add_run(Busiest *busiest, Cgroup *cgroup, int64_t run_ns)
{
    if (run_ns > 0 && is_leaf(cgroup))
        load_of(busiest, cgroup)->load_ns += run_ns;
}

/* The first tick only aligns the sources, and its interval is too short to go by. */
static bool take_turn(Busiest *busiest, int64_t now_ns)
{
    if (busiest->ticks < 2 || now_ns < busiest->due_ns)
        return false;
    busiest->due_ns = now_ns + CHOICE_PERIOD_NS;
    return true;
}

bool busiest_tick(Busiest *busiest, int64_t now_ns)
{
    busiest->ticks++;
    return !busiest->polling && take_turn(busiest, now_ns);
}

bool busiest_poll(Busiest *busiest, int64_t deadline_ns)
{
    if (!busiest->polling)
        return false;
    if (busiest->unpolled.count == 0) {
        if (!take_turn(busiest, clock_ns(CLOCK_MONOTONIC)))
            return false;
        MAP_FOREACH (entry, &busiest->loads)
            ARRAY_PUSH(busiest->unpolled, entry->key);
    }
    while (busiest->unpolled.count > 0 && clock_ns(CLOCK_MONOTONIC) < deadline_ns) {
        CgroupLoad *load = map_get(&busiest->loads, busiest->unpolled.items[--busiest->unpolled.count]);
        if (load && !load->cgroup->gone_ns && is_leaf(load->cgroup))
            poll_cgroup(busiest, load);
    }
    return busiest->unpolled.count == 0;
}

/* One that is chosen already has a quarter's lead, so that two of equal load do not take turns. */
static int64_t score(const CgroupLoad *load)
{
    return load->load_ns + (load->chosen ? load->load_ns / 4 + 1 : 0);
}

static int compare_busiest_first(const void *left, const void *right)
{
    int64_t a = score(*(CgroupLoad *const *)left), b = score(*(CgroupLoad *const *)right);
    return (a < b) - (a > b);
}

void busiest_choose(Busiest *busiest, int64_t gone_by_ns, CgroupList *changed)
{
    CgroupLoads ranked = {0};
    MAP_FOREACH (entry, &busiest->loads)
        ARRAY_PUSH(ranked, entry->value);
    if (ranked.count > 0)
        qsort(ranked.items, ranked.count, sizeof(CgroupLoad *), compare_busiest_first);

    unsigned chosen_count = 0;
    ARRAY_FOREACH (item, ranked) {
        CgroupLoad *load = *item;
        int64_t gone_ns = load->cgroup->gone_ns;
        bool gone = gone_ns != 0 && gone_ns <= gone_by_ns;
        bool chosen = !gone && is_leaf(load->cgroup) && score(load) > 0 && chosen_count < busiest->count;
        chosen_count += chosen;
        if (load->chosen != chosen)
            ARRAY_PUSH(*changed, cgroup_ref(load->cgroup));
        load->chosen = chosen;
        load->load_ns = busiest->guessing ? 0 : load->load_ns / 4;
        if (gone || (!busiest->polling && score(load) == 0))
            load_free(map_remove(&busiest->loads, load->cgroup->id));
    }
    busiest->guessing = false;
    free(ranked.items);
}

bool busiest_has(const Busiest *busiest, const Cgroup *cgroup)
{
    const CgroupLoad *load = busiest ? map_get(&busiest->loads, cgroup->id) : NULL;
    return load && load->chosen;
}

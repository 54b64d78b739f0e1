#include "client/blame/placement.h"

#include <math.h>

#include "client/display/column_facts.h"
#include "client/select.h"
#include "lib/text.h"
#include "proto/interface.h"

/* A CPU is not one of a workload's usual ones if it ran there in this many times fewer steps than on another. */
#define RARE_CPU_RATIO 4
#define MAX_DISKS 64

static void read_topology(Placement *placement)
{
    const json_t *layouts = placement->timeline->layouts;
    for (int cpu = 0; cpu < CPUSET_SIZE; cpu++)
        placement->caches[cpu] = -1;
    placement->words = 1;
    for (size_t i = 0; i < json_array_size(layouts); i++) {
        const json_t *places = json_object_get(json_object_get(json_array_get(layouts, i), "machine"), "cpus");
        for (size_t j = 0; j < json_array_size(places); j++) {
            size_t cpu = json_get_integer(json_array_get(places, j), "cpu");
            if (cpu >= CPUSET_SIZE)
                continue;
            /* Where a recording does not say, a socket is taken to have one. */
            const json_t *place = json_array_get(places, j), *cache = json_object_get(place, "llc");
            placement->caches[cpu] =
                (int)(json_is_integer(cache) ? json_integer_value(cache)
                                             : CPUSET_SIZE + json_get_integer(place, "socket") % CPUSET_SIZE);
            placement->words = MAX(placement->words, cpu / 64 + 1);
        }
    }
}

static void add_cpus(const Placement *placement, Workload *workload, size_t step, const CpuSet *cpus)
{
    if (!workload->cpus)
        workload->cpus = xcalloc(placement->timeline->steps.count * placement->words, sizeof(uint64_t));
    for (size_t word = 0; word < placement->words; word++)
        workload->cpus[step * placement->words + word] |= cpus->words[word];
}

static float *cpu_shares_of(const Placement *placement, Workload *sum, size_t step)
{
    if (!sum->cgroups_on_cpus)
        sum->cgroups_on_cpus = xcalloc(placement->timeline->steps.count, sizeof(float *));
    if (!sum->cgroups_on_cpus[step])
        sum->cgroups_on_cpus[step] = xcalloc(placement->words * 64, sizeof(float));
    return sum->cgroups_on_cpus[step];
}

/* With just the union of their CPUs, one small job on a victim's CPU would bring a large part of the sum there. */
static void add_cpus_to_sum(const Placement *placement, Workload *sum, size_t step, const CpuSet *cpus)
{
    float *shares = cpu_shares_of(placement, sum, step);
    int count = cpuset_count(cpus);
    CPUSET_FOREACH (cpu, cpus)
        if ((size_t)cpu < placement->words * 64)
            shares[cpu] += 1.0F / (float)count;
}

static void add_disks(const Timeline *timeline, Workload *workload, size_t step, uint64_t disks)
{
    if (!workload->disks)
        workload->disks = xcalloc(timeline->steps.count, sizeof(uint64_t));
    workload->disks[step] |= disks;
}

/* The last bit stands for all further disks. */
static uint64_t disk_bit(Strings *disks, const char *name)
{
    if (disks->count == MAX_DISKS - 1)
        strings_add(disks, OTHER_TARGET);
    if (disks->count < MAX_DISKS && !strings_contain(disks, name))
        strings_add(disks, name);
    size_t index = 0;
    while (index < disks->count - 1 && !text_equal(disks->items[index], name))
        index++;
    return UINT64_C(1) << index;
}

static void take_disks(Placement *placement, size_t step, json_t *lists)
{
    const char *path;
    json_t *list;
    json_object_foreach (lists, path, list) {
        Workload *workload = timeline_find_workload(placement->timeline, path);
        for (size_t i = 0; workload && i < json_array_size(list); i++)
            add_disks(placement->timeline, workload, step,
                      disk_bit(&placement->disks, json_string_value(json_array_get(list, i)) ?: OTHER_TARGET));
    }
}

static float share_of_cpu(const Placement *placement, const Workload *workload, size_t step, size_t cpu)
{
    if (workload->cgroups_on_cpus)
        return workload->cgroups_on_cpus[step] ? workload->cgroups_on_cpus[step][cpu] : 0;
    return workload->cpus ? (float)(workload->cpus[step * placement->words + cpu / 64] >> cpu % 64 & 1) : 0;
}

static void place_in_group(const Placement *placement, const Workload *member, Workload *group)
{
    const Timeline *timeline = placement->timeline;
    const float *use = member->series[SIGNAL_CPU_TIME] ?: member->series[SIGNAL_CYCLES];
    for (size_t step = 0; step < timeline->steps.count; step++) {
        float amount = use ? use[step] : 0;
        if (member->disks)
            add_disks(timeline, group, step, member->disks[step]);
        float all = 0;
        for (size_t cpu = 0; amount > 0 && cpu < placement->words * 64; cpu++)
            all += share_of_cpu(placement, member, step, cpu);
        float *shares = all > 0 ? cpu_shares_of(placement, group, step) : NULL;
        for (size_t cpu = 0; shares && cpu < placement->words * 64; cpu++)
            shares[cpu] += amount * share_of_cpu(placement, member, step, cpu) / all;
    }
}

static int take_step(void *context, json_t *reply, Error *error)
{
    Placement *placement = context;
    const Timeline *timeline = placement->timeline;
    size_t step = timeline_step_at(timeline, json_get_integer(reply, "time_ns"));
    if (step == timeline->steps.count)
        return 0;
    take_disks(placement, step, json_object_get(reply, "disks"));
    const char *path;
    json_t *list;
    json_object_foreach (json_object_get(reply, "cpus"), path, list) {
        Workload *workload = timeline_find_workload(timeline, path);
        if (!workload)
            continue;
        CpuSet cpus;
        int r = cpuset_parse(json_string_value(list), &cpus, NULL);
        if (r < 0)
            return interface_malformed(error, "a cgroup has no list of CPUs");
        if (workload->folded > 0)
            add_cpus_to_sum(placement, workload, step, &cpus);
        else
            add_cpus(placement, workload, step, &cpus);
    }
    return 0;
}

static int take_busy(void *context, const RecordBatch *batch, Error *error)
{
    (void)error;
    Placement *placement = context;
    if (batch->column_count == 0)
        return 0;
    for (const Record *record = batch->records; record < batch->records + batch->record_count; record++) {
        size_t step = timeline_step_at(placement->timeline, record->time_ns), cpu = strtoul(record->target, NULL, 10);
        if (step == placement->timeline->steps.count || cpu >= CPUSET_SIZE || !value_has_number(record->values))
            continue;
        if (!placement->busy[cpu])
            placement->busy[cpu] = timeline_new_series(placement->timeline);
        placement->busy[cpu][step] = (float)record->values->real / 100;
    }
    return 0;
}

static int load_busy(Placement *placement, Error *error)
{
    const Timeline *timeline = placement->timeline;
    const char *metric = column_with(TRAIT_UTILIZATION);
    if (!layouts_have(timeline->layouts, "metrics", metric))
        return 0;
    SCOPED(json_decref) json_t *select = json_pack("{s[s]}", "metrics", metric);
    select_set_scope(select, SCOPE_CPU);
    return timeline_query_near_victims(timeline, select, take_busy, placement, error);
}

int placement_load(Timeline *timeline, Placement **ret, Error *error)
{
    SCOPED(placement_free) Placement *placement = xcalloc(1, sizeof(*placement));
    placement->timeline = timeline;
    read_topology(placement);
    SCOPED(json_decref) json_t *ranges = timeline_select_near_victims(timeline);
    int r = 0;
    for (size_t i = 0; r == 0 && i < json_array_size(ranges); i++) {
        json_t *parameters = json_pack("{ss sO}", "session", timeline->session, "select", json_array_get(ranges, i));
        r = client_stream(timeline->request->client, "CpusUsed", parameters, take_step, placement, error);
    }
    ARRAY_FOREACH (workload, timeline->workloads)
        for (const Workload *above = *workload; above; above = above->parent)
            if (above->group)
                place_in_group(placement, *workload, above->group);
    if (r == 0 && timeline->request->signals & CPU_SYMPTOMS)
        r = load_busy(placement, error);
    if (r == 0)
        *ret = STEAL(placement);
    return r;
}

void placement_free(Placement *placement)
{
    if (!placement)
        return;
    for (int cpu = 0; cpu < CPUSET_SIZE; cpu++)
        free(placement->busy[cpu]);
    strings_done(&placement->disks);
    free(placement);
}

static CpuSet most_used_cpus(const Placement *placement, const Workload *workload, StepSpan span)
{
    unsigned visits[CPUSET_SIZE] = {0}, most = 0;
    for (size_t i = span.first * placement->words; workload->cpus && i < span.end * placement->words; i++)
        for (uint64_t bits = workload->cpus[i]; bits; bits &= bits - 1) {
            unsigned count = ++visits[i % placement->words * 64 + __builtin_ctzll(bits)];
            most = MAX(most, count);
        }
    CpuSet usual = {0};
    for (size_t cpu = 0; cpu < placement->words * 64; cpu++)
        if (visits[cpu] * RARE_CPU_RATIO > most)
            cpuset_add(&usual, (int)cpu);
    return usual;
}

CpuSet placement_usual_cpus(const Placement *placement, const Workload *workload, StepSpan span)
{
    CpuSet usual = most_used_cpus(placement, workload, span);
    if (cpuset_count(&usual) > 0)
        return usual;
    return most_used_cpus(placement, workload, (StepSpan){0, placement->timeline->steps.count});
}

CpuSet placement_whole_caches(const Placement *placement, const CpuSet *cpus)
{
    CpuSet whole = {0};
    CPUSET_FOREACH (cpu, cpus) {
        if (cpuset_has(&whole, cpu))
            continue;
        for (size_t other = 0; other < placement->words * 64; other++)
            if (placement->caches[other] == placement->caches[cpu])
                cpuset_add(&whole, (int)other);
    }
    return whole;
}

uint64_t placement_disks(const Workload *workload, StepSpan span)
{
    uint64_t disks = 0;
    for (size_t i = span.first; workload->disks && i < span.end; i++)
        disks |= workload->disks[i];
    return disks;
}

static float share_of_sum(const Placement *placement, const float *cgroups_on_cpus, const CpuSet *cpus)
{
    float all = 0, shared = 0;
    for (size_t cpu = 0; cpu < placement->words * 64; cpu++) {
        all += cgroups_on_cpus[cpu];
        shared += cpuset_has(cpus, (int)cpu) ? cgroups_on_cpus[cpu] : 0;
    }
    return all > 0 ? shared / all : 1;
}

float placement_share(const Placement *placement, const Workload *workload, size_t step, const CpuSet *cpus)
{
    if (workload->cgroups_on_cpus && workload->cgroups_on_cpus[step])
        return share_of_sum(placement, workload->cgroups_on_cpus[step], cpus);
    if (workload->folded > 0 && workload->parent)
        workload = workload->parent;
    int used = 0, shared = 0;
    for (size_t word = 0; workload->cpus && word < placement->words; word++) {
        uint64_t bits = workload->cpus[step * placement->words + word];
        used += __builtin_popcountll(bits);
        shared += __builtin_popcountll(bits & cpus->words[word]);
    }
    return used > 0 ? (float)shared / (float)used : 1;
}

float placement_unexplained(const Placement *placement, size_t step, const CpuSet *cpus)
{
    float rest = 0;
    CPUSET_FOREACH (cpu, cpus)
        rest += placement->busy[cpu] ? fminf(placement->busy[cpu][step], 1) : 1;
    ARRAY_FOREACH (workload, placement->timeline->workloads) {
        const float *use = (*workload)->series[SIGNAL_CPU_TIME];
        if (use && use[step] > 0 && !(*workload)->has_children)
            rest -= use[step] * placement_share(placement, *workload, step, cpus);
    }
    return rest < 0 ? 0 : rest;
}

double placement_max_crowding(const Placement *placement, const Workload *workload, StepSpan span, const CpuSet *cpus)
{
    const Steps *steps = &placement->timeline->steps;
    const float *own = workload->series[SIGNAL_CPU_TIME];
    double total = 0, busiest = NAN;
    CPUSET_FOREACH (cpu, cpus) {
        double busy = placement->busy[cpu] ? series_mean(steps, placement->busy[cpu], span) : NAN;
        if (isnan(busy))
            return NAN;
        total += busy;
        busiest = fmax(busiest, busy);
    }
    return isnan(busiest) ? NAN : fmin(busiest, total - (own ? series_mean(steps, own, span) : 0));
}

#include "client/blame/placement.h"

#include <math.h>

#include "client/display/column_facts.h"
#include "client/select.h"
#include "proto/interface.h"

/* A CPU is not one of a workload's usual ones if it ran there in this many times fewer steps than on another. */
#define RARE_CPU_RATIO 4

static void read_topology(Placement *placement)
{
    const json_t *layouts = placement->timeline->layouts;
    for (int cpu = 0; cpu < CPUSET_SIZE; cpu++)
        placement->sockets[cpu] = -1;
    placement->words = 1;
    for (size_t i = 0; i < json_array_size(layouts); i++) {
        const json_t *places = json_object_get(json_object_get(json_array_get(layouts, i), "machine"), "cpus");
        for (size_t j = 0; j < json_array_size(places); j++) {
            size_t cpu = json_get_integer(json_array_get(places, j), "cpu");
            if (cpu >= CPUSET_SIZE)
                continue;
            placement->sockets[cpu] = (int)json_get_integer(json_array_get(places, j), "socket");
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

/* With just the union of their CPUs, one small job on a victim's CPU would bring a large part of the sum there. */
static void add_cpus_to_sum(const Placement *placement, Workload *sum, size_t step, const CpuSet *cpus)
{
    if (!sum->cgroups_on_cpus)
        sum->cgroups_on_cpus = xcalloc(placement->timeline->steps.count, sizeof(float *));
    if (!sum->cgroups_on_cpus[step])
        sum->cgroups_on_cpus[step] = xcalloc(placement->words * 64, sizeof(float));
    int count = cpuset_count(cpus);
    CPUSET_FOREACH (cpu, cpus)
        if ((size_t)cpu < placement->words * 64)
            sum->cgroups_on_cpus[step][cpu] += 1.0F / (float)count;
}

static int take_step(void *context, json_t *reply, Error *error)
{
    const Placement *placement = context;
    const Timeline *timeline = placement->timeline;
    size_t step = timeline_step_at(timeline, json_get_integer(reply, "time_ns"));
    const char *path;
    json_t *list;
    json_object_foreach (json_object_get(reply, "cpus"), path, list) {
        Workload *workload = timeline_find_workload(timeline, path);
        if (!workload || step == timeline->steps.count)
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
    if (!layouts_have_metric(timeline->layouts, metric))
        return 0;
    SCOPED(json_decref) json_t *select = json_pack("{s[s]}", "metrics", metric);
    select_set_scope(select, SCOPE_CPU);
    json_object_update(select, timeline->range);
    int r =
        rows_query_noting(timeline->client, timeline->session, select, timeline->notes, take_busy, placement, error);
    return r == ERROR_USAGE ? 0 : r; /* The session counts no CPUs. */
}

int placement_load(Timeline *timeline, Placement **ret, Error *error)
{
    SCOPED(placement_free) Placement *placement = xcalloc(1, sizeof(*placement));
    placement->timeline = timeline;
    read_topology(placement);
    json_t *parameters = json_pack("{ss sO}", "session", timeline->session, "select", timeline->range);
    int r = client_stream(timeline->client, "CpusUsed", parameters, take_step, placement, error);
    if (r == 0)
        r = load_busy(placement, error);
    if (r == 0)
        *ret = STEAL(placement);
    return r;
}

void placement_free(Placement *placement)
{
    for (int cpu = 0; placement && cpu < CPUSET_SIZE; cpu++)
        free(placement->busy[cpu]);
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

CpuSet placement_whole_sockets(const Placement *placement, const CpuSet *cpus)
{
    CpuSet whole = {0};
    CPUSET_FOREACH (cpu, cpus) {
        if (cpuset_has(&whole, cpu))
            continue;
        for (size_t other = 0; other < placement->words * 64; other++)
            if (placement->sockets[other] == placement->sockets[cpu])
                cpuset_add(&whole, (int)other);
    }
    return whole;
}

static float share_of_sum(const Placement *placement, const float *cgroups_on_cpus, const CpuSet *cpus)
{
    float all = 0, shared = 0;
    for (size_t cpu = 0; cgroups_on_cpus && cpu < placement->words * 64; cpu++) {
        all += cgroups_on_cpus[cpu];
        shared += cpuset_has(cpus, (int)cpu) ? cgroups_on_cpus[cpu] : 0;
    }
    return all > 0 ? shared / all : 1;
}

float placement_share(const Placement *placement, const Workload *workload, size_t step, const CpuSet *cpus)
{
    if (workload->cgroups_on_cpus)
        return share_of_sum(placement, workload->cgroups_on_cpus[step], cpus);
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
        rest += placement->busy[cpu] ? placement->busy[cpu][step] : NAN;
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

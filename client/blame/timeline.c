#include "client/blame/timeline.h"

#include <math.h>

#include "client/blame/loader.h"
#include "client/select.h"
#include "client/session.h"
#include "lib/ancestor.h"
#include "lib/duration.h"

#define MAX_STEPS 360
#define WINDOWS_OF_HISTORY 4
/* With fewer cycles a second, CPI says more about waking up than about caches. */
#define MIN_CYCLES_FOR_CPI 1e7

float *timeline_new_series(const Timeline *timeline)
{
    float *series = xcalloc(timeline->max_steps, sizeof(*series));
    for (size_t i = 0; i < timeline->max_steps; i++)
        series[i] = NAN;
    return series;
}

size_t timeline_step_at(const Timeline *timeline, int64_t time_ns)
{
    size_t low = 0, high = timeline->steps.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (timeline->steps.end_ns[middle] < time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

Workload *timeline_find_workload(const Timeline *timeline, const char *path)
{
    Workload *workload = map_get_named(&timeline->by_path, path);
    if (workload || timeline->folding.cgroups == 0)
        return workload;
    const Workload *parent = ancestor_find(&timeline->by_path, path);
    return parent ? parent->other : timeline->other;
}

/* Older recordings have stalls that were booked late. What does not fit its step belongs to the steps before. */
static void move_late_stalls_back(const Steps *steps, float *stalls)
{
    double excess = 0;
    for (size_t i = steps->count; i-- > 0;) {
        if (isnan(stalls[i]))
            continue;
        double stalled = stalls[i] + excess;
        stalls[i] = (float)fmin(stalled, steps->seconds[i]);
        excess = stalled - stalls[i];
    }
}

static void make_rates(const Steps *steps, const Workload *workload, Signal signal)
{
    float *values = workload->series[signal];
    if (signal_is_stall(signal))
        move_late_stalls_back(steps, values);
    for (size_t i = 0; i < steps->count; i++) {
        if (!workload->present[i]) /* A cgroup that does not exist uses nothing, and has no pressure to compare. */
            values[i] = signal_is_stall(signal) || signal_is_throttling(signal) ? NAN : 0;
        else if (signal == SIGNAL_MEMORY && isnan(values[i]) && i > 0)
            values[i] = values[i - 1];
        else
            values[i] /= (float)steps->seconds[i];
    }
}

static int compare_paths(const void *left, const void *right)
{
    return strcmp((*(Workload *const *)left)->path, (*(Workload *const *)right)->path);
}

static void link_parent(const Timeline *timeline, Workload *workload)
{
    workload->parent = ancestor_find(&timeline->by_path, workload->path);
    if (workload->parent)
        workload->parent->has_children = true;
    if (path_is_root(workload->path))
        workload->has_children = true;
}

/* Leaves in each parent what its children do not account for. Parents come first, so a child is still whole when it is
 * taken from its own. */
static void subtract_children(const Timeline *timeline, Signal signal)
{
    /* A remainder below this share of the whole is measurement error. Pressure and memory add up only roughly. */
    const float min_share = signal_is_stall(signal) || signal == SIGNAL_MEMORY ? 0.5F : 0.1F;
    SCOPED(map_done) Map wholes = {0};
    ARRAY_FOREACH (entry, timeline->workloads) {
        const Workload *workload = *entry;
        const float *values = workload->series[signal];
        if (values && workload->has_children)
            map_put_named(&wholes, workload->path, xmemdup(values, timeline->max_steps * sizeof(float)));
        float *rest = workload->parent ? workload->parent->series[signal] : NULL;
        for (size_t i = 0; rest && i < timeline->steps.count; i++)
            if (workload->present[i])
                rest[i] -= values ? values[i] : NAN;
    }
    MAP_FOREACH (entry, &wholes) {
        SCOPED(free) float *whole = entry->value;
        float *rest = ((const Workload *)map_get_named(&timeline->by_path, entry->name))->series[signal];
        for (size_t i = 0; i < timeline->steps.count; i++)
            if (rest[i] < min_share * whole[i])
                rest[i] = 0;
    }
}

/* A parent's measured own CPU time is more precise than the remainder after its children, so it replaces that. A
 * clearly larger remainder stays, since it includes children that are not counted. */
static void take_own_use(const Timeline *timeline, Workload *workload)
{
    const float *own = workload->series[SIGNAL_OWN_CPU_TIME];
    double min_use = signal_infos[SIGNAL_CPU_TIME].threshold.amount;
    if (!workload->has_children || !own || !timeline->has[SIGNAL_CPU_TIME] ||
        series_peak(own, (StepSpan){0, timeline->steps.count}) < min_use)
        return;
    if (!workload->series[SIGNAL_CPU_TIME])
        workload->series[SIGNAL_CPU_TIME] = timeline_new_series(timeline);
    float *use = workload->series[SIGNAL_CPU_TIME];
    workload->qualities[SIGNAL_CPU_TIME] =
        MAX(workload->qualities[SIGNAL_CPU_TIME], workload->qualities[SIGNAL_OWN_CPU_TIME]);
    workload->own_time_measured = true;
    for (size_t i = 0; i < timeline->steps.count; i++) {
        if (use[i] > own[i] + min_use)
            workload->own_time_measured = false;
        else if (!isnan(own[i]))
            use[i] = own[i];
    }
}

/* A parent without processes of its own neither suffers nor uses anything, though its quota still matters. */
static void clear_if_only_a_parent(const Timeline *timeline, Workload *workload)
{
    const float *work = workload->series[SIGNAL_CPU_TIME] ?: workload->series[SIGNAL_CYCLES];
    if (!workload->has_children || (work && series_peak(work, (StepSpan){0, timeline->steps.count}) > 0))
        return;
    for (Signal signal = 0; signal < SIGNAL_COUNT; signal++)
        if (!signal_is_throttling(signal))
            free(STEAL(workload->series[signal]));
}

static void derive_cpi(Timeline *timeline, Workload *workload)
{
    const float *cycles = workload->series[SIGNAL_CYCLES], *instructions = workload->series[SIGNAL_INSTRUCTIONS];
    if (!cycles || !instructions)
        return;
    float *cpi = timeline_new_series(timeline);
    workload->series[SIGNAL_CPI] = cpi;
    for (size_t i = 0; i < timeline->steps.count; i++)
        if (cycles[i] >= MIN_CYCLES_FOR_CPI && instructions[i] > 0)
            cpi[i] = cycles[i] / instructions[i];
    workload->qualities[SIGNAL_CPI] = MAX(workload->qualities[SIGNAL_CYCLES], workload->qualities[SIGNAL_INSTRUCTIONS]);
    timeline->has[SIGNAL_CPI] = true;
}

/* Where a recording has no cpu.throttled_own, its cpu.throttled is of a cgroup's own quota alone, and summed over CPUs.
 * An ancestor's then counts as far as the cgroup waited. Parents come first. */
static void convert_summed_throttling(const Timeline *timeline, Workload *workload)
{
    float **series = workload->series;
    const float *stall = series[SIGNAL_CPU_STALL];
    for (size_t i = 0; i < timeline->steps.count; i++) {
        if (series[SIGNAL_OWN_QUOTA] && !isnan(series[SIGNAL_OWN_QUOTA][i]))
            continue;
        float own = series[SIGNAL_THROTTLED] ? series[SIGNAL_THROTTLED][i] : NAN, above = NAN;
        if (own > 1)
            own = 1;
        for (const Workload *owner = workload->parent; owner && stall && !isnan(stall[i]); owner = owner->parent)
            if (owner->series[SIGNAL_OWN_QUOTA] && !isnan(owner->series[SIGNAL_OWN_QUOTA][i]))
                above = fmaxf(above, fminf(owner->series[SIGNAL_OWN_QUOTA][i], stall[i]));
        if (isnan(own) && isnan(above))
            continue;
        for (Signal signal = SIGNAL_THROTTLED; signal <= SIGNAL_OWN_QUOTA; signal++)
            if (!series[signal])
                series[signal] = timeline_new_series(timeline);
        series[SIGNAL_OWN_QUOTA][i] = own;
        series[SIGNAL_THROTTLED][i] = fmaxf(own, above);
    }
}

static void refine(Timeline *timeline)
{
    if (timeline->workloads.count == 0)
        return;
    qsort(timeline->workloads.items, timeline->workloads.count, sizeof(Workload *), compare_paths);
    ARRAY_FOREACH (workload, timeline->workloads)
        link_parent(timeline, *workload);
    for (Signal signal = 0; signal < SIGNAL_COUNT; signal++) {
        ARRAY_FOREACH (workload, timeline->workloads)
            if ((*workload)->series[signal])
                make_rates(&timeline->steps, *workload, signal);
        if (!signal_is_throttling(signal) && signal != SIGNAL_OWN_CPU_TIME) /* These are no sums of the children's. */
            subtract_children(timeline, signal);
    }
    ARRAY_FOREACH (workload, timeline->workloads) {
        convert_summed_throttling(timeline, *workload);
        take_own_use(timeline, *workload);
        clear_if_only_a_parent(timeline, *workload);
        derive_cpi(timeline, *workload);
    }
}

static int64_t choose_step(const json_t *shown, int64_t length_ns)
{
    int64_t interval_ns = MIN(json_get_integer(session_latest_layout(shown), "interval_ns"), NS_PER_DAY);
    int64_t step_ns = roundup(length_ns / MAX_STEPS + 1, MAX(interval_ns, NS_PER_MS));
    /* Whole minutes are read from rollups, which is much quicker. */
    return step_ns > NS_PER_MINUTE / 3 ? roundup(step_ns, NS_PER_MINUTE) : step_ns;
}

static void plan_steps(Timeline *timeline, const json_t *shown, int64_t since_ns, int64_t until_ns)
{
    int64_t started_ns = json_get_integer(json_object_get(shown, "session"), "started_ns");
    int64_t window_ns = MAX(until_ns - MAX(since_ns, started_ns), 0);
    int64_t first_ns = MAX(since_ns - MAX(WINDOWS_OF_HISTORY * window_ns, NS_PER_MINUTE), started_ns);
    first_ns = MIN(first_ns, until_ns);
    int64_t step_ns = choose_step(shown, until_ns - first_ns);
    SCOPED(free) char *since = select_time_text(first_ns), *until = select_time_text(until_ns);
    timeline->range = json_pack("{ss ss ss}", "since", since, "until", until, "step", duration_format(step_ns).text);
    timeline->step_ns = step_ns;
    timeline->max_steps = MAX_STEPS + 2; /* Steps align to the epoch, so both ends may be cut. */
    timeline->steps.end_ns = xcalloc(timeline->max_steps, sizeof(int64_t));
    timeline->steps.seconds = xcalloc(timeline->max_steps, sizeof(double));
}

int timeline_load(Timeline *timeline, const TimelineRequest *request, const LoadPriorities *priorities, Error *error)
{
    *timeline = (Timeline){.client = request->client,
                           .session = json_get_string(json_object_get(request->shown, "session"), "name"),
                           .layouts = json_object_get(request->shown, "layouts"),
                           .notes = request->notes,
                           .window_start_ns = request->since_ns};
    plan_steps(timeline, request->shown, request->since_ns, request->until_ns);
    int r = loader_run(timeline, priorities, error);
    if (r == ERROR_USAGE)
        return error_set(error, ERROR_UNMEASURABLE,
                         "session '%s' counts no cgroups, so there is nobody to compare; start one with --all-cgroups",
                         timeline->session);
    if (r < 0)
        return r;
    timeline->first_in_window = timeline_step_at(timeline, request->since_ns + 1);
    refine(timeline);
    return 0;
}

void workload_free(Workload *workload)
{
    if (!workload)
        return;
    for (Signal signal = 0; signal < SIGNAL_COUNT; signal++)
        free(workload->series[signal]);
    free(workload->path);
    free(workload->label);
    free(workload->present);
    free(workload->cpus);
    free(workload->cgroups_on_cpus);
    free(workload);
}

void load_priorities_done(LoadPriorities *priorities)
{
    ARRAY_FOREACH (episode, priorities->episodes)
        free(episode->quota);
    free(priorities->episodes.items);
    strings_done(&priorities->recurring);
}

void timeline_done(Timeline *timeline)
{
    ARRAY_FOREACH (workload, timeline->workloads) {
        for (size_t step = 0; (*workload)->cgroups_on_cpus && step < timeline->steps.count; step++)
            free((*workload)->cgroups_on_cpus[step]);
        workload_free(*workload);
    }
    free(timeline->workloads.items);
    map_done(&timeline->by_path);
    free(timeline->steps.end_ns);
    free(timeline->steps.seconds);
    json_decref(timeline->range);
    *timeline = (Timeline){0};
}

#include "client/blame/timeline.h"

#include <math.h>

#include "client/blame/groups.h"
#include "client/blame/loader.h"
#include "client/select.h"
#include "client/session.h"
#include "lib/ancestor.h"
#include "lib/duration.h"
#include "lib/text.h"

#define MAX_STEPS 360
#define WINDOWS_OF_HISTORY 4
/* Or this share of a long window, if that is more. */
#define MAX_HISTORY_NS NS_PER_HOUR
#define LONG_WINDOW_DIVISOR 8
/* The measured length of a whole step differs from the planned one by less than this part. */
#define STEP_JITTER_DIVISOR 20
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

bool timeline_is_wanted(const Timeline *timeline, const char *path)
{
    ARRAY_FOREACH (above, *timeline->request->within) {
        const char *rest = text_after(path, *above);
        if (rest && (*rest == '\0' || *rest == '/' || path_is_root(*above)))
            return true;
    }
    return timeline->request->within->count == 0;
}

int64_t timeline_until_ns(const Timeline *timeline, StepSpan span)
{
    return MIN(timeline->steps.end_ns[span.end - 1], timeline->request->until_ns);
}

int64_t timeline_since_ns(const Timeline *timeline, StepSpan span)
{
    int64_t end_ns = timeline_until_ns(timeline, (StepSpan){span.first, span.first + 1});
    int64_t length_ns = llround(timeline->steps.seconds[span.first] * NS_PER_S);
    bool is_whole = llabs(length_ns - timeline->step_ns) < timeline->step_ns / STEP_JITTER_DIVISOR;
    return end_ns - (is_whole ? timeline->step_ns : length_ns);
}

json_t *timeline_select(const Timeline *timeline, int64_t since_ns, int64_t until_ns)
{
    SCOPED(free) char *since = select_time_text(since_ns), *until = select_time_text(until_ns);
    return json_pack("{ss ss ss}", "since", since, "until", until, "step", duration_format(timeline->step_ns).text);
}

json_t *timeline_select_near_victims(const Timeline *timeline)
{
    json_t *selections = json_array();
    for (StepSpan span = {0}; span.end < timeline->steps.count; span.first = ++span.end) {
        while (span.end < timeline->steps.count && timeline->near_victim[span.end])
            span.end++;
        if (span.end == span.first)
            continue;
        int64_t since_ns = span.first > 0 ? timeline->steps.end_ns[span.first - 1] : timeline->first_ns;
        json_array_append_new(selections, timeline_select(timeline, since_ns, timeline_until_ns(timeline, span)));
    }
    return selections;
}

int timeline_query(const Timeline *timeline, json_t *select, BatchHandler *handler, void *context, Error *error)
{
    SCOPED(note_list_done) NoteList notes = {0};
    int r = rows_query_noting(timeline->request->client, timeline->session, select, &notes, handler, context, error);
    return r == ERROR_USAGE || r == ERROR_UNKNOWN_NAME ? 0 : r;
}

int timeline_query_near_victims(const Timeline *timeline, json_t *select, BatchHandler *handler, void *context,
                                Error *error)
{
    SCOPED(json_decref) json_t *ranges = timeline_select_near_victims(timeline);
    int r = 0;
    for (size_t i = 0; r == 0 && i < json_array_size(ranges); i++) {
        json_object_update(select, json_array_get(ranges, i));
        r = timeline_query(timeline, select, handler, context, error);
    }
    return r;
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
            if (workload->present[i] && (signal != SIGNAL_OOM_KILLS || (values && values[i] > 0)))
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
    bool known = timeline->has[SIGNAL_CPU_TIME] || timeline->has[SIGNAL_CYCLES];
    if (!workload->has_children || !known || (work && series_peak(work, (StepSpan){0, timeline->steps.count}) > 0))
        return;
    for (Signal signal = 0; signal < SIGNAL_COUNT; signal++)
        if (!signal_is_throttling(signal) && signal != SIGNAL_OOM_KILLS)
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

/* The root's pressure is the machine's, so it is no victim unless it is asked about. */
static void keep_whole_stalls(const Timeline *timeline)
{
    ARRAY_FOREACH (path, *timeline->request->pinned) {
        Workload *workload = map_get_named(&timeline->by_path, *path);
        if (!workload || !workload->series[SIGNAL_CPU_STALL])
            continue;
        workload->whole_stall = xmemdup(workload->series[SIGNAL_CPU_STALL], timeline->max_steps * sizeof(float));
        if (path_is_root(*path))
            free(STEAL(workload->series[SIGNAL_CPU_STALL]));
    }
}

static void refine(Timeline *timeline)
{
    if (timeline->workloads.count == 0)
        return;
    qsort(timeline->workloads.items, timeline->workloads.count, sizeof(Workload *), compare_paths);
    ARRAY_FOREACH (workload, timeline->workloads)
        link_parent(timeline, *workload);
    groups_form(timeline);
    for (Signal signal = 0; signal < SIGNAL_COUNT; signal++) {
        ARRAY_FOREACH (workload, timeline->workloads)
            if ((*workload)->series[signal])
                make_rates(&timeline->steps, *workload, signal);
        if (signal == SIGNAL_CPU_STALL)
            keep_whole_stalls(timeline);
        groups_add_up(timeline, signal);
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

static void plan_steps(Timeline *timeline)
{
    const TimelineRequest *request = timeline->request;
    int64_t started_ns = json_get_integer(json_object_get(request->shown, "session"), "started_ns");
    int64_t window_ns = MAX(request->until_ns - MAX(request->since_ns, started_ns), 0);
    int64_t history_ns = MAX(WINDOWS_OF_HISTORY * MIN(window_ns, MAX_HISTORY_NS), NS_PER_MINUTE);
    history_ns = MIN(history_ns, MAX(MAX_HISTORY_NS, window_ns / LONG_WINDOW_DIVISOR));
    timeline->first_ns = MIN(MAX(request->since_ns - history_ns, started_ns), request->until_ns);
    timeline->step_ns = choose_step(request->shown, request->until_ns - timeline->first_ns);
    timeline->max_steps = MAX_STEPS + 2; /* Steps align to the epoch, so both ends may be cut. */
    timeline->steps.end_ns = xcalloc(timeline->max_steps, sizeof(int64_t));
    timeline->steps.seconds = xcalloc(timeline->max_steps, sizeof(double));
    timeline->near_victim = xcalloc(timeline->max_steps, sizeof(bool));
}

int timeline_load(Timeline *timeline, const TimelineRequest *request, const LoadPriorities *priorities, Error *error)
{
    *timeline = (Timeline){.request = request,
                           .session = json_get_string(json_object_get(request->shown, "session"), "name"),
                           .layouts = json_object_get(request->shown, "layouts")};
    plan_steps(timeline);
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
    free(workload->whole_stall);
    free(workload->disks);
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

static void free_placed_workload(const Timeline *timeline, Workload *workload)
{
    for (size_t step = 0; workload->cgroups_on_cpus && step < timeline->steps.count; step++)
        free(workload->cgroups_on_cpus[step]);
    workload_free(workload);
}

void timeline_done(Timeline *timeline)
{
    ARRAY_FOREACH (workload, timeline->workloads)
        free_placed_workload(timeline, *workload);
    ARRAY_FOREACH (group, timeline->groups)
        free_placed_workload(timeline, *group);
    free(timeline->workloads.items);
    free(timeline->groups.items);
    map_done(&timeline->by_path);
    free(timeline->steps.end_ns);
    free(timeline->steps.seconds);
    free(timeline->near_victim);
    *timeline = (Timeline){0};
}

#include "client/blame/victims.h"

#include "lib/ancestor.h"
#include "lib/clock.h"

#define MIN_LOST_SECONDS 0.2
/* Each is compared with every workload. */
#define MAX_VICTIMS_OF_RESOURCE 500
/* A context reaches back as far as the span is long, but at least this many steps, or the fewer if they are minutes. */
#define MIN_STEPS_OF_CONTEXT 30
#define MIN_LONG_STEPS_OF_CONTEXT 8
/* It reaches on for as long again, and for what is booked late. */
#define MIN_STEPS_AFTER 5
#define MAX_LATE_SECONDS 10
/* A kill ends the pressure that led to it. */
#define MAX_STEPS_TO_KILL 2

Signal symptom_of(const Timeline *timeline, const Resource *resource)
{
    return timeline->has[resource->symptoms[0]] ? resource->symptoms[0] : resource->symptoms[1];
}

static float *without_ignored(const Steps *steps, const float *values, const bool *ignored)
{
    float *copy = xcalloc(steps->count, sizeof(*copy));
    for (size_t i = 0; i < steps->count; i++)
        copy[i] = ignored[i] || !values ? NAN : values[i];
    return copy;
}

Rise victim_measure(const Steps *steps, const Victim *victim, const float *values)
{
    SCOPED(free) float *rest = without_ignored(steps, values, victim->ignored);
    Rise rise = rise_measure(steps, rest, victim->span);
    if (victim_is_steady(victim))
        rise.before = 0;
    return rise;
}

/* How much less time it would have lost at its earlier level. */
static double lost_seconds(const Timeline *timeline, const Victim *victim)
{
    if (victim->signal != SIGNAL_CPI)
        return fmax(rise_amount(&victim->rise) * victim->rise.seconds, 0);
    const float *cpu_time = victim->workload->series[SIGNAL_CPU_TIME];
    double running = cpu_time ? fmin(series_mean(&timeline->steps, cpu_time, victim->span), 1) : 1;
    return rise_amount(&victim->rise) / victim->rise.during * running * victim->rise.seconds;
}

static StepSpan find_context(const Timeline *timeline, const Victim *victim)
{
    StepSpan context = victim->span;
    if (victim_is_steady(victim))
        return context;
    size_t length = context.end - context.first;
    size_t wanted = MAX(length, timeline->step_ns < NS_PER_MINUTE ? MIN_STEPS_OF_CONTEXT : MIN_LONG_STEPS_OF_CONTEXT);
    for (; context.first > 0 && wanted > 0; context.first--)
        wanted -= !victim->ignored[context.first - 1];
    size_t late = MAX_LATE_SECONDS * NS_PER_S / timeline->step_ns;
    context.end = MIN(context.end + MAX(length, MIN_STEPS_AFTER) + late, timeline->steps.count);
    return context;
}

/* `ignored` may be NULL. A rise's own steps are never ignored. */
static void measure_victim(const Timeline *timeline, Victim *victim, const bool *ignored)
{
    victim->ignored = xcalloc(timeline->steps.count, sizeof(bool));
    for (size_t i = 0; ignored && i < timeline->steps.count; i++)
        victim->ignored[i] =
            ignored[i] && (victim_is_steady(victim) || i < victim->span.first || i >= victim->span.end);
    victim->context = find_context(timeline, victim);
    victim->rise = victim_measure(&timeline->steps, victim, victim->values);
    victim->lost_seconds = lost_seconds(timeline, victim);
}

static void add_if_costly(Victims *victims, const Timeline *timeline, Victim victim, const bool *ignored)
{
    if (victim.span.first >= victim.span.end)
        return;
    measure_victim(timeline, &victim, ignored);
    if (victim.lost_seconds >= MIN_LOST_SECONDS)
        ARRAY_PUSH(*victims, victim);
    else
        victim_done(&victim);
}

/* One short step at the window's start may be no more than the end of an earlier incident. */
static bool reaches_window(const Timeline *timeline, StepSpan span)
{
    size_t first = timeline->first_in_window;
    return span.end > first && (span.first >= first || span.end > first + 1 || first + 1 == timeline->steps.count ||
                                timeline->steps.seconds[first] >= MIN_CHRONIC_SECONDS);
}

/* Adds the episodes of one workload, less the steps that are `measured`, and its chronic pressure outside them. If it
 * is `still_waiting`, what lasts to the end was not measured. */
static void add_episodes(Victims *victims, const Timeline *timeline, Victim victim, StepSpan measured,
                         bool still_waiting)
{
    const Steps *steps = &timeline->steps;
    StepSpans rises =
        rise_find_all(steps, victim.values, timeline->first_in_window, &signal_infos[victim.signal].threshold);
    SCOPED(free) bool *ignored = xcalloc(steps->count, sizeof(bool));
    ARRAY_FOREACH (span, rises)
        memset(ignored + span->first, true, span->end - span->first);
    ARRAY_FOREACH (span, rises) {
        StepSpan known = still_waiting && span->end + 1 >= steps->count ? (StepSpan){0} : measured;
        const StepSpan parts[] = {{span->first, MIN(span->end, known.first)}, {MAX(span->first, known.end), span->end}};
        for (size_t i = 0; i < LENGTH_OF(parts); i++) {
            victim.span = parts[i];
            if (reaches_window(timeline, victim.span))
                add_if_costly(victims, timeline, victim, ignored);
        }
    }
    free(rises.items);
    if (victim.signal == SIGNAL_CPI)
        return;

    if (!still_waiting)
        memset(ignored + measured.first, true, measured.end - measured.first);
    SCOPED(free) float *rest = without_ignored(steps, victim.values, ignored);
    victim.extent = EXTENT_CHRONIC;
    victim.span = series_find_chronic(steps, rest, (StepSpan){timeline->first_in_window, steps->count}, CHRONIC_LEVEL);
    add_if_costly(victims, timeline, victim, ignored);
}

/* Those whose middle is measured. */
static StepSpan measured_steps(const Timeline *timeline, const MeasuredPart *measured)
{
    StepSpan span = {0};
    for (size_t i = 0; i < timeline->steps.count; i++) {
        StepSpan step = {i, i + 1};
        int64_t middle_ns = timeline_since_ns(timeline, step) / 2 + timeline_until_ns(timeline, step) / 2;
        if (middle_ns >= measured->since_ns && middle_ns < measured->until_ns)
            span = (StepSpan){span.end > 0 ? span.first : i, i + 1};
    }
    return span;
}

static int compare_losses(const void *left, const void *right, void *context)
{
    const Victim *a = left, *b = right;
    bool a_wanted = timeline_is_wanted(context, a->workload->path);
    if (a_wanted != timeline_is_wanted(context, b->workload->path))
        return a_wanted ? -1 : 1;
    return (a->lost_seconds < b->lost_seconds) - (a->lost_seconds > b->lost_seconds);
}

static size_t find_for_resource(Victims *victims, Timeline *timeline, const Resource *resource,
                                const MeasuredPart *measured)
{
    size_t first = victims->count;
    Signal signal = symptom_of(timeline, resource);
    StepSpan measured_span = resource == &resources[RESOURCE_CPU] ? measured_steps(timeline, measured) : (StepSpan){0};
    ARRAY_FOREACH (entry, timeline->workloads) {
        const Workload *workload = *entry;
        /* The stalls of several cgroups overlap, so their sum is no level of pressure. */
        if (!workload->series[signal] || workload->folded > 0)
            continue;
        Victim victim = {
            .workload = workload, .resource = resource, .signal = signal, .values = workload->series[signal]};
        add_episodes(victims, timeline, victim, measured_span,
                     strings_contain(measured->still_waiting, workload->path));
    }
    size_t left_out = 0;
    if (victims->count - first > MAX_VICTIMS_OF_RESOURCE)
        qsort_r(victims->items + first, victims->count - first, sizeof(Victim), compare_losses, timeline);
    while (victims->count - first > MAX_VICTIMS_OF_RESOURCE) {
        Victim *last = &victims->items[--victims->count];
        left_out += timeline_is_wanted(timeline, last->workload->path);
        victim_done(last);
    }
    return left_out;
}

static void add_asked(Victims *victims, const Timeline *timeline, const char *path)
{
    const Resource *cpu = &resources[RESOURCE_CPU];
    const Workload *workload = map_get_named(&timeline->by_path, path);
    if (!workload)
        return;
    ARRAY_FOREACH (victim, *victims)
        if (victim->workload == workload && victim->resource == cpu)
            return;
    Signal signal = symptom_of(timeline, cpu);
    Victim victim = {.workload = workload,
                     .resource = cpu,
                     .signal = signal,
                     .values = workload->whole_stall ?: workload->series[signal],
                     .extent = EXTENT_WINDOW,
                     .span = {timeline->first_in_window, timeline->steps.count}};
    measure_victim(timeline, &victim, /* ignored */ NULL);
    ARRAY_PUSH(*victims, victim);
}

static const Workload *workload_of_kill(const Timeline *timeline, const BlamedKill *kill)
{
    const Workload *workload = NULL;
    if (kill->cgroup)
        workload = map_get_named(&timeline->by_path, kill->cgroup) ?: ancestor_find(&timeline->by_path, kill->cgroup);
    return workload ?: map_get_named(&timeline->by_path, "/");
}

/* A kill belongs to the memory pressure that it came with. A cgroup's other kills are one finding together. */
static void add_kill(Victims *victims, const Timeline *timeline, const BlamedKill *kill)
{
    const Resource *memory = &resources[RESOURCE_MEMORY];
    const Workload *workload = workload_of_kill(timeline, kill);
    if (!workload)
        return;
    size_t step = kill_step(timeline, kill);
    Victim *found = NULL;
    ARRAY_FOREACH (victim, *victims)
        if (!found && victim->workload == workload && victim->resource == memory &&
            (victim->extent == EXTENT_KILLS ||
             (step >= victim->span.first && step < victim->span.end + MAX_STEPS_TO_KILL)))
            found = victim;
    if (!found)
        found = ARRAY_PUSH(*victims, (Victim){.workload = workload,
                                              .resource = memory,
                                              .signal = SIGNAL_MEMORY_STALL,
                                              .values = workload->series[SIGNAL_MEMORY_STALL],
                                              .extent = EXTENT_KILLS,
                                              .span = {step, step + 1}});
    if (found->extent == EXTENT_KILLS)
        found->span = (StepSpan){MIN(found->span.first, step), MAX(found->span.end, step + 1)};
    found->kills += kill->count;
    if (!found->first_kill)
        found->first_kill = kill;
}

size_t victims_find(Victims *victims, Timeline *timeline, const MeasuredPart *measured, const BlamedKills *kills)
{
    size_t left_out = 0;
    for (const Resource *resource = resources; resource < resources + RESOURCE_COUNT; resource++)
        left_out += find_for_resource(victims, timeline, resource, measured);
    if (measured->since_ns >= measured->until_ns)
        ARRAY_FOREACH (path, *timeline->request->within)
            add_asked(victims, timeline, *path);
    ARRAY_FOREACH (kill, *kills)
        add_kill(victims, timeline, kill);
    ARRAY_FOREACH (victim, *victims) {
        if (victim->extent == EXTENT_KILLS)
            measure_victim(timeline, victim, /* ignored */ NULL);
        memset(timeline->near_victim + victim->context.first, true, victim->context.end - victim->context.first);
    }
    return left_out;
}

void victim_done(Victim *victim)
{
    ARRAY_FOREACH (contender, victim->contenders)
        free(contender->command);
    free(victim->contenders.items);
    free(victim->ignored);
}

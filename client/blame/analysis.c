#include "client/blame/analysis.h"

#include <math.h>

#define MIN_LOST_SECONDS 0.2
#define MIN_CORRELATION 0.3
/* A contender that is this much weaker than the strongest is left out. */
#define MINOR_CONTENDER_RATIO 5
/* Correlation is taken over the rise and as long again on each side, but at least this many steps. */
#define MIN_STEPS_AROUND 5
#define MAX_DELAYS 10
#define MIN_SHARE_OF_QUOTA 0.3

/* How much less time it would have lost at its earlier level. */
static double lost_seconds(const Timeline *timeline, const Victim *victim)
{
    if (victim->signal != SIGNAL_CPI)
        return rise_amount(&victim->rise) * victim->rise.seconds;
    const float *cpu_time = victim->workload->series[SIGNAL_CPU_TIME];
    double running = cpu_time ? fmin(series_mean(&timeline->steps, cpu_time, victim->span), 1) : 1;
    return rise_amount(&victim->rise) / victim->rise.during * running * victim->rise.seconds;
}

static Signal symptom_of(const Timeline *timeline, const Resource *resource)
{
    return timeline->has[resource->symptoms[0]] ? resource->symptoms[0] : resource->symptoms[1];
}

static void find_victims(Analysis *analysis, const Resource *resource)
{
    const Timeline *timeline = analysis->timeline;
    Signal signal = symptom_of(timeline, resource);
    ARRAY_FOREACH (workload, timeline->workloads) {
        Victim victim = {.workload = *workload, .resource = resource, .signal = signal};
        const float *values = (*workload)->series[signal];
        /* The stalls of several cgroups overlap, so their sum is no level of pressure. */
        if (!values || (*workload)->folded > 0)
            continue;
        bool rose = rise_find(&timeline->steps, values, timeline->first_in_window, &signal_infos[signal].threshold,
                              &victim.span);
        if (!rose)
            continue;
        victim.rise = rise_measure(&timeline->steps, values, victim.span);
        victim.lost_seconds = lost_seconds(timeline, &victim);
        if (victim.lost_seconds >= MIN_LOST_SECONDS)
            ARRAY_PUSH(analysis->victims, victim);
    }
}

static Rise measure_throttling(const Steps *steps, const float *values, StepSpan span)
{
    Rise rise = rise_measure(steps, values, span);
    /* cpu.throttled may have no earlier value, if the quota is new. */
    rise.before = fmax(rise.before, 0);
    return rise;
}

/* The nearest cgroup whose own quota explains a good part of the victim's throttling, or NULL if it is not counted. */
static const Workload *find_quota(const Steps *steps, const Victim *victim)
{
    for (const Workload *owner = victim->workload; owner; owner = owner->parent) {
        if (!owner->series[SIGNAL_OWN_QUOTA])
            continue;
        Rise rise = measure_throttling(steps, owner->series[SIGNAL_OWN_QUOTA], victim->span);
        if (rise_amount(&rise) >= MIN_SHARE_OF_QUOTA * rise_amount(&victim->throttling))
            return owner;
    }
    return NULL;
}

/* Whether a quota, its own or an ancestor's, accounts for at least half of its added wait. Fills in the victim's
 * members about throttling. */
static bool check_quota(const Analysis *analysis, Victim *victim)
{
    const Steps *steps = &analysis->timeline->steps;
    const float *full = victim->workload->series[SIGNAL_CPU_FULL_STALL];
    const float *throttled = victim->workload->series[SIGNAL_THROTTLED];
    double half = rise_amount(&victim->rise) / 2;
    if (throttled) {
        victim->throttling = measure_throttling(steps, throttled, victim->span);
        victim->throttling_measured = rise_amount(&victim->throttling) >= half;
    }
    if (victim->throttling_measured) {
        victim->quota = find_quota(steps, victim);
        return true;
    }
    /* While none of its tasks runs, either someone else has its CPU, or a quota holds it back. */
    double crowding = placement_max_crowding(analysis->placement, victim->workload, victim->span, &victim->cpus);
    if (full && series_mean(steps, full, victim->span) - crowding >= half)
        return true;
    victim->quota_possible = !throttled;
    return false;
}

static bool is_own_work(const Contender *contender)
{
    return contender->workload->own_time_measured && contender->signal == SIGNAL_CPU_TIME;
}

/* A parent's CPUs include its children's, so its own work is placed by the busy time that nobody else explains. */
static float use_on_cpus(const Placement *placement, const Contender *contender, size_t step, const CpuSet *cpus)
{
    float use = contender->workload->series[contender->signal][step];
    float unexplained = is_own_work(contender) ? placement_unexplained(placement, step, cpus) : NAN;
    return isnan(unexplained) ? use * placement_share(placement, contender->workload, step, cpus)
                              : fminf(use, unexplained);
}

/* A workload's use of what the victim uses, as it would be had it been booked `delay` steps sooner. */
static void find_shared_use(const Analysis *analysis, const Victim *victim, const Contender *contender, size_t delay,
                            float *shared)
{
    const float *use = contender->workload->series[contender->signal];
    size_t count = analysis->timeline->steps.count;
    bool everywhere = victim->quota || contender->workload == victim->workload || cpuset_next(&victim->cpus, 0) < 0;
    for (size_t i = 0; i < count; i++) {
        shared[i] = i + delay < count ? use[i + delay] : NAN;
        if (!everywhere && shared[i] > 0)
            shared[i] = use_on_cpus(analysis->placement, contender, i + delay, &victim->cpus);
    }
}

/* The contender has no weight unless the workload's use rose with the victim's trouble. */
static Contender weigh_contender(const Analysis *analysis, const Victim *victim, const Workload *workload,
                                 Signal signal)
{
    const Steps *steps = &analysis->timeline->steps;
    const SignalInfo *info = &signal_infos[signal];
    StepSpan span = victim->span;
    Contender best = {.workload = workload, .signal = signal};
    if (!workload->series[signal] ||
        series_peak(workload->series[signal], (StepSpan){span.first, steps->count}) < info->threshold.amount)
        return best;

    size_t margin = MAX(span.end - span.first, MIN_STEPS_AROUND);
    StepSpan around = {span.first - MIN(margin, span.first), MIN(span.end + margin, steps->count)};
    size_t latest = lround(info->late_seconds * (double)(span.end - span.first) / victim->rise.seconds);
    SCOPED(free) float *shared = xcalloc(steps->count, sizeof(*shared));
    for (size_t delay = 0; delay <= latest; delay += latest / (MAX_DELAYS + 1) + 1) {
        Contender contender = best;
        find_shared_use(analysis, victim, &contender, delay, shared);
        contender.rise = rise_measure(steps, shared, span);
        if (!rise_reaches(&contender.rise, &info->threshold))
            continue;
        contender.correlation = series_correlation(steps, victim->workload->series[victim->signal], shared, around);
        contender.weight = rise_amount(&contender.rise) * contender.correlation * contender.correlation;
        if (contender.correlation >= MIN_CORRELATION && contender.weight > best.weight)
            best = contender;
    }
    return best;
}

static int compare_contenders(const void *left, const void *right)
{
    const Contender *a = left, *b = right;
    if (a->weight != b->weight)
        return a->weight > b->weight ? -1 : 1;
    return strcmp(a->workload->path, b->workload->path);
}

static void gather_contenders(const Analysis *analysis, Victim *victim, Signal signal)
{
    ARRAY_FOREACH (workload, analysis->timeline->workloads) {
        /* Only those under the same quota can have used it up. */
        if (*workload == victim->workload || (victim->quota && !workload_is_within(*workload, victim->quota)))
            continue;
        Contender contender = weigh_contender(analysis, victim, *workload, signal);
        if (contender.weight > 0)
            ARRAY_PUSH(victim->contenders, contender);
    }
    if (victim->contenders.count > 1)
        qsort(victim->contenders.items, victim->contenders.count, sizeof(Contender), compare_contenders);
}

/* A hog stalls itself too. It is told from its victims by its own use, which rose about as much as anyone's. */
static bool is_own_load(const Analysis *analysis, const Victim *victim, Signal signal)
{
    Contender own = weigh_contender(analysis, victim, victim->workload, signal);
    if (own.weight == 0)
        return false;
    double greatest = 0;
    ARRAY_FOREACH (contender, victim->contenders)
        greatest = fmax(greatest, rise_amount(&contender->rise));
    /* Whoever is pushed out of a cache misses more as well, or needs more cycles for the same work. */
    if (victim->signal == SIGNAL_CPI)
        return greatest > 0 && rise_amount(&own.rise) > greatest;
    return rise_amount(&own.rise) >= greatest / 2 || own.rise.during > 3 * own.rise.before;
}

static void find_cause(const Analysis *analysis, Victim *victim)
{
    const Resource *resource = victim->resource;
    if (resource->sharing != SHARED_BY_MACHINE)
        victim->cpus = placement_usual_cpus(analysis->placement, victim->workload, victim->span);
    if (resource->sharing == SHARED_BY_SOCKET)
        victim->cpus = placement_whole_sockets(analysis->placement, &victim->cpus);
    bool throttled = false;
    if (resource->sharing == SHARED_BY_CPU)
        throttled = check_quota(analysis, victim);
    victim->cause = throttled ? CAUSE_THROTTLED : CAUSE_UNEXPLAINED;
    if (throttled && !victim->quota)
        return;

    for (size_t i = 0; i < LENGTH_OF(resource->uses); i++) {
        Signal signal = resource->uses[i];
        gather_contenders(analysis, victim, signal);
        if (!throttled && is_own_load(analysis, victim, signal))
            victim->cause = CAUSE_OWN_LOAD;
        /* Memory is read so seldom that a short rise can fall between two readings. */
        bool conclusive = analysis->timeline->has[signal] && signal != SIGNAL_MEMORY;
        if (conclusive || victim->contenders.count > 0 || victim->cause == CAUSE_OWN_LOAD)
            return;
    }
}

const Contender *victim_find_contender(const Victim *victim, const Workload *workload)
{
    ARRAY_FOREACH (contender, victim->contenders)
        if (contender->workload == workload)
            return contender;
    return NULL;
}

/* Whether a contender is only a fellow victim, or the parent of another contender. */
static bool is_misleading(const Analysis *analysis, const Victim *victim, const Contender *contender)
{
    for (size_t i = 0; contender->workload->has_children && !is_own_work(contender) && i < victim->contenders.count;
         i++) {
        const Contender *other = &victim->contenders.items[i];
        if (other != contender && workload_is_within(other->workload, contender->workload))
            return true;
    }
    ARRAY_FOREACH (other, analysis->victims)
        if (other->workload == contender->workload && other->resource == victim->resource)
            return other->contenders.count > 0 && other->cause == CAUSE_UNEXPLAINED && !victim->quota &&
                   other->span.first < victim->span.end && victim->span.first < other->span.end;
    return false;
}

/* A sum of many cgroups must not make each single one look minor. */
static Contenders credible_contenders(const Analysis *analysis, const Victim *victim)
{
    Contenders credible = {0};
    double strongest = 0;
    ARRAY_FOREACH (contender, victim->contenders) {
        if (victim->cause == CAUSE_OWN_LOAD || contender->weight * MINOR_CONTENDER_RATIO < strongest)
            break;
        if (is_misleading(analysis, victim, contender))
            continue;
        ARRAY_PUSH(credible, *contender);
        if (contender->workload->folded == 0)
            strongest = fmax(strongest, contender->weight);
    }
    return credible;
}

/* is_misleading() reads other victims' contenders, so no list is replaced until all are judged. */
static void drop_weak_contenders(Analysis *analysis)
{
    SCOPED(free) Contenders *credible = xcalloc(analysis->victims.count, sizeof(*credible));
    ARRAY_FOREACH (victim, analysis->victims)
        credible[victim - analysis->victims.items] = credible_contenders(analysis, victim);
    ARRAY_FOREACH (victim, analysis->victims) {
        free(victim->contenders.items);
        victim->contenders = credible[victim - analysis->victims.items];
        if (victim->cause == CAUSE_UNEXPLAINED && victim->contenders.count > 0)
            victim->cause = CAUSE_CROWDED;
    }
    ARRAY_FOREACH (victim, analysis->victims) {
        ARRAY_FOREACH (other, analysis->victims)
            victim->also_suspect |=
                other->resource == victim->resource && victim_find_contender(other, victim->workload);
        if (victim->also_suspect && victim->cause == CAUSE_UNEXPLAINED)
            victim->cause = CAUSE_OWN_LOAD;
    }
}

static int compare_victims(const void *left, const void *right)
{
    const Victim *a = left, *b = right;
    if (a->also_suspect != b->also_suspect)
        return a->also_suspect ? 1 : -1;
    if (a->lost_seconds != b->lost_seconds)
        return a->lost_seconds > b->lost_seconds ? -1 : 1;
    return strcmp(a->workload->path, b->workload->path);
}

static int compare_suspects(const void *left, const void *right)
{
    const Suspect *a = left, *b = right;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    return strcmp(a->contender->workload->path, b->contender->workload->path);
}

static Suspect *find_or_add_suspect(Analysis *analysis, const Victim *victim, const Contender *contender)
{
    ARRAY_FOREACH (suspect, analysis->suspects)
        if (suspect->contender->workload == contender->workload && suspect->victim->resource == victim->resource)
            return suspect;
    return ARRAY_PUSH(analysis->suspects, (Suspect){.victim = victim, .contender = contender});
}

static void rank_suspects(Analysis *analysis)
{
    ARRAY_FOREACH (victim, analysis->victims) {
        double weights = 0;
        ARRAY_FOREACH (contender, victim->contenders)
            weights += contender->weight;
        ARRAY_FOREACH (contender, victim->contenders)
            find_or_add_suspect(analysis, victim, contender)->score +=
                victim->lost_seconds * contender->correlation * contender->weight / weights;
    }
    if (analysis->suspects.count > 1)
        qsort(analysis->suspects.items, analysis->suspects.count, sizeof(Suspect), compare_suspects);
}

static bool has_symptom(const Timeline *timeline, const Workload *workload)
{
    StepSpan window = {timeline->first_in_window, timeline->steps.count};
    for (const Resource *resource = resources; resource < resources + RESOURCE_COUNT; resource++) {
        Signal signal = symptom_of(timeline, resource);
        const float *values = workload->series[signal];
        if (values && series_peak(values, window) >= signal_infos[signal].threshold.amount)
            return true;
    }
    return false;
}

static bool is_incomplete(const Analysis *analysis, const Workload *workload)
{
    return workload->lacks_earlier_life && (analysis->victims.count > 0 || has_symptom(analysis->timeline, workload));
}

bool analysis_plan_reload(const Analysis *analysis, LoadPriorities *priorities)
{
    const Timeline *timeline = analysis->timeline;
    ARRAY_FOREACH (victim, analysis->victims)
        ARRAY_PUSH(priorities->episodes, (Episode){.resource = victim->resource,
                                                   .first_end_ns = timeline->steps.end_ns[victim->span.first],
                                                   .until_ns = timeline->steps.end_ns[victim->span.end - 1],
                                                   .seconds = victim->rise.seconds,
                                                   .lost_seconds = victim->lost_seconds,
                                                   .cpus = victim->cpus,
                                                   .quota = victim->quota ? xstrdup(victim->quota->path) : NULL});
    ARRAY_FOREACH (workload, timeline->workloads)
        if (is_incomplete(analysis, *workload))
            strings_add(&priorities->recurring, (*workload)->path);
    return priorities->recurring.count > 0 || (analysis->victims.count > 0 && timeline->folding.possible_suspects > 0);
}

int analysis_run(Analysis *analysis, Timeline *timeline, Error *error)
{
    *analysis = (Analysis){.timeline = timeline};
    for (size_t i = 0; i < RESOURCE_COUNT; i++)
        find_victims(analysis, &resources[i]);
    if (analysis->victims.count == 0)
        return 0;
    int r = placement_load(timeline, &analysis->placement, error);
    if (r < 0)
        return r;
    ARRAY_FOREACH (victim, analysis->victims)
        find_cause(analysis, victim);
    drop_weak_contenders(analysis);
    qsort(analysis->victims.items, analysis->victims.count, sizeof(Victim), compare_victims);
    rank_suspects(analysis);
    return 0;
}

void analysis_done(Analysis *analysis)
{
    ARRAY_FOREACH (victim, analysis->victims)
        free(victim->contenders.items);
    free(analysis->victims.items);
    free(analysis->suspects.items);
    placement_free(analysis->placement);
    *analysis = (Analysis){0};
}

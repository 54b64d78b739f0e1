#include "client/blame/analysis.h"

#include <math.h>

#define MIN_LOST_SECONDS 0.2
#define MIN_CORRELATION 0.3
/* A lead that is this much weaker than the strongest is left out. */
#define MINOR_CONTENDER_RATIO 5
/* Correlation is taken over the rise and as long again on each side, but at least this many steps. */
#define MIN_STEPS_AROUND 5
#define MAX_DELAYS 10
#define MIN_SHARE_OF_QUOTA 0.3

const Resource resources[RESOURCE_COUNT] = {
    {"cpu",
     "CPU",
     {SIGNAL_CPU_STALL, SIGNAL_THROTTLED},
     {SIGNAL_CPU_TIME, SIGNAL_CYCLES},
     SHARED_BY_CPU,
     "psi.cpu.some",
     "task-clock or cpu-clock"},
    {"cache",
     "cache",
     {SIGNAL_CPI, SIGNAL_CPI},
     {SIGNAL_CACHE_MISSES, SIGNAL_CYCLES},
     SHARED_BY_SOCKET,
     "cycles and instructions",
     "cache misses (-M default,llc_mpki)"},
    {"memory",
     "memory",
     {SIGNAL_MEMORY_STALL, SIGNAL_MEMORY_STALL},
     {SIGNAL_MEMORY, SIGNAL_MINOR_FAULTS},
     SHARED_BY_MACHINE,
     "psi.memory.some",
     "memory.current"},
    {"io",
     "I/O",
     {SIGNAL_IO_STALL, SIGNAL_IO_STALL},
     {SIGNAL_IO_BYTES, SIGNAL_IO_BYTES},
     SHARED_BY_MACHINE,
     "psi.io.some",
     "io.read and io.write"},
};

/* The time that it would have had at its earlier level. */
static double lost_seconds(const Timeline *timeline, const Victim *victim)
{
    if (victim->signal != SIGNAL_CPI)
        return rise_amount(&victim->rise) * victim->rise.seconds;
    const float *cpu_time = victim->workload->series[SIGNAL_CPU_TIME];
    double running = cpu_time ? fmin(series_mean(&timeline->steps, cpu_time, victim->span), 1) : 1;
    return rise_amount(&victim->rise) / victim->rise.during * running * victim->rise.seconds;
}

static void find_victims(Analysis *analysis, const Resource *resource)
{
    const Timeline *timeline = analysis->timeline;
    Signal signal = resource->symptoms[!timeline->has[resource->symptoms[0]]];
    ARRAY_FOREACH (workload, timeline->workloads) {
        Victim victim = {.workload = *workload, .resource = resource, .signal = signal};
        const float *values = (*workload)->series[signal];
        if (!values || !rise_find(&timeline->steps, values, timeline->first_in_window, &signal_infos[signal].threshold,
                                  &victim.span))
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
    /* The file may have come with the quota. */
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

/* Whether a quota, its own or an ancestor's, accounts for at least half of its added wait. */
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
    return contender->workload->works_itself && contender->signal == SIGNAL_CPU_TIME;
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

static int compare_leads(const void *left, const void *right)
{
    const Contender *a = left, *b = right;
    return (a->weight < b->weight) - (a->weight > b->weight) ?: strcmp(a->workload->path, b->workload->path);
}

static void gather_leads(const Analysis *analysis, Victim *victim, Signal signal)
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
        qsort(victim->contenders.items, victim->contenders.count, sizeof(Contender), compare_leads);
}

/* A hog stalls itself too. It is told from its victims by its own use, which rose about as much as anyone's. */
static bool brought_it_on_itself(const Analysis *analysis, const Victim *victim, Signal signal)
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
        victim->cpus = placement_home(analysis->placement, victim->workload, victim->span);
    if (resource->sharing == SHARED_BY_SOCKET)
        victim->cpus = placement_whole_sockets(analysis->placement, &victim->cpus);
    bool throttled = resource->sharing == SHARED_BY_CPU && check_quota(analysis, victim);
    victim->cause = throttled ? CAUSE_THROTTLED : CAUSE_UNEXPLAINED;
    if (throttled && !victim->quota)
        return;

    for (size_t i = 0; i < LENGTH_OF(resource->uses); i++) {
        Signal signal = resource->uses[i];
        gather_leads(analysis, victim, signal);
        if (!throttled && brought_it_on_itself(analysis, victim, signal))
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

/* Whether a lead only suffered alongside, or stands in for a cgroup below it. */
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

static Contenders sound_leads(const Analysis *analysis, const Victim *victim)
{
    Contenders sound = {0};
    ARRAY_FOREACH (contender, victim->contenders) {
        if (victim->cause == CAUSE_OWN_LOAD ||
            (sound.count > 0 && contender->weight * MINOR_CONTENDER_RATIO < sound.items->weight))
            break;
        if (!is_misleading(analysis, victim, contender))
            ARRAY_PUSH(sound, *contender);
    }
    return sound;
}

/* Every victim is judged by the others' leads as they were first gathered. */
static void settle_leads(Analysis *analysis)
{
    SCOPED(free) Contenders *sound = xcalloc(analysis->victims.count, sizeof(*sound));
    for (size_t i = 0; i < analysis->victims.count; i++)
        sound[i] = sound_leads(analysis, &analysis->victims.items[i]);
    for (size_t i = 0; i < analysis->victims.count; i++) {
        Victim *victim = &analysis->victims.items[i];
        free(EXCHANGE(victim->contenders, sound[i]).items);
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
    return a->also_suspect - b->also_suspect
               ?: (a->lost_seconds < b->lost_seconds) - (a->lost_seconds > b->lost_seconds)
               ?: strcmp(a->workload->path, b->workload->path);
}

static int compare_suspects(const void *left, const void *right)
{
    const Suspect *a = left, *b = right;
    return (a->score < b->score) - (a->score > b->score)
               ?: strcmp(a->contender->workload->path, b->contender->workload->path);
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
    settle_leads(analysis);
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
}

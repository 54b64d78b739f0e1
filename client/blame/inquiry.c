#include "client/blame/inquiry.h"

#include <math.h>

#define LEAST_LOST_SECONDS 0.2
#define LEAST_CORRELATION 0.3
/* A lead that is this much weaker than the strongest is left out. */
#define MINOR_LEAD_RATIO 5
/* Correlation is taken over the rise and as long again on each side, but at least this many steps. */
#define FEWEST_STEPS_AROUND 5
#define MOST_DELAYS 10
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
    const float *cpu_time = victim->tenant->series[SIGNAL_CPU_TIME];
    double running = cpu_time ? fmin(series_mean(&timeline->steps, cpu_time, victim->span), 1) : 1;
    return rise_amount(&victim->rise) / victim->rise.during * running * victim->rise.seconds;
}

static void find_victims(Inquiry *inquiry, const Resource *resource)
{
    const Timeline *timeline = inquiry->timeline;
    Signal signal = resource->symptoms[!timeline->has[resource->symptoms[0]]];
    ARRAY_FOREACH (tenant, timeline->tenants) {
        Victim victim = {.tenant = *tenant, .resource = resource, .signal = signal};
        const float *values = (*tenant)->series[signal];
        if (!values || !rise_find(&timeline->steps, values, timeline->first_in_window, &signal_infos[signal].threshold,
                                  &victim.span))
            continue;
        victim.rise = rise_measure(&timeline->steps, values, victim.span);
        victim.lost_seconds = lost_seconds(timeline, &victim);
        if (victim.lost_seconds >= LEAST_LOST_SECONDS)
            ARRAY_PUSH(inquiry->victims, victim);
    }
}

static Rise measure_throttling(const Steps *steps, const float *values, Span span)
{
    Rise rise = rise_measure(steps, values, span);
    /* The file may have come with the quota. */
    rise.before = fmax(rise.before, 0);
    return rise;
}

/* The nearest cgroup whose own quota explains a good part of the victim's throttling, or NULL if it is not counted. */
static const Tenant *find_quota(const Steps *steps, const Victim *victim)
{
    for (const Tenant *owner = victim->tenant; owner; owner = owner->parent) {
        if (!owner->series[SIGNAL_OWN_QUOTA])
            continue;
        Rise rise = measure_throttling(steps, owner->series[SIGNAL_OWN_QUOTA], victim->span);
        if (rise_amount(&rise) >= MIN_SHARE_OF_QUOTA * rise_amount(&victim->throttling))
            return owner;
    }
    return NULL;
}

/* Whether a quota, its own or an ancestor's, accounts for at least half of its added wait. */
static bool check_quota(const Inquiry *inquiry, Victim *victim)
{
    const Steps *steps = &inquiry->timeline->steps;
    const float *full = victim->tenant->series[SIGNAL_CPU_FULL_STALL];
    const float *throttled = victim->tenant->series[SIGNAL_THROTTLED];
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
    double crowding = placement_most_crowding(inquiry->placement, victim->tenant, victim->span, &victim->cpus);
    if (full && series_mean(steps, full, victim->span) - crowding >= half)
        return true;
    victim->quota_possible = !throttled;
    return false;
}

static bool is_own_work(const Lead *lead)
{
    return lead->tenant->works_itself && lead->signal == SIGNAL_CPU_TIME;
}

/* A parent's CPUs include its children's, so its own work is placed by the busy time that nobody else explains. */
static float use_on_cpus(const Placement *placement, const Lead *lead, size_t step, const CpuSet *cpus)
{
    float use = lead->tenant->series[lead->signal][step];
    float unexplained = is_own_work(lead) ? placement_unexplained(placement, step, cpus) : NAN;
    return isnan(unexplained) ? use * placement_share(placement, lead->tenant, step, cpus) : fminf(use, unexplained);
}

/* A tenant's use of what the victim uses, as it would be had it been booked `delay` steps sooner. */
static void find_shared_use(const Inquiry *inquiry, const Victim *victim, const Lead *lead, size_t delay, float *shared)
{
    const float *use = lead->tenant->series[lead->signal];
    size_t count = inquiry->timeline->steps.count;
    bool everywhere = victim->quota || lead->tenant == victim->tenant || cpuset_next(&victim->cpus, 0) < 0;
    for (size_t i = 0; i < count; i++) {
        shared[i] = i + delay < count ? use[i + delay] : NAN;
        if (!everywhere && shared[i] > 0)
            shared[i] = use_on_cpus(inquiry->placement, lead, i + delay, &victim->cpus);
    }
}

/* The lead has no weight unless the tenant's use rose with the victim's trouble. */
static Lead follow_lead(const Inquiry *inquiry, const Victim *victim, const Tenant *tenant, Signal signal)
{
    const Steps *steps = &inquiry->timeline->steps;
    const SignalInfo *info = &signal_infos[signal];
    Span span = victim->span;
    Lead best = {.tenant = tenant, .signal = signal};
    if (!tenant->series[signal] ||
        series_peak(tenant->series[signal], (Span){span.first, steps->count}) < info->threshold.amount)
        return best;

    size_t margin = MAX(span.end - span.first, FEWEST_STEPS_AROUND);
    Span around = {span.first - MIN(margin, span.first), MIN(span.end + margin, steps->count)};
    size_t latest = lround(info->late_seconds * (double)(span.end - span.first) / victim->rise.seconds);
    SCOPED(free) float *shared = xcalloc(steps->count, sizeof(*shared));
    for (size_t delay = 0; delay <= latest; delay += latest / (MOST_DELAYS + 1) + 1) {
        Lead lead = best;
        find_shared_use(inquiry, victim, &lead, delay, shared);
        lead.rise = rise_measure(steps, shared, span);
        if (!rise_reaches(&lead.rise, &info->threshold))
            continue;
        lead.correlation = series_correlation(steps, victim->tenant->series[victim->signal], shared, around);
        lead.weight = rise_amount(&lead.rise) * lead.correlation * lead.correlation;
        if (lead.correlation >= LEAST_CORRELATION && lead.weight > best.weight)
            best = lead;
    }
    return best;
}

static int compare_leads(const void *left, const void *right)
{
    const Lead *a = left, *b = right;
    return (a->weight < b->weight) - (a->weight > b->weight) ?: strcmp(a->tenant->path, b->tenant->path);
}

static void gather_leads(const Inquiry *inquiry, Victim *victim, Signal signal)
{
    ARRAY_FOREACH (tenant, inquiry->timeline->tenants) {
        /* Only those under the same quota can have used it up. */
        if (*tenant == victim->tenant || (victim->quota && !tenant_is_within(*tenant, victim->quota)))
            continue;
        Lead lead = follow_lead(inquiry, victim, *tenant, signal);
        if (lead.weight > 0)
            ARRAY_PUSH(victim->leads, lead);
    }
    if (victim->leads.count > 1)
        qsort(victim->leads.items, victim->leads.count, sizeof(Lead), compare_leads);
}

/* A hog stalls itself too. It is told from its victims by its own use, which rose about as much as anyone's. */
static bool brought_it_on_itself(const Inquiry *inquiry, const Victim *victim, Signal signal)
{
    Lead own = follow_lead(inquiry, victim, victim->tenant, signal);
    if (own.weight == 0)
        return false;
    double greatest = 0;
    ARRAY_FOREACH (lead, victim->leads)
        greatest = fmax(greatest, rise_amount(&lead->rise));
    /* Whoever is pushed out of a cache misses more as well, or needs more cycles for the same work. */
    if (victim->signal == SIGNAL_CPI)
        return greatest > 0 && rise_amount(&own.rise) > greatest;
    return rise_amount(&own.rise) >= greatest / 2 || own.rise.during > 3 * own.rise.before;
}

static void find_cause(const Inquiry *inquiry, Victim *victim)
{
    const Resource *resource = victim->resource;
    if (resource->sharing != SHARED_BY_MACHINE)
        victim->cpus = placement_home(inquiry->placement, victim->tenant, victim->span);
    if (resource->sharing == SHARED_BY_SOCKET)
        victim->cpus = placement_whole_sockets(inquiry->placement, &victim->cpus);
    bool throttled = resource->sharing == SHARED_BY_CPU && check_quota(inquiry, victim);
    victim->cause = throttled ? CAUSE_THROTTLED : CAUSE_UNEXPLAINED;
    if (throttled && !victim->quota)
        return;

    for (size_t i = 0; i < LENGTH_OF(resource->uses); i++) {
        Signal signal = resource->uses[i];
        gather_leads(inquiry, victim, signal);
        if (!throttled && brought_it_on_itself(inquiry, victim, signal))
            victim->cause = CAUSE_OWN_LOAD;
        /* Memory is read so seldom that a short rise can fall between two readings. */
        bool conclusive = inquiry->timeline->has[signal] && signal != SIGNAL_MEMORY;
        if (conclusive || victim->leads.count > 0 || victim->cause == CAUSE_OWN_LOAD)
            return;
    }
}

const Lead *victim_find_lead(const Victim *victim, const Tenant *tenant)
{
    ARRAY_FOREACH (lead, victim->leads)
        if (lead->tenant == tenant)
            return lead;
    return NULL;
}

/* Whether a lead only suffered alongside, or stands in for a cgroup below it. */
static bool is_misleading(const Inquiry *inquiry, const Victim *victim, const Lead *lead)
{
    for (size_t i = 0; lead->tenant->has_children && !is_own_work(lead) && i < victim->leads.count; i++) {
        const Lead *other = &victim->leads.items[i];
        if (other != lead && tenant_is_within(other->tenant, lead->tenant))
            return true;
    }
    ARRAY_FOREACH (other, inquiry->victims)
        if (other->tenant == lead->tenant && other->resource == victim->resource)
            return other->leads.count > 0 && other->cause == CAUSE_UNEXPLAINED && !victim->quota &&
                   other->span.first < victim->span.end && victim->span.first < other->span.end;
    return false;
}

static Leads sound_leads(const Inquiry *inquiry, const Victim *victim)
{
    Leads sound = {0};
    ARRAY_FOREACH (lead, victim->leads) {
        if (victim->cause == CAUSE_OWN_LOAD ||
            (sound.count > 0 && lead->weight * MINOR_LEAD_RATIO < sound.items->weight))
            break;
        if (!is_misleading(inquiry, victim, lead))
            ARRAY_PUSH(sound, *lead);
    }
    return sound;
}

/* Every victim is judged by the others' leads as they were first gathered. */
static void settle_leads(Inquiry *inquiry)
{
    SCOPED(free) Leads *sound = xcalloc(inquiry->victims.count, sizeof(*sound));
    for (size_t i = 0; i < inquiry->victims.count; i++)
        sound[i] = sound_leads(inquiry, &inquiry->victims.items[i]);
    for (size_t i = 0; i < inquiry->victims.count; i++) {
        Victim *victim = &inquiry->victims.items[i];
        free(EXCHANGE(victim->leads, sound[i]).items);
        if (victim->cause == CAUSE_UNEXPLAINED && victim->leads.count > 0)
            victim->cause = CAUSE_CROWDED;
    }
    ARRAY_FOREACH (victim, inquiry->victims) {
        ARRAY_FOREACH (other, inquiry->victims)
            victim->also_suspect |= other->resource == victim->resource && victim_find_lead(other, victim->tenant);
        if (victim->also_suspect && victim->cause == CAUSE_UNEXPLAINED)
            victim->cause = CAUSE_OWN_LOAD;
    }
}

static int compare_victims(const void *left, const void *right)
{
    const Victim *a = left, *b = right;
    return a->also_suspect - b->also_suspect
               ?: (a->lost_seconds < b->lost_seconds) - (a->lost_seconds > b->lost_seconds)
               ?: strcmp(a->tenant->path, b->tenant->path);
}

static int compare_suspects(const void *left, const void *right)
{
    const Suspect *a = left, *b = right;
    return (a->score < b->score) - (a->score > b->score) ?: strcmp(a->lead->tenant->path, b->lead->tenant->path);
}

static Suspect *find_or_add_suspect(Inquiry *inquiry, const Victim *victim, const Lead *lead)
{
    ARRAY_FOREACH (suspect, inquiry->suspects)
        if (suspect->lead->tenant == lead->tenant && suspect->victim->resource == victim->resource)
            return suspect;
    return ARRAY_PUSH(inquiry->suspects, (Suspect){.victim = victim, .lead = lead});
}

static void rank_suspects(Inquiry *inquiry)
{
    ARRAY_FOREACH (victim, inquiry->victims) {
        double weights = 0;
        ARRAY_FOREACH (lead, victim->leads)
            weights += lead->weight;
        ARRAY_FOREACH (lead, victim->leads)
            find_or_add_suspect(inquiry, victim, lead)->score +=
                victim->lost_seconds * lead->correlation * lead->weight / weights;
    }
    if (inquiry->suspects.count > 1)
        qsort(inquiry->suspects.items, inquiry->suspects.count, sizeof(Suspect), compare_suspects);
}

int inquiry_run(Inquiry *inquiry, Timeline *timeline, Error *error)
{
    *inquiry = (Inquiry){.timeline = timeline};
    for (size_t i = 0; i < RESOURCE_COUNT; i++)
        find_victims(inquiry, &resources[i]);
    if (inquiry->victims.count == 0)
        return 0;
    int r = placement_load(timeline, &inquiry->placement, error);
    if (r < 0)
        return r;
    ARRAY_FOREACH (victim, inquiry->victims)
        find_cause(inquiry, victim);
    settle_leads(inquiry);
    qsort(inquiry->victims.items, inquiry->victims.count, sizeof(Victim), compare_victims);
    rank_suspects(inquiry);
    return 0;
}

void inquiry_done(Inquiry *inquiry)
{
    ARRAY_FOREACH (victim, inquiry->victims)
        free(victim->leads.items);
    free(inquiry->victims.items);
    free(inquiry->suspects.items);
    placement_free(inquiry->placement);
}

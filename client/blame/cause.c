#include "client/blame/cause.h"

#define MIN_SHARE_OF_QUOTA 0.3

static Rise measure_throttling(const Steps *steps, const Victim *victim, const float *values)
{
    Rise rise = victim_measure(steps, victim, values);
    /* cpu.throttled may have no earlier value, if the quota is new. */
    rise.before = fmax(rise.before, 0);
    return rise;
}

/* The nearest cgroup whose own quota explains a good part of the victim's throttling, or NULL if it is not counted. */
static const Workload *find_quota(const Steps *steps, const Victim *victim)
{
    for (const Workload *owner = victim->workload; owner; owner = owner->parent) {
        Rise rise = measure_throttling(steps, victim, owner->series[SIGNAL_OWN_QUOTA]);
        if (rise_amount(&rise) >= MIN_SHARE_OF_QUOTA * rise_amount(&victim->throttling))
            return owner;
    }
    return NULL;
}

/* Whether a quota, its own or an ancestor's, accounts for at least half of its added wait. Fills in the victim's
 * members about throttling. */
static bool check_quota(const Placement *placement, Victim *victim)
{
    const Steps *steps = &placement->timeline->steps;
    const float *full = victim->workload->series[SIGNAL_CPU_FULL_STALL];
    const float *throttled = victim->workload->series[SIGNAL_THROTTLED];
    double half = rise_amount(&victim->rise) / 2;
    victim->throttling = measure_throttling(steps, victim, throttled);
    victim->throttling_measured = rise_amount(&victim->throttling) >= half;
    if (victim->throttling_measured) {
        victim->quota = find_quota(steps, victim);
        return true;
    }
    /* While none of its tasks runs, either someone else has its CPU, or a quota holds it back. */
    double crowding = placement_max_crowding(placement, victim->workload, victim->span, &victim->cpus);
    if (full && series_mean(steps, full, victim->span) - crowding >= half)
        return true;
    victim->quota_possible = !throttled;
    return false;
}

static double sum_of_rises(const Contenders *contenders, double *ret_greatest)
{
    double sum = 0;
    *ret_greatest = 0;
    ARRAY_FOREACH (contender, *contenders) {
        sum += rise_amount(&contender->rise);
        *ret_greatest = fmax(*ret_greatest, rise_amount(&contender->rise));
    }
    return sum;
}

bool cause_can_be(const Victim *victim, Signal signal, double cpus)
{
    return signal != SIGNAL_CPU_TIME || victim->cause == CAUSE_THROTTLED || cpus >= rise_amount(&victim->rise) / 2;
}

static bool waits_for_itself_steadily(const Steps *steps, const Victim *victim, double others)
{
    /* "Full" is the time in which none of its own threads ran, so in the rest it waited behind those. */
    double full = victim_measure(steps, victim, victim->workload->series[SIGNAL_CPU_FULL_STALL]).during;
    if (!isnan(full))
        return full < fmin(CHRONIC_LEVEL, victim->rise.during / 2);
    return others < SMALLER_USE_SHARE * victim->own.rise.during;
}

/* A hog stalls itself too. It is told from its victims by its own use, which rose about as much as anyone's. */
static void check_own_load(const Placement *placement, Victim *victim, Signal signal)
{
    victim->own = contender_weigh(placement, victim, victim->workload, signal);
    if (victim->own.weight == 0)
        return;
    const Rise *own = &victim->own.rise;
    double greatest, others = sum_of_rises(&victim->contenders, &greatest);
    bool leads = rise_amount(own) >= greatest / 2;
    if (victim->signal == SIGNAL_CPI) /* Whoever is pushed out of a cache misses more as well, or needs more cycles. */
        leads = greatest > 0 && rise_amount(own) > greatest;
    else if (victim_is_steady(victim) && victim_is_for(victim, RESOURCE_CPU))
        leads = waits_for_itself_steadily(&placement->timeline->steps, victim, others);
    else if (victim_is_steady(victim) && victim_is_for(victim, RESOURCE_MEMORY))
        leads = false;
    bool tripled = !victim_is_steady(victim) && victim->signal != SIGNAL_CPI && own->during > 3 * own->before;
    victim->own_load = leads || tripled;
    if (leads && cause_can_be(victim, signal, own->during + others))
        victim->cause = CAUSE_SELF;
}

static void find_place(const Placement *placement, Victim *victim)
{
    ResourceSharing sharing = victim->resource->sharing;
    if (sharing == SHARED_BY_CPU || sharing == SHARED_BY_CACHE)
        victim->cpus = placement_usual_cpus(placement, victim->workload, victim->span);
    if (sharing == SHARED_BY_CACHE)
        victim->cpus = placement_whole_caches(placement, &victim->cpus);
    if (sharing == SHARED_BY_DISK)
        victim->disks =
            placement_disks(victim->workload, victim->span) ?: placement_disks(victim->workload, victim->context);
}

void cause_find(const Placement *placement, Victim *victim)
{
    if (victim->extent == EXTENT_KILLS) {
        victim->cause = CAUSE_OOM_KILL;
        return;
    }
    find_place(placement, victim);
    if (victim->extent == EXTENT_WINDOW && !(victim->rise.during >= signal_infos[victim->signal].threshold.amount))
        return;
    bool throttled = false;
    if (victim_is_for(victim, RESOURCE_CPU))
        throttled = check_quota(placement, victim);
    victim->cause = throttled ? CAUSE_THROTTLED : CAUSE_UNEXPLAINED;
    if (throttled && !victim->quota)
        return;

    for (size_t i = 0; i < LENGTH_OF(victim->resource->uses); i++) {
        Signal signal = victim->resource->uses[i];
        contenders_gather(placement, victim, signal);
        if (!throttled)
            check_own_load(placement, victim, signal);
        /* Memory is read so seldom that a short rise can fall between two readings. */
        bool conclusive = placement->timeline->has[signal] && (signal != SIGNAL_MEMORY || victim_is_steady(victim));
        if (conclusive || victim->contenders.count > 0 || victim->cause == CAUSE_SELF)
            return;
    }
}

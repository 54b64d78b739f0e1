#include "collect/cgroup/throttling.h"

#include "host/cgroup.h"
#include "lib/clock.h"

#define DEFAULT_PERIOD_US 100000
/* The kernel's longest period. */
#define MAX_OWED_US 1000000

bool quota_totals_parse(const char *text, QuotaTotals *ret)
{
    cgroup_stat_find(text, "nr_periods ", &ret->periods);
    cgroup_stat_find(text, "nr_throttled ", &ret->throttled_periods);
    if (cgroup_stat_find(text, "throttled_usec ", &ret->throttled_us))
        return true;
    bool found = cgroup_stat_find(text, "throttled_time ", &ret->throttled_us);
    ret->throttled_us /= NS_PER_US;
    return found;
}

static uint64_t period_of(const Quota *quota)
{
    return quota->period_us ?: DEFAULT_PERIOD_US;
}

/* In a throttled period, the cgroup's CPUs ran for the limit between them, and were throttled for the rest of their
 * time. So the limit and the throttled time add up to one period for each CPU that it wanted, which gives their
 * number. Unlike a count of the CPUs that it ran on, this is not misled by a thread that migrates. */
void quota_update(Quota *quota, const QuotaTotals *totals)
{
    QuotaTotals last = EXCHANGE(quota->totals, *totals);
    if (totals->throttled_us < last.throttled_us || totals->throttled_periods < last.throttled_periods)
        return;
    uint64_t summed_us = totals->throttled_us - last.throttled_us;
    uint64_t periods = totals->throttled_periods - last.throttled_periods;
    quota->open_periods += periods;
    if (summed_us == 0) {
        if (periods == 0 && totals->periods > last.periods)
            quota->open_periods = 0;
        return;
    }
    double count = (double)EXCHANGE(quota->open_periods, 0);
    if (count > 0)
        quota->cpus = ((double)summed_us / count + (double)quota->limit_us) / (double)period_of(quota);
    quota->owed_us += (uint64_t)((double)summed_us / MAX(quota->cpus, 1));
}

/* The kernel adds a spell of throttling when it ends, so one can be longer than the interval. */
uint64_t quota_take(Quota *quota, uint64_t interval_us)
{
    uint64_t taken_us = MIN(quota->owed_us, interval_us);
    quota->owed_us = MIN(quota->owed_us - taken_us, MAX_OWED_US);
    return taken_us;
}

void quotas_above_add(QuotasAbove *above, const Quota *quota, uint64_t throttled_us)
{
    above->longest_us = MAX(above->longest_us, throttled_us);
    above->sum_us += throttled_us;
    above->period_us = MAX(above->period_us, period_of(quota));
}

/* An ancestor's quota holds a cgroup back only while that has something to run, so its wait is a bound. Where several
 * quotas throttle, their spells may coincide or follow each other, and its pressure decides between the two. */
uint64_t throttling_combine(const ThrottlingSigns *signs, const QuotasAbove *above, uint64_t interval_us,
                            uint64_t *spare_wait_us)
{
    uint64_t waited_us = signs->waited_us + *spare_wait_us;
    uint64_t least_us = MAX(signs->own_us, MIN(above->longest_us, waited_us));
    uint64_t max_us = MIN(signs->own_us + above->sum_us, waited_us);
    uint64_t held_us = MIN(MAX(least_us, MIN(signs->stalled_us, max_us)), interval_us);

    /* In intervals as short as a period, a wait shows before the throttling that caused it. */
    uint64_t max_spare_us = 2 * above->period_us - MIN(interval_us, 2 * above->period_us);
    *spare_wait_us = MIN(waited_us - MIN(held_us, waited_us), max_spare_us);
    return held_us;
}

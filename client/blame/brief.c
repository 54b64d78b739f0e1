/* Each test here is a necessary condition of one in victims.c or contenders.c, so a cgroup that fails it would not have
 * been named. */
#include "client/blame/brief.h"

#include <math.h>

#include "client/blame/resources.h"
#include "lib/clock.h"
#include "lib/text.h"

/* Puts a cgroup behind all that may be named. */
#define MINOR_SCORE_FACTOR 1e-12

static double level_of(const Steps *steps, const StepAmounts *entry, Signal signal)
{
    if (signal == SIGNAL_CPI)
        return entry->amounts[SIGNAL_CYCLES] / entry->amounts[SIGNAL_INSTRUCTIONS];
    return entry->amounts[signal] / steps->seconds[entry->step];
}

/* Roughly the seconds that it lost in the steps in which a symptom was clearly above its earlier mean, or else
 * by chronic pressure. */
static double estimate_lost_seconds(const Steps *steps, const StepAmountList *life, Signal signal)
{
    const Threshold *threshold = &signal_infos[signal].threshold;
    double lost = 0, earlier_sum = 0, earlier_seconds = 0;
    size_t earlier_steps = 0;
    ARRAY_FOREACH (entry, *life) {
        double level = level_of(steps, entry, signal), seconds = steps->seconds[entry->step];
        if (!isfinite(level))
            continue;
        double before = earlier_steps >= MIN_STEPS_BEFORE ? earlier_sum / earlier_seconds : INFINITY;
        if (level >= fmax(before + threshold->amount, before * threshold->ratio))
            lost += (level - before) * seconds / (signal == SIGNAL_CPI ? level : 1);
        earlier_sum += level * seconds;
        earlier_seconds += seconds;
        earlier_steps++;
    }
    bool chronic = signal != SIGNAL_CPI && earlier_seconds >= MIN_CHRONIC_SECONDS &&
                   earlier_sum >= CHRONIC_LEVEL * earlier_seconds;
    return chronic ? earlier_sum : lost;
}

RoleScore brief_score_as_victim(const Steps *steps, const StepAmountList *life, int64_t window_start_ns)
{
    assert(life->count > 0);
    if (steps->end_ns[life->items[life->count - 1].step] <= window_start_ns)
        return (RoleScore){0};
    double lost = 0;
    for (const Resource *resource = resources; resource < resources + RESOURCE_COUNT; resource++)
        for (size_t i = 0; i < LENGTH_OF(resource->symptoms); i++)
            lost = fmax(lost, estimate_lost_seconds(steps, life, resource->symptoms[i]));
    ARRAY_FOREACH (entry, *life)
        if (entry->amounts[SIGNAL_OOM_KILLS] > 0)
            lost = INFINITY;
    if (lost > 0)
        return (RoleScore){lost, .possible = true};

    /* A note names those that are throttled all the time. */
    double throttled = 0;
    ARRAY_FOREACH (entry, *life)
        if (level_of(steps, entry, SIGNAL_THROTTLED) >= signal_infos[SIGNAL_THROTTLED].threshold.amount)
            throttled += entry->amounts[SIGNAL_THROTTLED];
    return (RoleScore){.score = MINOR_SCORE_FACTOR * throttled};
}

/* Its highest use of any resource in one step, as a multiple of what a suspect's must rise by. */
static double peak_use(const Steps *steps, const StepAmountList *life)
{
    double peak = 0;
    for (const Resource *resource = resources; resource < resources + RESOURCE_COUNT; resource++)
        for (const Signal *use = resource->uses; use < resource->uses + LENGTH_OF(resource->uses); use++)
            ARRAY_FOREACH (entry, *life)
                peak = fmax(peak, level_of(steps, entry, *use) / signal_infos[*use].threshold.amount);
    return peak;
}

/* Its mean use in an episode, in the same multiples. */
static double use_during(const Steps *steps, const StepAmountList *life, const VictimSpan *episode, Signal signal)
{
    /* A delay is rounded to whole steps, which can double it. */
    int64_t until_ns = episode->until_ns + llround(2 * signal_infos[signal].late_seconds * NS_PER_S);
    double amount = 0;
    ARRAY_FOREACH (entry, *life) {
        int64_t end_ns = steps->end_ns[entry->step];
        if (end_ns >= episode->first_end_ns && end_ns <= until_ns && entry->amounts[signal] > 0)
            amount += entry->amounts[signal];
    }
    return amount / episode->seconds / signal_infos[signal].threshold.amount;
}

/* The share of its use that can have caused the episode. */
static double share_in(const VictimSpan *episode, const char *path, const CpuSet *cpus)
{
    if (episode->quota) {
        const char *rest = text_after(path, episode->quota);
        return rest && (*rest == '/' || *rest == '\0') ? 1 : 0;
    }
    if (!cpus || cpuset_next(&episode->cpus, 0) < 0)
        return 1;
    int used = 0, shared = 0;
    CPUSET_FOREACH (cpu, cpus) {
        used++;
        shared += cpuset_has(&episode->cpus, cpu);
    }
    return used > 0 ? (double)shared / used : 1;
}

RoleScore brief_score_as_suspect(const Steps *steps, const StepAmountList *life, const char *path, const CpuSet *cpus,
                                 const VictimSpans *episodes)
{
    double peak = peak_use(steps, life);
    if (peak < 1)
        return (RoleScore){0};
    if (episodes->count == 0)
        return (RoleScore){peak, .possible = true};

    double score = 0;
    ARRAY_FOREACH (episode, *episodes) {
        for (size_t i = 0; i < LENGTH_OF(episode->resource->uses); i++) {
            double use = use_during(steps, life, episode, episode->resource->uses[i]);
            if (use >= 1)
                score = fmax(score, use * share_in(episode, path, cpus) * episode->lost_seconds);
        }
    }
    if (score > 0)
        return (RoleScore){score, .possible = true};
    return (RoleScore){.score = MINOR_SCORE_FACTOR * peak};
}

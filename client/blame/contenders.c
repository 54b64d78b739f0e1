#include "client/blame/contenders.h"

#include "client/blame/groups.h"
#include "lib/text.h"

#define MIN_CORRELATION 0.3
/* Correlation is taken over the rise and as long again on each side, but at least this many steps. */
#define MIN_STEPS_AROUND 5
#define MAX_DELAYS 10
/* A group's members are named in its place if so few of them account for this share of it. */
#define MAX_LEADING_MEMBERS 2
#define MIN_LEADING_SHARE 0.6

/* A parent's CPUs include its children's, so its own work is placed by the busy time that nobody else explains. */
static float use_on_cpus(const Placement *placement, const Contender *contender, size_t step, float use,
                         const CpuSet *cpus)
{
    if (contender_is_own_work(contender))
        return fminf(use, placement_unexplained(placement, step, cpus));
    return use * placement_share(placement, contender->workload, step, cpus);
}

/* Its I/O is taken to be even among the disks that it used. */
static float share_on_disks(const Workload *workload, size_t step, const Victim *victim)
{
    uint64_t used = placement_disks(workload, (StepSpan){step, step + 1}) ?: placement_disks(workload, victim->context);
    return used ? (float)__builtin_popcountll(used & victim->disks) / (float)__builtin_popcountll(used) : 1;
}

/* A workload's use of what the victim uses, as it would be had it been booked `delay` steps sooner. */
static void find_shared_use(const Placement *placement, const Victim *victim, const Contender *contender, size_t delay,
                            float *shared)
{
    const Workload *workload = contender->workload;
    const float *use = workload->series[contender->signal];
    const float *own = group_has(workload, victim->workload) ? victim->workload->series[contender->signal] : NULL;
    bool everywhere = victim->quota || workload == victim->workload;
    bool by_cpu = !everywhere && cpuset_next(&victim->cpus, 0) >= 0, by_disk = !everywhere && victim->disks;
    for (size_t i = victim->context.first; i < victim->context.end; i++) {
        size_t step = i + delay;
        shared[i] = step < victim->context.end && !victim->ignored[i] ? use[step] : NAN;
        if (!(shared[i] > 0))
            continue;
        if (own && own[step] > 0)
            shared[i] = fmaxf(shared[i] - own[step], 0);
        if (by_cpu)
            shared[i] = use_on_cpus(placement, contender, step, shared[i], &victim->cpus);
        if (by_disk)
            shared[i] *= share_on_disks(workload, step, victim);
    }
}

Contender contender_weigh(const Placement *placement, const Victim *victim, const Workload *workload, Signal signal)
{
    const Steps *steps = &placement->timeline->steps;
    const SignalInfo *info = &signal_infos[signal];
    StepSpan span = victim->span;
    Contender best = {.workload = workload, .signal = signal, .correlation = NAN};
    if (!workload->series[signal] ||
        series_peak(workload->series[signal], (StepSpan){span.first, victim->context.end}) < info->threshold.amount)
        return best;

    SCOPED(free) float *shared = timeline_new_series(placement->timeline);
    if (victim_is_steady(victim)) {
        find_shared_use(placement, victim, &best, 0, shared);
        best.rise = (Rise){.during = series_mean(steps, shared, span)};
        best.weight = best.rise.during >= info->threshold.amount ? best.rise.during : 0;
        return best;
    }

    size_t margin = MAX(span.end - span.first, MIN_STEPS_AROUND);
    StepSpan around = {span.first - MIN(margin, span.first), MIN(span.end + margin, steps->count)};
    size_t latest = lround(info->late_seconds * (double)(span.end - span.first) / victim->rise.seconds);
    for (size_t delay = 0; delay <= latest; delay += latest / (MAX_DELAYS + 1) + 1) {
        Contender contender = best;
        find_shared_use(placement, victim, &contender, delay, shared);
        contender.rise = rise_measure(steps, shared, span);
        if (!rise_reaches(&contender.rise, &info->threshold))
            continue;
        contender.correlation = series_correlation(steps, victim->values, shared, around);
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

static void add_if_weighty(const Placement *placement, Victim *victim, const Workload *workload, Signal signal)
{
    /* Only those under the same quota can have used it up. */
    if (victim->quota && !workload_is_within(workload, victim->quota))
        return;
    if (text_equal(workload->path, victim->workload->path) ||
        (victim->extent == EXTENT_WINDOW && workload_is_within(workload, victim->workload)))
        return;
    Contender contender = contender_weigh(placement, victim, workload, signal);
    if (contender.weight > 0)
        ARRAY_PUSH(victim->contenders, contender);
}

static bool is_part_of(const Workload *workload, const Workload *group)
{
    return workload != group && (group_has(group, workload) || text_equal(workload->path, group->path));
}

/* Leaves either the group or its parts among the contenders. */
static void choose_group_or_parts(Contenders *contenders, const Workload *group)
{
    double whole = 0, leading = 0;
    size_t leaders = 0;
    ARRAY_FOREACH (contender, *contenders) {
        if (contender->workload == group) {
            whole = rise_amount(&contender->rise);
        } else if (is_part_of(contender->workload, group) && leaders < MAX_LEADING_MEMBERS) {
            leading += rise_amount(&contender->rise);
            leaders++;
        }
    }
    bool keep_parts = leading >= MIN_LEADING_SHARE * whole;
    size_t count = 0;
    ARRAY_FOREACH (contender, *contenders)
        if (keep_parts ? contender->workload != group : !is_part_of(contender->workload, group))
            contenders->items[count++] = *contender;
    contenders->count = count;
}

void contenders_gather(const Placement *placement, Victim *victim, Signal signal)
{
    const Timeline *timeline = placement->timeline;
    ARRAY_FOREACH (workload, timeline->workloads)
        if ((*workload)->folded == 0)
            add_if_weighty(placement, victim, *workload, signal);
    ARRAY_FOREACH (group, timeline->groups)
        add_if_weighty(placement, victim, *group, signal);
    if (victim->contenders.count < 2)
        return;
    qsort(victim->contenders.items, victim->contenders.count, sizeof(Contender), compare_contenders);
    for (size_t i = timeline->groups.count; i-- > 0;)
        choose_group_or_parts(&victim->contenders, timeline->groups.items[i]);
}

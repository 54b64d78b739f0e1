#include "client/blame/analysis.h"

#include "client/blame/cause.h"
#include "client/blame/tasks.h"
#include "lib/clock.h"
#include "lib/text.h"

/* A contender that is this much weaker than the strongest is left out. */
#define MINOR_CONTENDER_RATIO 5
#define MIN_SPARE_MEMORY (512 << 20)
/* For so many victims and suspects, the commands are looked up. */
#define MAX_NAMED 20
#define PROCESS_BUDGET_NS NS_PER_HOUR

const Contender *victim_find_contender(const Victim *victim, const char *path)
{
    ARRAY_FOREACH (contender, victim->contenders)
        if (text_equal(contender->workload->path, path))
            return contender;
    return NULL;
}

static bool suffer_together(const Victim *a, const Victim *b)
{
    return a->resource == b->resource && spans_overlap(a->span, b->span) > 0;
}

static bool is_fellow_victim(const Analysis *analysis, const Victim *victim, const Contender *contender)
{
    bool smaller = contender->rise.during < SMALLER_USE_SHARE * victim->own.rise.during;
    ARRAY_FOREACH (other, analysis->victims) {
        if (victim->quota || other->workload != contender->workload || !suffer_together(other, victim))
            continue;
        bool crowded = other->contenders.count > 0 && other->cause == CAUSE_UNEXPLAINED && !other->own_load;
        if (crowded && (victim_is_steady(victim) ? smaller : !victim_is_steady(other)))
            return true;
    }
    return false;
}

/* Every cgroup holds memory, so a steady amount is suspect only if it is large, and the machine was short. */
static bool holds_harmless_memory(const Analysis *analysis, const Victim *victim, const Contender *contender)
{
    if (!victim_is_steady(victim) || contender->signal != SIGNAL_MEMORY)
        return false;
    double available = vitals_mean(&analysis->vitals, VITAL_AVAILABLE, victim->span);
    return SMALLER_USE_SHARE * contender->rise.during < victim->own.rise.during ||
           available >= fmax(MIN_SPARE_MEMORY, contender->rise.during / MINOR_CONTENDER_RATIO);
}

static bool is_parent_of_another(const Victim *victim, const Contender *contender)
{
    if (!contender->workload->has_children || contender_is_own_work(contender))
        return false;
    ARRAY_FOREACH (other, victim->contenders)
        if (other != contender && workload_is_within(other->workload, contender->workload))
            return true;
    return false;
}

static Contenders credible_contenders(const Analysis *analysis, Victim *victim)
{
    Contenders credible = {0};
    double strongest = 0, used = 0;
    ARRAY_FOREACH (contender, victim->contenders) {
        if (victim->cause == CAUSE_SELF || is_parent_of_another(victim, contender))
            continue;
        used += series_mean(&analysis->timeline->steps, contender->workload->series[contender->signal], victim->span);
        if (contender->weight * MINOR_CONTENDER_RATIO < strongest || is_fellow_victim(analysis, victim, contender) ||
            holds_harmless_memory(analysis, victim, contender))
            continue;
        ARRAY_PUSH(credible, *contender);
        strongest = fmax(strongest, contender->weight);
    }
    /* Its own threads take their part of a steady wait. */
    double own = victim_is_steady(victim) && used >= victim->own.rise.during / 2 ? victim->own.rise.during : 0;
    if (credible.count > 0 && !cause_can_be(victim, credible.items[0].signal, used + own)) {
        victim->too_little = used;
        credible.count = 0;
    }
    return credible;
}

static bool cpus_meet(const CpuSet *a, const CpuSet *b)
{
    CPUSET_FOREACH (cpu, a)
        if (cpuset_has(b, cpu))
            return true;
    return cpuset_count(a) == 0 || cpuset_count(b) == 0;
}

/* If something unseen crowded out its neighbours, a cgroup that started work just then need not have slowed itself. */
static void doubt_own_loads(Analysis *analysis)
{
    ARRAY_FOREACH (victim, analysis->victims)
        ARRAY_FOREACH (other, analysis->victims)
            if (victim->cause == CAUSE_SELF && other->too_little > 0 && !victim_is_steady(victim) &&
                !victim_is_steady(other) && suffer_together(victim, other) && cpus_meet(&victim->cpus, &other->cpus))
                victim->cause = CAUSE_UNEXPLAINED;
}

/* Each verdict reads other victims' contenders, so no list is replaced until all are judged. */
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
    doubt_own_loads(analysis);
    ARRAY_FOREACH (victim, analysis->victims) {
        size_t min_overlap = victim_is_steady(victim) ? (victim->span.end - victim->span.first) / 2 : 0;
        ARRAY_FOREACH (other, analysis->victims)
            victim->also_suspect |= other->resource == victim->resource &&
                                    spans_overlap(victim->span, other->span) > min_overlap &&
                                    victim_find_contender(other, victim->workload->path);
    }
}

/* Hogs that have only each other as suspects are no victims of each other, but must not vanish either. */
static bool is_hog(const Victim *victim)
{
    return victim->also_suspect && victim->cause != CAUSE_THROTTLED &&
           (victim->own_load || victim->contenders.count == 0);
}

static bool harms_a_victim(const Analysis *analysis, const Victim *hog)
{
    ARRAY_FOREACH (other, analysis->victims)
        if (!is_hog(other) && suffer_together(hog, other) && victim_find_contender(other, hog->workload->path))
            return true;
    return false;
}

/* Takes out those that were not asked for, and those that caused the trouble. */
static void drop_non_victims(Analysis *analysis)
{
    const Timeline *timeline = analysis->timeline;
    SCOPED(free) bool *dropped = xcalloc(analysis->victims.count, sizeof(bool));
    ARRAY_FOREACH (victim, analysis->victims) {
        const char *path = victim->workload->path;
        bool *drop = &dropped[victim - analysis->victims.items];
        *drop = !timeline_is_wanted(timeline, path);
        if (*drop || victim->kills > 0 || strings_contain(timeline->request->within, path))
            continue;
        *drop = is_hog(victim) && harms_a_victim(analysis, victim);
        if (!*drop && victim->cause == CAUSE_SELF && victim_is_for(victim, RESOURCE_IO)) {
            strings_add_unique(&analysis->own_io, "%s", path);
            *drop = true;
        }
    }
    size_t count = 0;
    ARRAY_FOREACH (victim, analysis->victims) {
        if (dropped[victim - analysis->victims.items])
            victim_done(victim);
        else
            analysis->victims.items[count++] = *victim;
    }
    analysis->victims.count = count;
}

/* The busiest of these disks. If none is known, it is the only one that the machine used. */
static const char *choose_disk(const Analysis *analysis, const Victim *victim, uint64_t disks)
{
    if (!disks)
        return vitals_busiest_disk(&analysis->vitals, victim->span, /* alone */ true);
    const char *chosen = NULL;
    double highest = -1;
    for (; disks; disks &= disks - 1) {
        const char *name = analysis->placement->disks.items[__builtin_ctzll(disks)];
        double busy = fmax(vitals_disk_busy(&analysis->vitals, name, victim->span), 0);
        if (busy > highest && !text_equal(name, OTHER_TARGET)) {
            highest = busy;
            chosen = name;
        }
    }
    return chosen;
}

static void name_disks(const Analysis *analysis, Victim *victim)
{
    ARRAY_FOREACH (contender, victim->contenders) {
        uint64_t used = placement_disks(contender->workload, (StepSpan){victim->span.first, victim->context.end});
        contender->disk = choose_disk(analysis, victim, used & victim->disks);
    }
    victim->disk = victim->contenders.count > 0 ? victim->contenders.items[0].disk : NULL;
    if (!victim->disk)
        victim->disk = choose_disk(analysis, victim, victim->disks);
}

static int compare_victims(const void *left, const void *right)
{
    const Victim *a = left, *b = right;
    if ((a->kills > 0) != (b->kills > 0))
        return a->kills > 0 ? -1 : 1;
    if (a->also_suspect != b->also_suspect)
        return a->also_suspect ? 1 : -1;
    if (a->lost_seconds != b->lost_seconds)
        return a->lost_seconds > b->lost_seconds ? -1 : 1;
    return strcmp(a->workload->path, b->workload->path)
               ?: (a->span.first > b->span.first) - (a->span.first < b->span.first);
}

static int compare_suspects(const void *left, const void *right)
{
    const Suspect *a = left, *b = right;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    return strcmp(a->contender->workload->path, b->contender->workload->path);
}

static Suspect *find_or_add_suspect(Analysis *analysis, const Victim *victim, Contender *contender)
{
    ARRAY_FOREACH (suspect, analysis->suspects)
        if (suspect->victim->resource == victim->resource &&
            text_equal(suspect->contender->workload->path, contender->workload->path))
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
                victim->lost_seconds * fmin(contender->correlation, 1) * contender->weight / weights;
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
        if (victim->lost_seconds > 0)
            ARRAY_PUSH(priorities->episodes,
                       (VictimSpan){.resource = victim->resource,
                                    .first_end_ns = timeline->steps.end_ns[victim->span.first],
                                    .until_ns = timeline->steps.end_ns[victim->span.end - 1],
                                    .seconds = victim->rise.seconds,
                                    .lost_seconds = victim->lost_seconds,
                                    .cpus = victim->cpus,
                                    .quota = victim->quota ? xstrdup(victim->quota->path) : NULL});
    ARRAY_FOREACH (workload, timeline->workloads)
        if (is_incomplete(analysis, *workload))
            strings_add(&priorities->recurring, (*workload)->path);
    return priorities->recurring.count > 0 ||
           (priorities->episodes.count > 0 && timeline->folding.possible_suspects > 0);
}

/* The victims of one incident have the same suspects, which need to be looked up only once. */
static int name_task(const Analysis *analysis, const Victim *victim, Contender *contender, int64_t *budget_ns,
                     Error *error)
{
    if (contender->looked_up)
        return 0;
    ARRAY_FOREACH (other, analysis->victims) {
        const Contender *known = victim_find_contender(other, contender->workload->path);
        if (!known || !known->looked_up || known->workload != contender->workload ||
            known->signal != contender->signal || other->extent != victim->extent ||
            other->span.first != victim->span.first || other->span.end != victim->span.end)
            continue;
        contender->command = xstrdup(known->command);
        contender->pid = known->pid;
        contender->looked_up = true;
        return 0;
    }
    return tasks_name(analysis->timeline, victim, contender, budget_ns, error);
}

int analysis_name_tasks(Analysis *analysis, Error *error)
{
    int64_t budget_ns = PROCESS_BUDGET_NS;
    int r = 0;
    for (size_t i = 0; r == 0 && i < MIN(analysis->victims.count, MAX_NAMED); i++) {
        Victim *victim = &analysis->victims.items[i];
        if (victim->contenders.count > 0)
            r = name_task(analysis, victim, victim->contenders.items, &budget_ns, error);
    }
    for (size_t i = 0; r == 0 && i < MIN(analysis->suspects.count, MAX_NAMED); i++) {
        const Suspect *suspect = &analysis->suspects.items[i];
        r = name_task(analysis, suspect->victim, suspect->contender, &budget_ns, error);
    }
    return r;
}

static int load_details(Analysis *analysis, Error *error)
{
    bool has[RESOURCE_COUNT] = {0};
    ARRAY_FOREACH (victim, analysis->victims)
        has[victim->resource - resources] = true;
    int r = 0;
    if (has[RESOURCE_IO])
        r = tasks_fill_io(analysis->timeline, error);
    if (r == 0 && (has[RESOURCE_IO] || has[RESOURCE_MEMORY]))
        r = vitals_load(&analysis->vitals, analysis->timeline, error);
    if (r == 0)
        r = placement_load(analysis->timeline, &analysis->placement, error);
    return r;
}

int analysis_run(Analysis *analysis, Timeline *timeline, const MeasuredPart *measured, const BlamedKills *entries,
                 Error *error)
{
    *analysis = (Analysis){.timeline = timeline};
    ARRAY_FOREACH (entry, *entries)
        ARRAY_PUSH(analysis->kills, (BlamedKill){entry->time_ns, xstrdup(entry->cgroup), xstrdup(entry->command),
                                                 entry->pid, entry->count});
    int r = kills_add_counted(timeline, &analysis->kills, error);
    if (r < 0)
        return r;
    analysis->left_out = victims_find(&analysis->victims, timeline, measured, &analysis->kills);
    if (analysis->victims.count == 0)
        return 0;
    r = load_details(analysis, error);
    if (r < 0)
        return r;
    ARRAY_FOREACH (victim, analysis->victims)
        cause_find(analysis->placement, victim);
    drop_weak_contenders(analysis);
    drop_non_victims(analysis);
    ARRAY_FOREACH (victim, analysis->victims)
        if (victim_is_for(victim, RESOURCE_IO))
            name_disks(analysis, victim);
    qsort(analysis->victims.items, analysis->victims.count, sizeof(Victim), compare_victims);
    rank_suspects(analysis);
    ARRAY_FOREACH (workload, timeline->workloads)
        cgroup_naming_add(&analysis->naming, (*workload)->path, (*workload)->label);
    return 0;
}

void analysis_done(Analysis *analysis)
{
    ARRAY_FOREACH (victim, analysis->victims)
        victim_done(victim);
    free(analysis->victims.items);
    free(analysis->suspects.items);
    strings_done(&analysis->own_io);
    kills_done(&analysis->kills);
    cgroup_naming_done(&analysis->naming);
    vitals_done(&analysis->vitals);
    placement_free(analysis->placement);
    *analysis = (Analysis){0};
}

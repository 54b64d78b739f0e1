#include "events/packing.h"

#include "lib/log.h"
#include "lib/text.h"

/* A pending group that has refused this many merges counts as full, which keeps the number of probes linear. */
#define MAX_REFUSALS 16

typedef struct {
    size_t event;
    const Encoding *encoding;
} PackedEvent;

typedef ARRAY(PackedEvent) PackedEvents;
typedef ARRAY(const Candidate *) TrialGroup;

#define SCOPED_ARRAY(Type)                                                                                             \
    static void Type##_done(Type *array)                                                                               \
    {                                                                                                                  \
        free(array->items);                                                                                            \
    }                                                                                                                  \
    DEFINE_SCOPED_VALUE(Type, Type##_done)

SCOPED_ARRAY(PackedEvents)
SCOPED_ARRAY(TrialGroup)
SCOPED_ARRAY(Attrs)

/* Intel's slots event comes first. The rest are sorted by encoding, so that sessions with the same events get identical
 * groups and can share them. */
static int compare_members(const void *left, const void *right)
{
    const PackedEvent *a = left, *b = right;
    int order = (b->encoding->role == ROLE_SLOTS) - (a->encoding->role == ROLE_SLOTS);
    if (order == 0)
        order = attr_compare(&a->encoding->attr, &b->encoding->attr);
    if (order == 0)
        order = (a->event > b->event) - (a->event < b->event);
    return order;
}

/* Each member's `event` is its place in the trial group. */
static PackedEvents members_on(const TrialGroup *trial_group, const char *pmu)
{
    PackedEvents members = {0};
    for (size_t i = 0; i < trial_group->count; i++) {
        const Encoding *encoding = definition_on(&trial_group->items[i]->definition, pmu);
        if (encoding)
            ARRAY_PUSH(members, (PackedEvent){i, encoding});
    }
    if (members.count > 1)
        qsort(members.items, members.count, sizeof(PackedEvent), compare_members);
    return members;
}

static bool runs_on(const Packing *packing, const TrialGroup *trial_group, const Pmu *pmu)
{
    SCOPED(PackedEvents_done) PackedEvents members = members_on(trial_group, pmu->name);
    SCOPED(Attrs_done) Attrs attrs = {0};
    ARRAY_FOREACH (member, members)
        ARRAY_PUSH(attrs, member->encoding->attr);
    const Prober *prober = &packing->checker.prober;

    /* A group that did not fit beside the NMI watchdog is remembered. Otherwise the same request would be grouped
     * differently while another session has the watchdog turned off. */
    const char *what = prober->yielding ? "a task's needs the watchdog's counter" : "needs the watchdog's counter";
    SCOPED(free) char *key = probe_cache_key(what, pmu, attrs.items, attrs.count);
    bool watchdog = pmu->kind == PMU_CORE && nmi_watchdog_is_on();
    if (!watchdog && packing->checker.options.watchdog_free && event_catalog_cache_get(prober->catalog, key)) {
        log_debug("a group of %zu on %s is not tried: it did not fit beside the NMI watchdog", attrs.count, pmu->name);
        return false;
    }
    Fit fit = probe_group(prober, pmu, &attrs);
    if (fit != FIT_RUNS)
        log_debug("probe: a group of %zu on %s %s", attrs.count, pmu->name,
                  fit == FIT_REFUSED ? "is refused by the kernel" : "opens, but others hold its counters");
    if (watchdog)
        event_catalog_cache_set(prober->catalog, key, fit == FIT_NEVER_RUNS);
    return fit == FIT_RUNS;
}

static bool trial_group_runs(const Packing *packing, const TrialGroup *trial_group)
{
    SCOPED(strings_done) Strings tried = {0};
    ARRAY_FOREACH (candidate, *trial_group)
        ARRAY_FOREACH (encoding, (*candidate)->definition.encodings) {
            if (!strings_contain(&tried, encoding->pmu.name) && !runs_on(packing, trial_group, &encoding->pmu))
                return false;
            strings_take_unique(&tried, xstrdup(encoding->pmu.name));
            /* For an uncore event, probing the first box is enough. */
            if (encoding->pmu.kind == PMU_UNCORE)
                break;
        }
    return true;
}

static void add_to_trial(const Packing *packing, const PendingGroup *pending, TrialGroup *trial_group)
{
    ARRAY_FOREACH (event, pending->events)
        ARRAY_PUSH(*trial_group, &packing->events.items[*event]);
}

bool packing_fits(const Packing *packing, const PendingGroup *pending, const Candidates *others)
{
    SCOPED(TrialGroup_done) TrialGroup trial_group = {0};
    if (pending)
        add_to_trial(packing, pending, &trial_group);
    for (size_t i = 0; others && i < others->count; i++)
        ARRAY_PUSH(trial_group, &others->items[i]);
    return trial_group_runs(packing, &trial_group);
}

void packing_join(Packing *packing, PendingGroup *pending, size_t event)
{
    assert(candidate_pmu(&packing->events.items[event]));
    ARRAY_PUSH(pending->events, event);
    packing->events.items[event].grouped = true;
}

static const Pmu *pending_group_pmu(const Packing *packing, const PendingGroup *pending)
{
    return candidate_pmu(&packing->events.items[pending->events.items[0]]);
}

static bool can_merge(const Packing *packing, PendingGroup *into, const PendingGroup *from)
{
    const Pmu *ours = pending_group_pmu(packing, into), *theirs = pending_group_pmu(packing, from);
    if (into->closed || from->closed)
        return false;
    if (pmu_joins_software(ours) && pmu_joins_software(theirs))
        return cpuset_equal(&ours->cpus, &theirs->cpus);
    if (!pmus_same_family(ours, theirs) || into->refusals == MAX_REFUSALS)
        return false;
    SCOPED(TrialGroup_done) TrialGroup trial_group = {0};
    add_to_trial(packing, into, &trial_group);
    add_to_trial(packing, from, &trial_group);
    bool runs = trial_group_runs(packing, &trial_group);
    into->refusals += !runs;
    return runs;
}

/* First fit: fewer groups mean fewer reads a tick, and more time on the counters for each. */
static void merge_pending_groups(Packing *packing)
{
    size_t kept = 0;
    ARRAY_FOREACH (pending, packing->pending_groups) {
        PendingGroup *into = packing->pending_groups.items;
        while (into < packing->pending_groups.items + kept && !can_merge(packing, into, pending))
            into++;
        if (into == packing->pending_groups.items + kept) {
            packing->pending_groups.items[kept++] = *pending;
            continue;
        }
        ARRAY_FOREACH (event, pending->events)
            packing_join(packing, into, *event);
        free(pending->events.items);
    }
    packing->pending_groups.count = kept;
}

static void add_group(Plan *plan, const PendingGroup *pending, const TrialGroup *trial_group, const Pmu *pmu)
{
    SCOPED(PackedEvents_done) PackedEvents members = members_on(trial_group, pmu->name);
    EventGroup group = {.pmu = xstrdup(pmu->name), .kind = pmu->kind, .cpus = pmu->cpus};
    ARRAY_FOREACH (member, members) {
        ARRAY_PUSH(group.members,
                   (GroupMember){.event = pending->events.items[member->event], .attr = member->encoding->attr});
        group.topdown |= member->encoding->role == ROLE_SLOTS;
    }
    ARRAY_PUSH(plan->groups, group);
}

static void add_software_group(const Packing *packing, Plan *plan, const PendingGroup *pending)
{
    EventGroup group = {
        .pmu = xstrdup("software"), .kind = PMU_SOFTWARE, .cpus = pending_group_pmu(packing, pending)->cpus};
    ARRAY_FOREACH (event, pending->events)
        ARRAY_PUSH(
            group.members,
            (GroupMember){.event = *event, .attr = packing->events.items[*event].definition.encodings.items->attr});
    ARRAY_PUSH(plan->groups, group);
}

static void add_hardware_groups(Packing *packing, Plan *plan, const PendingGroup *pending)
{
    SCOPED(TrialGroup_done) TrialGroup trial_group = {0};
    add_to_trial(packing, pending, &trial_group);
    SCOPED(strings_done) Strings done = {0};
    ARRAY_FOREACH (candidate, trial_group)
        ARRAY_FOREACH (encoding, (*candidate)->definition.encodings)
            if (!strings_contain(&done, encoding->pmu.name)) {
                strings_add(&done, encoding->pmu.name);
                add_group(plan, pending, &trial_group, &encoding->pmu);
            }
}

/* Marks a family's groups as crowded, with a note, if they do not all fit the counters at once. */
static void find_multiplexing(Packing *packing, Plan *plan, const Pmu *family)
{
    SCOPED(TrialGroup_done) TrialGroup trial_group = {0};
    size_t pending_groups = 0;
    ARRAY_FOREACH (pending, packing->pending_groups)
        if (pmus_same_family(pending_group_pmu(packing, pending), family)) {
            add_to_trial(packing, pending, &trial_group);
            pending_groups++;
            if (pending->events.count == 1 && !packing_fits(packing, pending, NULL))
                strings_add_unique(&packing->notes,
                                   "others hold or have pinned the counters of %s, so its events may stay "
                                   "unknown; see 'pmuctl doctor'",
                                   family->name);
        }
    if (trial_group_runs(packing, &trial_group))
        return;
    ARRAY_FOREACH (group, plan->groups)
        if (pmus_same_family(&(Pmu){.name = group->pmu, .kind = group->kind}, family))
            group->crowded = true;
    plan->wants_watchdog_counter |= family->kind == PMU_CORE && nmi_watchdog_is_on();
    SCOPED(free) char *name = family->kind == PMU_CORE ? xstrdup("core") : pmu_family(family);
    if (pending_groups > 1)
        strings_add_unique(&packing->notes,
                           "%zu %s events do not fit the free counters at once, so their %zu groups "
                           "may take turns and give scaled counts",
                           trial_group.count, name, pending_groups);
}

void packing_finish(Packing *packing, Plan *plan)
{
    for (size_t event = 0; event < packing->events.count; event++)
        if (!packing->events.items[event].grouped && candidate_pmu(&packing->events.items[event]))
            packing_join(packing, ARRAY_PUSH(packing->pending_groups, (PendingGroup){0}), event);
    merge_pending_groups(packing);

    ARRAY_FOREACH (pending, packing->pending_groups) {
        if (pmu_joins_software(pending_group_pmu(packing, pending)))
            add_software_group(packing, plan, pending);
        else
            add_hardware_groups(packing, plan, pending);
    }
    ARRAY_FOREACH (pending, packing->pending_groups) {
        const Pmu *pmu = pending_group_pmu(packing, pending);
        const PendingGroup *first = packing->pending_groups.items;
        while (!pmus_same_family(pending_group_pmu(packing, first), pmu))
            first++;
        if (first == pending && !pmu_joins_software(pmu))
            find_multiplexing(packing, plan, pmu);
    }
}

void packing_done(Packing *packing)
{
    candidates_done(&packing->events);
    ARRAY_FOREACH (pending, packing->pending_groups)
        free(pending->events.items);
    free(packing->pending_groups.items);
    strings_done(&packing->notes);
}

#include "events/planner.h"

#include "events/libpfm.h"
#include "events/packing.h"
#include "events/resolve.h"
#include "host/shortage.h"
#include "lib/log.h"
#include "lib/text.h"
#include "model/values.h"

#define NO_EVENT SIZE_MAX

struct Planner {
    Packing packing;
    Strings reasons; /* Those that planner_why_not() has handed out. */
};

/* Why events are being added. It decides whether an event that is already planned can be reused. */
typedef enum {
    FOR_USER,
    FOR_BRACES,
    FOR_METRIC,
} Purpose;

Planner *planner_new(EventCatalog *catalog, const Host *host, PlannerOptions options)
{
    Planner *planner = xcalloc(1, sizeof(*planner));
    shortage_forget();
    planner->packing.checker = event_checker_make(catalog, host, options);
    return planner;
}

void planner_free(Planner *planner)
{
    if (!planner)
        return;
    libpfm_unload();
    packing_done(&planner->packing);
    strings_done(&planner->reasons);
    free(planner);
}

static size_t find_named(const Packing *packing, const char *name)
{
    for (size_t event = 0; event < packing->events.count; event++)
        if (text_equal(packing->events.items[event].name, name))
            return event;
    return NO_EVENT;
}

static bool can_stand_in_for(const Candidate *present, const Candidate *wanted, Purpose purpose)
{
    if (text_equal(present->name, wanted->name) && present->definition.absent && wanted->definition.absent)
        return true;
    if (!definitions_equal(&present->definition, &wanted->definition))
        return false;
    if (purpose == FOR_METRIC || text_equal(present->name, wanted->name))
        return true;
    /* A software event under a second name is added again, as that costs no counter. So is one with a name= term. */
    return !present->labelled && !wanted->labelled && !pmu_joins_software(candidate_pmu(wanted));
}

static size_t find_in_pending_group(const Packing *packing, const PendingGroup *pending, const Candidate *wanted,
                                    Purpose purpose)
{
    ARRAY_FOREACH (event, pending->events)
        if (can_stand_in_for(&packing->events.items[*event], wanted, purpose))
            return *event;
    return NO_EVENT;
}

static size_t find_same(const Packing *packing, const Candidate *wanted, Purpose purpose, bool only_ungrouped)
{
    for (size_t event = 0; event < packing->events.count; event++) {
        const Candidate *present = &packing->events.items[event];
        if (!(only_ungrouped && present->grouped) && can_stand_in_for(present, wanted, purpose))
            return event;
    }
    return NO_EVENT;
}

/* Takes the candidate over, and numbers its name if that is in use. */
static size_t add_new(Packing *packing, Candidate *wanted, Purpose purpose)
{
    Candidate added = EXCHANGE(*wanted, (Candidate){0});
    size_t original = find_same(packing, &added, purpose, /* only_ungrouped */ false);
    if (original != NO_EVENT) {
        free(EXCHANGE(added.name, xstrdup(packing->events.items[original].name)));
        added.hidden |= purpose == FOR_METRIC;
    }
    SCOPED(free) char *stem = xstrdup(added.name);
    for (unsigned copy = 2; find_named(packing, added.name) != NO_EVENT || value_find(added.name) >= 0; copy++)
        free(EXCHANGE(added.name, xasprintf("%s#%u", stem, copy)));
    ARRAY_PUSH(packing->events, added);
    return packing->events.count - 1;
}

static size_t reuse(Packing *packing, size_t event, const Candidate *wanted, Purpose purpose)
{
    Candidate *present = &packing->events.items[event];
    if (purpose == FOR_METRIC || wanted->hidden)
        return event;
    if (present->hidden && find_named(packing, wanted->name) == NO_EVENT)
        free(EXCHANGE(present->name, xstrdup(wanted->name)));
    present->hidden = false;
    if (!text_equal(present->name, wanted->name))
        strings_add_unique(&packing->notes, "'%s' is the same event as '%s', and is counted once under that name",
                           wanted->name, present->name);
    return event;
}

static size_t add_or_reuse(Packing *packing, Candidate *wanted, Purpose purpose, bool only_ungrouped)
{
    size_t event = find_same(packing, wanted, purpose, only_ungrouped);
    if (event == NO_EVENT)
        return add_new(packing, wanted, purpose);
    return reuse(packing, event, wanted, purpose);
}

/* Candidates of one family that belong in one group. They are borrowed. */
typedef ARRAY(Candidate *) CandidateSet;

static void candidate_set_done(CandidateSet *set)
{
    free(set->items);
}
DEFINE_SCOPED_VALUE(CandidateSet, candidate_set_done)

/* Whether the set fits into the pending group, or with NULL into a new one. `ret_shared` is how many of its events the
 * group has already. */
static bool can_take(const Packing *packing, const PendingGroup *pending, const CandidateSet *set, Purpose purpose,
                     size_t *ret_shared)
{
    Candidates missing = {0};
    size_t shared = 0;
    ARRAY_FOREACH (wanted, *set) {
        bool repeated = false;
        ARRAY_FOREACH (earlier, missing)
            repeated |= can_stand_in_for(earlier, *wanted, purpose);
        if (pending && find_in_pending_group(packing, pending, *wanted, purpose) != NO_EVENT)
            shared++;
        else if (!repeated)
            ARRAY_PUSH(missing, **wanted);
    }
    bool may_grow = !pending || (shared > 0 && !pending->closed && purpose != FOR_BRACES);
    bool takes = missing.count == 0 || (may_grow && packing_fits(packing, pending, &missing));
    free(missing.items);
    *ret_shared = shared;
    return takes;
}

/* The pending group that already has the most of the set and can take the rest, else a new one. NULL if it fits none.
 */
static PendingGroup *choose_pending_group(Packing *packing, const CandidateSet *set, Purpose purpose, bool insist)
{
    PendingGroup *best = NULL;
    size_t max_shared = 0, shared;
    ARRAY_FOREACH (pending, packing->pending_groups)
        if (can_take(packing, pending, set, purpose, &shared) && shared > max_shared) {
            best = pending;
            max_shared = shared;
        }
    if (best || !(insist || can_take(packing, NULL, set, purpose, &shared)))
        return best;
    return ARRAY_PUSH(packing->pending_groups, (PendingGroup){.closed = purpose == FOR_BRACES});
}

/* Top-down events need Intel's slots event as their leader. Makes one and returns true if the set needs it and lacks
 * it. */
static bool make_leader(const CandidateSet *set, Candidate *ret)
{
    const Candidate *follower = NULL;
    ARRAY_FOREACH (wanted, *set) {
        if (definition_in_role(&(*wanted)->definition, ROLE_SLOTS))
            return false;
        if (definition_in_role(&(*wanted)->definition, ROLE_TOPDOWN))
            follower = *wanted;
    }
    if (!follower)
        return false;
    Encoding slots = *definition_in_role(&follower->definition, ROLE_TOPDOWN);
    slots.role = ROLE_SLOTS;
    slots.attr.config = SLOTS_CONFIG;
    *ret = (Candidate){.name = xstrdup(slots.attr.exclude_kernel ? "slots:u" : "slots"), .hidden = true};
    ARRAY_PUSH(ret->definition.encodings, slots);
    return true;
}

/* Adds the set as one group, and gives the index of each event in `ret_events`. Returns false if they do not fit
 * together. */
static bool add_as_group(Packing *packing, const CandidateSet *set, Purpose purpose, size_t *ret_events)
{
    SCOPED(candidate_done) Candidate leader = {0};
    SCOPED(candidate_set_done) CandidateSet led = {0};
    ARRAY_FOREACH (wanted, *set)
        ARRAY_PUSH(led, *wanted);
    if (make_leader(set, &leader))
        ARRAY_PUSH(led, &leader);

    PendingGroup *pending = choose_pending_group(packing, &led, purpose, /* insist */ set->count == 1);
    for (size_t i = 0; pending && i < led.count; i++) {
        size_t event = find_in_pending_group(packing, pending, led.items[i], purpose);
        if (event != NO_EVENT) {
            reuse(packing, event, led.items[i], purpose);
        } else {
            event = add_or_reuse(packing, led.items[i], purpose, /* only_ungrouped */ true);
            packing_join(packing, pending, event);
        }
        if (i < set->count)
            ret_events[i] = event;
    }
    return pending;
}

/* A single event is put in no group until planner_finish(), so that a later metric or pair of braces can still take it.
 */
static size_t add_alone(Packing *packing, Candidate *wanted, Purpose purpose)
{
    if (!wanted->definition.absent && definition_in_role(&wanted->definition, ROLE_TOPDOWN)) {
        size_t event = NO_EVENT;
        bool grouped = add_as_group(packing, &(CandidateSet){.items = &wanted, .count = 1}, purpose, &event);
        if (grouped)
            return event;
    }
    return add_or_reuse(packing, wanted, purpose, /* only_ungrouped */ false);
}

static void note_split(Packing *packing, const CandidateSet *set)
{
    SCOPED(strings_done) Strings names = {0};
    ARRAY_FOREACH (wanted, *set)
        strings_add(&names, (*wanted)->name);
    SCOPED(free) char *list = strings_join(&names, ",");
    strings_add_unique(&packing->notes, "the group {%s} would never get the counters that it needs, so it was split",
                       list);
}

/* Adds the first candidate and the later ones of its family. Fills their places in `events`. */
static void add_family(Packing *packing, Candidate *wanted, size_t count, Purpose purpose, size_t *events)
{
    SCOPED(candidate_set_done) CandidateSet set = {0};
    const Pmu *pmu = candidate_pmu(wanted);
    ARRAY_PUSH(set, wanted);
    /* Software events are never multiplexed, so they lose nothing by staying in their own group. */
    for (size_t i = 1; pmu && !pmu_joins_software(pmu) && i < count; i++)
        if (events[i] == NO_EVENT && candidate_pmu(&wanted[i]) && pmus_same_family(pmu, candidate_pmu(&wanted[i])))
            ARRAY_PUSH(set, &wanted[i]);

    SCOPED(free) size_t *added = xcalloc(set.count, sizeof(*added));
    bool grouped = false;
    if (set.count > 1)
        grouped = add_as_group(packing, &set, purpose, added);
    if (!grouped && set.count > 1 && purpose == FOR_BRACES)
        note_split(packing, &set);
    for (size_t i = 0; i < set.count; i++) {
        if (!grouped)
            added[i] = add_alone(packing, set.items[i], purpose == FOR_BRACES ? FOR_USER : purpose);
        events[set.items[i] - wanted] = added[i];
    }
}

/* `names` may be NULL. */
static int add_all(Packing *packing, Candidates *wanted, Purpose purpose, bool together, Strings *names, Error *error)
{
    SCOPED(free) size_t *events = xcalloc(wanted->count + 1, sizeof(*events));
    for (size_t i = 0; i < wanted->count; i++)
        events[i] = NO_EVENT;
    for (size_t i = 0; i < wanted->count; i++) {
        if (events[i] == NO_EVENT)
            add_family(packing, &wanted->items[i], together ? wanted->count - i : 1, purpose, &events[i]);
        if (names)
            strings_add(names, packing->events.items[events[i]].name);
    }
    if (packing->events.count > PLAN_MAX_EVENTS)
        return error_set(error, ERROR_LIMIT, "a session may have at most %d events", PLAN_MAX_EVENTS);
    return 0;
}

static bool clashes(const Candidates *others, const Candidate *wanted)
{
    ARRAY_FOREACH (other, *others)
        if ((other->labelled || wanted->labelled) && text_equal(other->name, wanted->name) &&
            !can_stand_in_for(other, wanted, FOR_USER))
            return true;
    return false;
}

static int examine_typed(Packing *packing, const EventSpec *spec, Candidates *wanted, Error *error)
{
    SCOPED(candidate_done) Candidate candidate = {0};
    int r = candidate_check(&packing->checker, spec, &candidate, error);
    if (r < 0)
        return r;
    if (value_find(candidate.name) >= 0 || clashes(&packing->events, &candidate) || clashes(wanted, &candidate))
        return error_set(error, ERROR_USAGE,
                         "two different events would be called '%s'; give one another name=", candidate.name);
    if (candidate.definition.clock && strpbrk(spec->modifiers, "uk"))
        strings_add_unique(&packing->notes, "the kernel counts '%s' in user and kernel mode alike", spec->text);
    if (candidate.definition.kernel_only && text_equal(spec->modifiers, "u") && !candidate.definition.absent)
        strings_add_unique(&packing->notes, "'%s' leaves out the kernel, where such events happen", spec->text);
    ARRAY_PUSH(*wanted, EXCHANGE(candidate, (Candidate){0}));
    return 0;
}

int planner_add_list(Planner *planner, const char *list, Strings *files, Error *error)
{
    Packing *packing = &planner->packing;
    SCOPED(event_specs_done) EventSpecs specs = {0};
    int r = event_list_expand(packing->checker.prober.catalog, list, &specs, error);
    for (size_t next = 0; r >= 0 && next < specs.count;) {
        SCOPED(candidates_done) Candidates wanted = {0};
        unsigned group = specs.items[next].group;
        do {
            const EventSpec *spec = &specs.items[next++];
            if (value_find(spec->text) >= 0)
                strings_take_unique(files, xstrdup(spec->text));
            else
                r = examine_typed(packing, spec, &wanted, error);
        } while (r >= 0 && group && next < specs.count && specs.items[next].group == group);
        if (r >= 0)
            r = add_all(packing, &wanted, group ? FOR_BRACES : FOR_USER, /* together */ true, NULL, error);
    }
    return r;
}

int planner_add_inputs(Planner *planner, const Strings *inputs, bool together, Strings *names, Error *error)
{
    SCOPED(candidates_done) Candidates wanted = {0};
    ARRAY_FOREACH (input, *inputs) {
        int r = candidate_check_text(&planner->packing.checker, *input, ARRAY_PUSH(wanted, (Candidate){0}), error);
        if (r < 0)
            return r;
    }
    return add_all(&planner->packing, &wanted, FOR_METRIC, together, names, error);
}

const char *planner_why_not(Planner *planner, const char *event)
{
    SCOPED(candidate_done) Candidate candidate = {0};
    Error error;
    if (candidate_check_text(&planner->packing.checker, event, &candidate, &error) < 0)
        return *ARRAY_PUSH(planner->reasons, xstrdup(error.message));
    if (!candidate.definition.absent)
        return NULL;
    return *ARRAY_PUSH(planner->reasons, STEAL(candidate.definition.absent));
}

const char *planner_find(Planner *planner, const char *event)
{
    const Packing *packing = &planner->packing;
    size_t found = find_named(packing, event);
    if (found != NO_EVENT && !packing->events.items[found].labelled)
        return packing->events.items[found].definition.absent ? NULL : packing->events.items[found].name;

    SCOPED(candidate_done) Candidate wanted = {0};
    if (event_resolve_text(/* catalog */ NULL, packing->checker.prober.host, event, &wanted.definition) < 0)
        return NULL;
    ARRAY_FOREACH (encoding, wanted.definition.encodings)
        if (packing->checker.rights == RIGHTS_USER_MODE && !encoding->attr.exclude_user)
            modifiers_apply("u", &encoding->attr);
    found = wanted.definition.absent ? NO_EVENT : find_same(packing, &wanted, FOR_METRIC, /* only_ungrouped */ false);
    return found == NO_EVENT ? NULL : packing->events.items[found].name;
}

static int64_t slow_read_ns(const EventChecker *checker, const Candidate *candidate)
{
    const Pmu *pmu = candidate_pmu(candidate);
    if (!checker->options.times_reads || !pmu || (pmu->kind != PMU_CORE && !text_equal(pmu->name, "msr")))
        return 0;
    int64_t ns = probe_read_ns(&checker->prober, &candidate->definition.encodings.items[0]);
    return ns >= MIN_SLOW_READ_NS ? ns : 0;
}

static Event describe(const Candidate *candidate, const Host *host)
{
    const Definition *definition = &candidate->definition;
    return (Event){
        .name = xstrdup(candidate->name),
        .unit = xstrdup(definition->unit ?: ""),
        .scale = definition_scale(definition),
        .gauge = definition->gauge,
        .hidden = candidate->hidden,
        .some_cpus = definition->some_cpus,
        .fraction = definition_in_role(definition, ROLE_TOPDOWN) != NULL,
        .kind = definition->encodings.count > 0 ? definition->encodings.items[0].pmu.kind : PMU_CORE,
        .scope = definition_scope(definition, &host->topology),
        .unsupported = xstrdup(definition->absent),
    };
}

static void log_plan(const Plan *plan)
{
    ARRAY_FOREACH (event, plan->events)
        if (event->unsupported)
            log_debug("event %s is unsupported: %s", event->name, event->unsupported);
    ARRAY_FOREACH (group, plan->groups) {
        SCOPED(strings_done) Strings names = {0};
        ARRAY_FOREACH (member, group->members)
            strings_add(&names, plan->events.items[member->event].name);
        SCOPED(free) char *list = strings_join(&names, ",");
        log_debug("planned a group on %s%s: {%s}", group->pmu, group->crowded ? ", multiplexed" : "", list);
    }
}

int planner_finish(Planner *planner, Plan **ret, Strings *notes, Error *error)
{
    Packing *packing = &planner->packing;
    SCOPED(plan_free) Plan *plan = xcalloc(1, sizeof(*plan));
    packing_finish(packing, plan);
    int r = shortage_check(error);
    if (r < 0)
        return r;
    ARRAY_FOREACH (candidate, packing->events) {
        Event *event = ARRAY_PUSH(plan->events, describe(candidate, packing->checker.prober.host));
        event->slow_read_ns = slow_read_ns(&packing->checker, candidate);
        if (candidate->on_some_cores)
            strings_add_unique(notes, "only some types of core can count '%s'", candidate->name);
        if (candidate->user_only) {
            SCOPED(free) char *why = probe_why_denied(packing->checker.prober.as_task);
            strings_add_unique(notes, "events marked :u leave out the kernel's share: %s", why);
        }
    }
    ARRAY_FOREACH (note, packing->notes)
        strings_take_unique(notes, xstrdup(*note));
    if (log_is_enabled(LOG_DEBUG))
        log_plan(plan);
    *ret = STEAL(plan);
    return 0;
}

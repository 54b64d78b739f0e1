/* A cgroup's values include its descendants', as all of them do. Targets of TARGET_WAIT are of a cgroup's own tasks,
 * and are stored only for the intervals in which those waited for more than a moment: one for the totals, and one for
 * each of the largest holders. Holders that get none are tried again as their whole cgroup, then as the cgroups below
 * its parent, and what is still left shows only in the totals. A cgroup that lived for under a second is known by its
 * parent from the start, as a victim and as a holder. */
#include "collect/cgroup/waits.h"

#include "collect/task/series.h"
#include "lib/clock.h"
#include "lib/text.h"
#include "model/wait_name.h"

/* Of the interval. A cgroup that waits less than the first has no totals, and only holders that reach the second. */
#define MIN_VICTIM_SHARE 0.01
#define MIN_LONE_HOLDER_SHARE 0.001
/* A holder below this share of the interval is small, unless it has this much of its victim's wait. */
#define SMALL_HOLDER_SHARE 0.005
#define LARGE_SHARE_OF_WAIT 0.15
/* Of the victim's wait. A holder must reach the second if it stands for several, or if new targets are running out. */
#define MIN_HOLDER_SHARE 0.005
#define MAJOR_HOLDER_SHARE 0.05

#define BRIEF_LIFE_NS NS_PER_S
#define NEW_LIFE_NS NS_PER_MINUTE
#define MAX_LEVELS_FOLDED 3

/* The victims of an interval share MAX_HOLDERS, within these bounds for each. */
#define MAX_HOLDERS 2048
#define MIN_HOLDERS_EACH 3
#define MAX_HOLDERS_EACH 40
/* A holder's target is remembered for minutes, so these bound the memory. */
#define NEW_HOLDERS_AT_ONCE 8192
#define NEW_HOLDERS_PER_S 32

static const ValueId wait_values[] = {
    VALUE_CPU_WAIT,        VALUE_CPU_WAIT_NEIGHBOURS, VALUE_CPU_WAIT_SELF, VALUE_CPU_WAIT_QUOTA,
    VALUE_CPU_WAIT_KERNEL, VALUE_CPU_WAIT_STEAL,      VALUE_CPU_WAITS_1MS, VALUE_CPU_WAIT_UNATTRIBUTED,
    VALUE_CPU_WAITS_10MS,  VALUE_CPU_WAITS_100MS,
};

typedef struct {
    CountedCgroup *victim;
    WaitCause cause;
    HolderRole role;
    Cgroup *holder; /* NULL for the kernel. */
    char command[HOOK_NAME_BYTES + 1];
    uint64_t ns;
} HolderCandidate;

struct WaitReporter {
    SourceContext *context;
    CountedSet *set;
    Subscription *subscription;
    ValueColumns columns;
    TaskSeriesSet series;
    ARRAY(HolderCandidate) candidates;
    double new_holders_left;

    /* Of the present interval. */
    int64_t now_ns;
    bool complete;
    size_t holders_each;
    uint64_t small_ns;
};

bool session_wants_waits(const SourceContext *context)
{
    return source_value_columns(context, wait_values, LENGTH_OF(wait_values)).any;
}

WaitReporter *wait_reporter_new(SourceContext *context, CountedSet *set, Subscription *subscription)
{
    WaitReporter *reporter = xcalloc(1, sizeof(*reporter));
    *reporter = (WaitReporter){.context = context,
                               .set = set,
                               .subscription = subscription,
                               .columns = source_value_columns(context, wait_values, LENGTH_OF(wait_values)),
                               .series = {.builder = context->builder, .kind = TARGET_WAIT},
                               .new_holders_left = NEW_HOLDERS_AT_ONCE};
    return reporter;
}

void wait_reporter_free(WaitReporter *reporter)
{
    if (!reporter)
        return;
    series_set_done(&reporter->series);
    free(reporter->candidates.items);
    free(reporter);
}

void wait_reporter_declare_columns(const WaitReporter *reporter, Target *cgroup)
{
    value_columns_declare(&reporter->columns, cgroup);
}

/* Values. */

static void add_value(const WaitReporter *reporter, uint32_t target, ValueId value, uint64_t amount, bool complete)
{
    Tally tally = {.count = amount, .value = amount, .measured = amount > 0, .missing = !complete};
    if (reporter->columns.of[value] >= 0)
        builder_add_tally(reporter->context->builder, target, reporter->columns.of[value], &tally);
}

/* The running sum is rounded, and not each part, so that the parts add up to the total. */
static void add_causes(const WaitReporter *reporter, uint32_t target, const WaitTotals *totals, bool complete)
{
    uint64_t sum_ns = 0, sum_us = 0;
    add_value(reporter, target, VALUE_CPU_WAIT, us_from_ns(totals->total_ns), complete);
    for (WaitCause cause = 0; cause < WAIT_CAUSE_COUNT; cause++) {
        sum_ns =
            cause == WAIT_UNATTRIBUTED ? totals->total_ns : MIN(sum_ns + totals->cause_ns[cause], totals->total_ns);
        add_value(reporter, target, value_of_wait_cause(cause), us_from_ns(sum_ns) - sum_us, complete);
        sum_us = us_from_ns(sum_ns);
    }
}

void wait_reporter_add_values(const WaitReporter *reporter, const CountedCgroup *cgroup, bool complete)
{
    const WaitTotals *totals = &cgroup->usage->waits;
    add_causes(reporter, cgroup->target, totals, complete);
    for (size_t i = 0; i < LONG_WAIT_CLASSES; i++)
        add_value(reporter, cgroup->target, VALUE_CPU_WAITS_1MS + i, totals->long_waits[i], complete);
}

/* Targets. */

static Cgroup *first_lasting(Cgroup *cgroup)
{
    while (cgroup->parent && cgroup->born_ns && cgroup->gone_ns && cgroup->gone_ns - cgroup->born_ns < BRIEF_LIFE_NS)
        cgroup = cgroup->parent;
    return cgroup;
}

/* The counted cgroup under which a cgroup's own waits are stored, or NULL. */
static CountedCgroup *stored_under(const WaitReporter *reporter, Cgroup *cgroup)
{
    return counted_set_nearest(reporter->set, first_lasting(cgroup)) ?: counted_set_nearest(reporter->set, cgroup);
}

static const char *counted_label(const WaitReporter *reporter, const CountedCgroup *cgroup)
{
    return builder_target(reporter->context->builder, cgroup->target)->label;
}

/* Shows the series, with this label if it has another one. Returns its target's id. */
static uint32_t show_series(WaitReporter *reporter, TaskSeries *series, const char *label)
{
    series_set_show(&reporter->series, series);
    if (label && !text_equal(label, series->target->label)) {
        Target *renamed = target_copy(series->target);
        free(EXCHANGE(renamed->label, xstrdup(label)));
        series_set_put(&reporter->series, &series->id, renamed);
    }
    return series->target->id;
}

static Target *new_target(const CountedCgroup *victim, const WaitName *name)
{
    SCOPED(free) char *text = wait_name_format(name);
    Target *target = target_new(TARGET_WAIT, text);
    target->parent = victim->id;
    return target;
}

static void add_totals(WaitReporter *reporter, const CountedCgroup *victim)
{
    TaskId id = {.cgroup = victim->node};
    TaskSeries *series = series_set_find(&reporter->series, &id);
    if (!series) {
        Target *target = new_target(victim, &(WaitName){.victim = victim->path, .is_total = true});
        for (ValueId value = VALUE_CPU_WAIT; value < VALUE_CPU_WAITS_1MS; value++)
            if (reporter->columns.of[value] >= 0)
                columns_add(&target->columns, reporter->columns.of[value]);
        series = series_set_put(&reporter->series, &id, target);
    }
    uint32_t target = show_series(reporter, series, counted_label(reporter, victim));
    add_causes(reporter, target, &victim->usage->own_waits, reporter->complete);
}

static uint64_t holder_id(const HolderCandidate *candidate)
{
    return candidate->holder ? candidate->holder->id : 0;
}

/* A series set knows its series by a TaskId, whose numbers here stand for the holder. */
static TaskId series_id(const HolderCandidate *candidate)
{
    TaskId id = {.cgroup = candidate->victim->node,
                 .named = true,
                 .pid = (pid_t)(candidate->cause * HOLDER_ROLE_COUNT + candidate->role),
                 .start_ticks = holder_id(candidate)};
    memcpy(id.name, candidate->command, sizeof(id.name));
    return id;
}

static Target *new_holder_target(const WaitReporter *reporter, const HolderCandidate *candidate, bool counted)
{
    WaitName name = {.victim = candidate->victim->path,
                     .cause = candidate->cause,
                     .role = candidate->role,
                     .holder = candidate->holder ? candidate->holder->path : "",
                     .command = candidate->command};
    Target *target = new_target(candidate->victim, &name);
    columns_add(&target->columns, reporter->columns.of[VALUE_CPU_WAIT]);
    target->key = counted ? candidate->holder->id : 0;
    return target;
}

static bool try_holder(WaitReporter *reporter, const HolderCandidate *candidate, double min_share, size_t max_holders)
{
    CgroupUsage *usage = candidate->victim->usage;
    double share = (double)candidate->ns / (double)usage->own_waits.total_ns;
    if (share < min_share || usage->holders >= max_holders)
        return false;
    const CountedCgroup *counted = candidate->holder ? map_get(&reporter->set->by_id, candidate->holder->id) : NULL;
    TaskId id = series_id(candidate);
    TaskSeries *series = series_set_find(&reporter->series, &id);
    if (series && series->shown_ns == reporter->now_ns)
        return false; /* A frame has one sample of it. */
    if (!series) {
        if (reporter->new_holders_left < (share < MAJOR_HOLDER_SHARE ? NEW_HOLDERS_AT_ONCE / 2 : 1))
            return false;
        reporter->new_holders_left--;
        series = series_set_put(&reporter->series, &id, new_holder_target(reporter, candidate, counted != NULL));
    }
    usage->holders++;
    SCOPED(cgroup_names_done) CgroupNames names = {0};
    if (candidate->holder && !counted)
        names = subscription_names(reporter->subscription, candidate->holder);
    uint32_t target = show_series(reporter, series, counted ? counted_label(reporter, counted) : names.label);
    add_value(reporter, target, VALUE_CPU_WAIT, candidate->ns / NS_PER_US, reporter->complete);
    return true;
}

static int compare_holders(const void *left, const void *right)
{
    const HolderCandidate *a = left, *b = right;
    int order = ORDER(a->victim->id, b->victim->id) ?: ORDER(holder_id(a), holder_id(b));
    order = order ?: ORDER(a->cause, b->cause) ?: ORDER(a->role, b->role);
    return order ?: memcmp(a->command, b->command, sizeof(a->command));
}

static int compare_waits(const void *left, const void *right)
{
    const HolderCandidate *a = left, *b = right;
    return ORDER(b->ns, a->ns) ?: compare_holders(left, right);
}

static void merge_candidates(WaitReporter *reporter)
{
    HolderCandidate *items = reporter->candidates.items;
    qsort(items, reporter->candidates.count, sizeof(*items), compare_holders);
    size_t last = 0;
    for (size_t i = 1; i < reporter->candidates.count; i++) {
        if (compare_holders(&items[last], &items[i]) == 0)
            items[last].ns += items[i].ns;
        else
            items[++last] = items[i];
    }
    reporter->candidates.count = last + 1;
}

/* Makes it stand for its whole cgroup or, if it does so already, for the cgroups below the parent. Returns false if it
 * is then simply the rest. */
static bool widen(HolderCandidate *candidate)
{
    if (candidate->cause != WAIT_CGROUP)
        return false;
    if (*candidate->command) {
        memset(candidate->command, 0, sizeof(candidate->command));
        return true;
    }
    candidate->holder = candidate->holder->parent;
    candidate->role = HOLDER_BELOW;
    return candidate->holder && candidate->holder->parent;
}

/* Most holders are small. Their order puts those next to each other that become one, so this needs no sorting. */
static void widen_small(WaitReporter *reporter)
{
    HolderCandidate *kept = reporter->candidates.items;
    ARRAY_FOREACH (candidate, reporter->candidates) {
        bool is_small =
            candidate->ns < reporter->small_ns &&
            (double)candidate->ns < LARGE_SHARE_OF_WAIT * (double)candidate->victim->usage->own_waits.total_ns;
        bool stays = !is_small || widen(candidate);
        if (stays && kept > reporter->candidates.items && compare_holders(kept - 1, candidate) == 0)
            kept[-1].ns += candidate->ns;
        else if (stays)
            *kept++ = *candidate;
    }
    reporter->candidates.count = kept - reporter->candidates.items;
}

static void add_holders(WaitReporter *reporter)
{
    if (reporter->candidates.count == 0)
        return;
    merge_candidates(reporter);
    widen_small(reporter); /* To their cgroups, */
    widen_small(reporter); /* and to their parents. */
    for (size_t level = 0; level <= MAX_LEVELS_FOLDED && reporter->candidates.count > 0; level++) {
        merge_candidates(reporter);
        qsort(reporter->candidates.items, reporter->candidates.count, sizeof(HolderCandidate), compare_waits);
        size_t left = 0;
        ARRAY_FOREACH (candidate, reporter->candidates) {
            bool added = try_holder(reporter, candidate, level == 0 ? MIN_HOLDER_SHARE : MAJOR_HOLDER_SHARE,
                                    reporter->holders_each + level);
            if (!added && widen(candidate))
                reporter->candidates.items[left++] = *candidate;
        }
        reporter->candidates.count = left;
    }
    reporter->candidates.count = 0;
}

static void add_candidate(WaitReporter *reporter, CountedCgroup *victim, const HolderRow *row)
{
    HolderCandidate candidate = {.victim = victim, .cause = row->cause, .ns = row->ns};
    memcpy(candidate.command, row->command, sizeof(candidate.command));
    if (row->cause == WAIT_SELF) {
        candidate.holder = victim->node;
    } else if (row->holder) {
        candidate.holder = first_lasting(row->holder);
        if (candidate.holder != row->holder)
            candidate.role = HOLDER_BELOW;
        else if (row->holder->born_ns && reporter->now_ns - row->holder->born_ns < NEW_LIFE_NS)
            candidate.role = HOLDER_NEW;
    }
    ARRAY_PUSH(reporter->candidates, candidate);
}

static void add_targets(WaitReporter *reporter, const WaitRows *rows, int64_t length_ns)
{
    uint64_t min_ns = (uint64_t)(MIN_VICTIM_SHARE * (double)length_ns) + 1;
    size_t victims = 0;
    ARRAY_FOREACH (cgroup, reporter->set->ran) {
        if ((*cgroup)->usage->own_waits.total_ns < min_ns)
            continue;
        add_totals(reporter, *cgroup);
        victims++;
    }
    reporter->holders_each = MIN(MAX(MAX_HOLDERS / MAX(victims, 1), MIN_HOLDERS_EACH), MAX_HOLDERS_EACH);
    reporter->small_ns = (uint64_t)(SMALL_HOLDER_SHARE * (double)length_ns);
    uint64_t min_lone_ns = (uint64_t)(MIN_LONE_HOLDER_SHARE * (double)length_ns) + 1;
    ARRAY_FOREACH (row, rows->holders) {
        if (victims == 0 && row->ns < min_lone_ns)
            continue;
        CountedCgroup *victim = stored_under(reporter, rows->victims.items[row->victim].cgroup);
        if (victim && (victim->usage->own_waits.total_ns >= min_ns || row->ns >= min_lone_ns))
            add_candidate(reporter, victim, row);
    }
    add_holders(reporter);
}

void wait_reporter_read(WaitReporter *reporter, const WaitRows *rows, int64_t now_ns, bool complete)
{
    ARRAY_FOREACH (row, rows->victims) {
        CountedCgroup *cgroup = stored_under(reporter, row->cgroup);
        if (cgroup)
            wait_totals_add(&counted_set_usage(reporter->set, cgroup)->own_waits, &row->totals);
        cgroup = counted_set_nearest(reporter->set, row->cgroup);
        for (; cgroup; cgroup = counted_set_parent(reporter->set, cgroup))
            wait_totals_add(&counted_set_usage(reporter->set, cgroup)->waits, &row->totals);
    }

    int64_t length_ns = now_ns - EXCHANGE(reporter->now_ns, now_ns);
    double earned = (double)length_ns * NEW_HOLDERS_PER_S / NS_PER_S;
    reporter->new_holders_left = MIN(reporter->new_holders_left + earned, NEW_HOLDERS_AT_ONCE);
    reporter->complete = complete;
    series_set_begin_interval(&reporter->series, now_ns);
    if (reporter->columns.of[VALUE_CPU_WAIT] >= 0)
        add_targets(reporter, rows, length_ns);
    series_set_end_interval(&reporter->series);
}

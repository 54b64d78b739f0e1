/* A comparison has a dozen rows or hundreds, and judged alone one in twenty would seem to have changed. So they share
 * ERROR_RATE, by Holm's step-down procedure, which holds however the rows are correlated. The shares are unequal: the
 * main rows have most of it, so that counting more events hardly makes a change in time harder to find. */
#include "client/measure/comparison.h"

#include <math.h>

#include "client/display/column_facts.h"
#include "lib/text.h"

#define SHARE_OF_MAIN_ROWS 0.8

bool sides_are_paired(const Side *a, const Side *b)
{
    return a->pairing && text_equal(a->pairing, b->pairing);
}

static void measure_change(const Side *first, const Side *other, Change *change)
{
    const Samples *before = change->before, *after = change->after;
    change->contrast = (Contrast){NAN, NAN, NAN, NAN};
    if (!before || !after || !value_has_number(&before->overall) || !value_has_number(&after->overall))
        change->doubt = "it was not measured on both sides";
    else if (before->overall.quality == QUALITY_PARTIAL || after->overall.quality == QUALITY_PARTIAL)
        change->doubt = "its count is partial";
    else if (!text_equal(before->unit, after->unit))
        change->doubt = "the units differ";
    if (change->doubt)
        return;

    Sampled a = {before->overall.real, &before->values}, b = {after->overall.real, &after->values};
    bool paired = sides_are_paired(first, other) && before->values.count == after->values.count;
    change->contrast =
        paired ? contrast_paired(a, b, first->at_planned_end && other->at_planned_end) : contrast_apart(a, b);
    if (before->exit_status != after->exit_status || before->exit_status == MIXED_STATUSES)
        change->doubt = "the runs exited with different statuses";
    else if (before->outlived != after->outlived)
        change->doubt = "one side left children running, whose work is not in it";
    else if (isnan(change->contrast.chance))
        change->doubt = paired ? "it takes five or more rounds" : "it takes two or more runs or intervals on each side";
}

static Concern concern_of(const Comparison *comparison, const Change *change)
{
    ARRAY_FOREACH (limit, *comparison->limits)
        if (change_limit_covers(limit, change->phase, change->name))
            return CONCERN_LIMITED;
    const char *name = name_without_topic(change->name);
    bool is_cpu_use = column_is(name, TRAIT_CPU_USE) || column_is(name, TRAIT_UTILIZATION);
    /* A command's CPUs in use are its CPU time over its elapsed time. A recording's are its CPU time. */
    bool of_runs = comparison->sides[0].is_runs || comparison->sides[0].is_file;
    if (strstr(change->unit, "/s") || (of_runs && is_cpu_use && !column_is(name, TRAIT_CPU_TIME)))
        return CONCERN_RATE;
    if (is_cpu_use || (of_runs && column_is(name, TRAIT_ELAPSED)))
        return change->phase ? CONCERN_TIME_IN_PHASE : CONCERN_TIME;
    bool is_size = column_is(name, TRAIT_OF_EXIT) && !column_is(name, TRAIT_CPU_TIME);
    bool is_work = is_size || column_is(name, TRAIT_INSTRUCTIONS) || column_is(name, TRAIT_CYCLES);
    return is_work && !change->phase ? CONCERN_WORK : CONCERN_OTHER;
}

static void add_change(Comparison *comparison, Change change)
{
    const Samples *either = change.before ?: change.after;
    if (change.phase && column_is(either->name, TRAIT_OF_EXIT))
        return;
    const Side *first = &comparison->sides[0], *other = &comparison->sides[change.side];
    change.name = either->name;
    change.unit = either->unit;
    measure_change(first, other, &change);
    change.doubt = first->failure ?: other->failure ?: change.doubt;
    change.concern = concern_of(comparison, &change);
    change.is_main = change.concern <= CONCERN_TIME;
    ARRAY_PUSH(comparison->changes, change);
}

static void add_changes(Comparison *comparison, size_t side, const char *phase, const SampleSet *before,
                        const SampleSet *after)
{
    ARRAY_FOREACH (samples, *before) {
        const Samples *other = samples_find(after, samples->name);
        if (samples->overall.present || (other && other->overall.present))
            add_change(comparison, (Change){.side = side, .phase = phase, .before = samples, .after = other});
    }
    ARRAY_FOREACH (samples, *after)
        if (samples->overall.present && !samples_find(before, samples->name))
            add_change(comparison, (Change){.side = side, .phase = phase, .after = samples});
}

static const SampleSet *find_phase(const Side *side, const char *label)
{
    ARRAY_FOREACH (phase, side->phases)
        if (text_equal(phase->label, label))
            return &phase->samples;
    return NULL;
}

static void add_side(Comparison *comparison, size_t side)
{
    const Side *first = &comparison->sides[0], *other = &comparison->sides[side];
    const SampleSet none = {0};
    add_changes(comparison, side, NULL, &first->samples, &other->samples);
    if (first->phases.count == 0 || other->phases.count == 0)
        return;
    ARRAY_FOREACH (phase, first->phases)
        add_changes(comparison, side, phase->label, &phase->samples, find_phase(other, phase->label) ?: &none);
    ARRAY_FOREACH (phase, other->phases)
        if (!find_phase(first, phase->label))
            add_changes(comparison, side, phase->label, &none, &phase->samples);
}

typedef struct {
    Change *change;
    double weight;
    bool rejected;
} Hypothesis;

static size_t topic_length(const Change *change)
{
    return name_without_topic(change->name) - change->name;
}

static int compare_topics(const void *left, const void *right)
{
    const Change *a = ((const Hypothesis *)left)->change, *b = ((const Hypothesis *)right)->change;
    size_t length = topic_length(a), other = topic_length(b);
    return length == other ? strncmp(a->name, b->name, length) : (length > other) - (length < other);
}

static int compare_evidence(const void *left, const void *right)
{
    const Hypothesis *a = left, *b = right;
    double of_a = a->change->contrast.chance / a->weight, of_b = b->change->contrast.chance / b->weight;
    return (of_a > of_b) - (of_a < of_b);
}

static void reject_by_holm(Hypothesis *family, size_t count)
{
    size_t main_rows = 0;
    for (size_t i = 0; i < count; i++)
        main_rows += family[i].change->is_main;
    double unspent = 0;
    for (Hypothesis *each = family; each < family + count; each++) {
        each->weight =
            each->change->is_main ? SHARE_OF_MAIN_ROWS / main_rows : (1 - SHARE_OF_MAIN_ROWS) / (count - main_rows);
        unspent += each->weight;
    }
    qsort(family, count, sizeof(*family), compare_evidence);
    bool rejects = true;
    for (Hypothesis *each = family; each < family + count; each++) {
        rejects &= each->change->contrast.chance * unspent <= ERROR_RATE * each->weight;
        each->rejected = rejects;
        unspent -= each->weight;
    }
}

static ChangeVerdict verdict_of(const Contrast *contrast, bool has_changed)
{
    if (has_changed)
        return contrast->change > 0 ? VERDICT_HIGHER : VERDICT_LOWER;
    return contrast_is_narrow(contrast) ? VERDICT_SAME : VERDICT_UNKNOWN;
}

static void judge_changes(Comparison *comparison)
{
    SCOPED(free) Hypothesis *family = xcalloc(comparison->changes.count + 1, sizeof(*family));
    size_t count = 0;
    ARRAY_FOREACH (change, comparison->changes) {
        change->verdict = VERDICT_UNKNOWN;
        if (!change->doubt)
            family[count++].change = change;
    }
    reject_by_holm(family, count);
    for (size_t i = 0; i < count; i++)
        family[i].change->stands_out = family[i].rejected;

    /* Each topic of a file is a benchmark, whose verdicts should not depend on how many others the file has. */
    qsort(family, count, sizeof(*family), compare_topics);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && compare_topics(&family[first], &family[end]) == 0)
            end++;
        reject_by_holm(family + first, end - first);
    }
    for (Hypothesis *each = family; each < family + count; each++)
        each->change->verdict = verdict_of(&each->change->contrast, each->rejected || each->change->stands_out);
}

Comparison comparison_make(const Side *sides, size_t count, const ChangeLimits *limits)
{
    Comparison comparison = {.sides = sides, .side_count = count, .limits = limits};
    for (size_t side = 1; side < count; side++)
        add_side(&comparison, side);
    bool has_main = false;
    ARRAY_FOREACH (change, comparison.changes)
        has_main |= change->is_main;
    ARRAY_FOREACH (change, comparison.changes)
        change->is_main |= !has_main && !change->phase;
    judge_changes(&comparison);
    return comparison;
}

void comparison_done(Comparison *comparison)
{
    free(comparison->changes.items);
}

char *change_title(const Change *change)
{
    if (text_equal(change->phase, "-"))
        return xasprintf("%s outside the phases", change->name);
    return change->phase ? xasprintf("%s in phase %s", change->name, change->phase) : xstrdup(change->name);
}

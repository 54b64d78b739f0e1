#include "client/measure/comparison.h"

#include <math.h>

#include "client/display/column_facts.h"
#include "client/measure/measurements.h"
#include "lib/log.h"
#include "lib/nearest.h"
#include "lib/number.h"
#include "lib/text.h"

#define MAX_NAMED 4

const char *const verdict_names[] = {"same", "higher", "lower", "unknown"};

static bool is_whole(const Samples *samples)
{
    return samples && samples->overall.present && samples->overall.quality <= QUALITY_SCALED;
}

static Change compare(const Samples *before, const Samples *after)
{
    const Samples *either = before ?: after;
    Change change = {either->name, either->unit, before, after, NAN, NAN, NAN, VERDICT_UNKNOWN, "not measured in both"};
    if (!is_whole(before) || !is_whole(after))
        return change;
    change.doubt = "the units differ";
    if (!text_equal(before->unit, after->unit))
        return change;

    Estimate a = samples_estimate(before), b = samples_estimate(after);
    double difference = after->overall.real - before->overall.real, margin = estimate_margin_of_difference(&a, &b);
    double percent = fabs(before->overall.real) / 100;
    bool nothing = difference == 0 && margin == 0;
    change.change = difference == 0 ? 0 : difference / percent;
    change.low = nothing ? 0 : (difference - margin) / percent;
    change.high = nothing ? 0 : (difference + margin) / percent;
    change.doubt = isnan(margin) ? "it takes two or more runs or intervals on each side" : NULL;
    if (!change.doubt)
        change.verdict = fabs(difference) <= margin ? VERDICT_SAME : difference > 0 ? VERDICT_HIGHER : VERDICT_LOWER;
    return change;
}

Changes changes_between(const SampleSet *before, const SampleSet *after)
{
    Changes changes = {0};
    ARRAY_FOREACH (samples, *before) {
        const Samples *other = samples_find(after, samples->name);
        if (samples->overall.present || (other && other->overall.present))
            ARRAY_PUSH(changes, compare(samples, other));
    }
    ARRAY_FOREACH (samples, *after)
        if (samples->overall.present && !samples_find(before, samples->name))
            ARRAY_PUSH(changes, compare(NULL, samples));
    return changes;
}

static int compare_sizes(const void *left, const void *right)
{
    double a = fabs((*(const Change *const *)left)->change), b = fabs((*(const Change *const *)right)->change);
    return (a < b) - (a > b);
}

static char *topdown_sentence(const Changes *changes, const Strings *topdown)
{
    const Change *most = NULL;
    double max_growth = 0;
    ARRAY_FOREACH (change, *changes) {
        if (change->verdict != VERDICT_HIGHER || !strings_contain(topdown, change->name))
            continue;
        double growth = change->after->overall.real - change->before->overall.real;
        if (growth > max_growth) {
            most = change;
            max_growth = growth;
        }
    }
    if (!most)
        return xstrdup("");
    return xasprintf(" Of the top-down categories, %s grew most: from %.1f%s to %.1f%s.", most->name,
                     most->before->overall.real, most->unit, most->after->overall.real, most->unit);
}

char *changes_verdict(const Changes *changes, const Strings *topdown)
{
    SCOPED(free) const Change **changed = xcalloc(changes->count, sizeof(*changed));
    size_t count = 0, judged = 0;
    const char *doubt = "nothing was measured";
    ARRAY_FOREACH (change, *changes) {
        judged += change->verdict != VERDICT_UNKNOWN;
        if (change->verdict == VERDICT_HIGHER || change->verdict == VERDICT_LOWER)
            changed[count++] = change;
        if (change == changes->items || !isnan(change->change))
            doubt = change->doubt;
    }
    if (judged == 0)
        return xasprintf("Cannot tell: %s.", doubt);
    if (count == 0)
        return xstrdup("No change stands out from the noise.");

    qsort(changed, count, sizeof(*changed), compare_sizes);
    SCOPED(strings_done) Strings parts = {0};
    for (size_t i = 0; i < MIN(count, MAX_NAMED); i++) {
        const char *direction = changed[i]->verdict == VERDICT_HIGHER ? "rose" : "fell";
        if (isfinite(changed[i]->change))
            strings_add_unique(&parts, "%s %s by %.1f%%", changed[i]->name, direction, fabs(changed[i]->change));
        else
            strings_add_unique(&parts, "%s %s from 0", changed[i]->name, direction);
    }
    if (count > MAX_NAMED)
        strings_add_unique(&parts, "and %zu more", count - MAX_NAMED);
    SCOPED(free) char *list = strings_join(&parts, ", "), *category = topdown_sentence(changes, topdown);
    return xasprintf("Changed: %s.%s", list, category);
}

/* A regression is a significant change whose estimate is past the limit. A pass needs the whole interval within it. */
static int judge(const Change *change, double limit, bool falls)
{
    double moved = falls ? -change->change : change->change, at_most = falls ? -change->low : change->high;
    const char *direction = falls ? "fell" : "rose";
    if (change->verdict == (falls ? VERDICT_LOWER : VERDICT_HIGHER) && moved > limit) {
        log_error("regression: %s %s by %.2f%%, and the limit is %g%%", change->name, direction, moved, limit);
        return EXIT_REGRESSION;
    }
    if (at_most <= limit)
        return 0;
    log_error("cannot tell whether %s %s by more than %g%%: %s", change->name, direction, limit,
              change->doubt ?: "the noise is too wide; measure more runs");
    return EXIT_UNMEASURABLE;
}

int changes_check_limit(const Changes *changes, const char *limit, bool falls, Error *error)
{
    const char *equals = strrchr(limit, '='), *rest = equals ? equals + 1 : "";
    long double percent;
    bool has_number = decimal_read(&rest, &percent);
    if (!has_number || !text_equal(rest, "%"))
        return error_set(error, ERROR_USAGE, "write the limit '%s' as NAME=PERCENT, such as instructions=2%%", limit);
    if (!changes)
        return 0;
    SCOPED(free) char *name = xstrndup(limit, equals - limit);

    int status = -1;
    Nearest nearest = {.typed = name};
    ARRAY_FOREACH (change, *changes) {
        const char *separator = strstr(change->name, TOPIC_SEPARATOR);
        const char *bare = separator ? separator + strlen(TOPIC_SEPARATOR) : change->name;
        nearest_offer(&nearest, bare);
        if (!text_equal(change->name, name) && !text_equal(bare, name) && !column_is_user_mode_of(bare, name))
            continue;
        int judgement = judge(change, percent, falls);
        status = MAX(status, judgement);
    }
    if (status >= 0)
        return status;
    /* Not bad usage: a machine without the event leaves it out of its measurements, and CI must hear of that. */
    if (nearest.choice[0] && 2 * nearest.distance <= strlen(name))
        log_error("cannot tell: neither side has '%s'; did you mean '%s'?", name, nearest.choice);
    else
        log_error("cannot tell: neither side has '%s'", name);
    return EXIT_UNMEASURABLE;
}

#include "client/measure/gate.h"

#include <math.h>

#include "lib/nearest.h"

/* A change is known well enough once its interval reaches at most this share of it either way. */
#define PRECISION 0.5

/* A contrast in the direction that a limit forbids. */
typedef struct {
    double moved, at_least, at_most;
} Excess;

static Excess excess_of(const Change *change, const ChangeLimit *limit)
{
    const Contrast *contrast = &change->contrast;
    if (limit->falls)
        return (Excess){-contrast->change, -contrast->high, -contrast->low};
    return (Excess){contrast->change, contrast->low, contrast->high};
}

/* A regression is a sure change whose estimate is past the limit. A pass needs the whole interval within it. */
static int status_of(const Change *change, const ChangeLimit *limit)
{
    Excess excess = excess_of(change, limit);
    if (change->stands_out && excess.moved > limit->percent)
        return EXIT_REGRESSION;
    return !change->doubt && excess.at_most <= limit->percent ? 0 : EXIT_UNMEASURABLE;
}

static int judge_change(const Comparison *comparison, const Change *change, const ChangeLimit *limit, Strings *findings)
{
    int status = status_of(change, limit);
    SCOPED(free) char *title = change_title(change);
    if (comparison->side_count > 2)
        free(EXCHANGE(title, xasprintf("%c's %s", side_letter(change->side), title)));
    const char *direction = limit->falls ? "fell" : "rose";
    double moved = excess_of(change, limit).moved;
    if (status == EXIT_REGRESSION && !isfinite(moved))
        strings_add_unique(findings, "regression: %s %s from 0", title, direction);
    else if (status == EXIT_REGRESSION)
        strings_add_unique(findings, "regression: %s %s by %.2f%%, and the limit is %g%%", title, direction, moved,
                           limit->percent);
    else if (status == EXIT_UNMEASURABLE)
        strings_add_unique(findings, "cannot tell whether %s %s by more than %g%%: %s", title, direction,
                           limit->percent, change->doubt ?: "the noise is too wide; measure for longer");
    return status;
}

static int judge_limit(const Comparison *comparison, const ChangeLimit *limit, Strings *findings)
{
    int highest = -1;
    Nearest nearest = {.typed = limit->name};
    ARRAY_FOREACH (change, comparison->changes) {
        nearest_offer(&nearest, name_without_topic(change->name));
        if (!change_limit_covers(limit, change->phase, change->name))
            continue;
        int status = judge_change(comparison, change, limit, findings);
        highest = MAX(highest, status);
    }
    if (highest >= 0)
        return highest;
    /* Not bad usage: a machine without the event leaves it out of its measurements, and CI must hear of that. */
    if (comparison->changes.count > 0)
        strings_add_unique(findings, "cannot tell: neither side has '%s'%s", limit->name,
                           nearest_advice(&nearest).text);
    else
        strings_add(findings, "cannot tell: nothing was measured");
    return EXIT_UNMEASURABLE;
}

int gate_judge(const Comparison *comparison, Strings *findings)
{
    int highest = 0;
    ARRAY_FOREACH (limit, *comparison->limits) {
        int status = judge_limit(comparison, limit, findings);
        highest = MAX(highest, status);
    }
    return highest;
}

char *gate_describe_pass(const Comparison *comparison, const ChangeLimit *limit)
{
    double at_most = 0;
    ARRAY_FOREACH (change, comparison->changes)
        if (change_limit_covers(limit, change->phase, change->name))
            at_most = fmax(at_most, excess_of(change, limit).at_most);
    if (at_most == 0)
        return xasprintf("Passed: %s did not %s.", limit->name, limit->falls ? "fall" : "rise");
    return xasprintf("Passed: %s %s by at most %.2f%%, and the limit is %g%%.", limit->name,
                     limit->falls ? "fell" : "rose", at_most, limit->percent);
}

/* When a change first stands out, its estimate is too large more often than not. To stop there would fail changes that
 * are within the limit, so stopping early takes the whole interval on one side of it. */
static bool gate_is_settled(const Comparison *comparison, size_t side)
{
    bool is_open = false;
    ARRAY_FOREACH (limit, *comparison->limits) {
        ARRAY_FOREACH (change, comparison->changes) {
            if (change->side != side || change->doubt || !change_limit_covers(limit, change->phase, change->name))
                continue;
            int status = status_of(change, limit);
            if (status == EXIT_REGRESSION && excess_of(change, limit).at_least > limit->percent)
                return true;
            is_open |= status != 0;
        }
    }
    return !is_open;
}

static bool change_is_settled(const Change *change)
{
    const Contrast *contrast = &change->contrast;
    double margin = (contrast->high - contrast->low) / 2;
    bool is_known = !isfinite(contrast->change) || margin <= fmax(PRECISION * fabs(contrast->change), 1);
    return change->doubt || contrast_is_narrow(contrast) || (change->stands_out && is_known);
}

bool comparison_is_settled(const Comparison *comparison)
{
    bool settled = true;
    for (size_t side = 1; side < comparison->side_count; side++)
        settled &= gate_is_settled(comparison, side);
    ARRAY_FOREACH (change, comparison->changes)
        if (comparison->limits->count == 0 && change->is_main)
            settled &= change_is_settled(change);
    return settled;
}

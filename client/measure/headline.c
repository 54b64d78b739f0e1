#include "client/measure/headline.h"

#include <math.h>

#include "client/display/column_facts.h"
#include "lib/text.h"

#define MAX_NAMED 4
/* Less than these comes of where the stack lies or what is cached, and would be true and of no use. */
#define MIN_NAMED_PERCENT 1
#define MIN_NAMED_EVENTS 5

typedef ARRAY(const Change *) ChangeList;

char *change_interval_text(const Change *change, int decimals)
{
    const Contrast *contrast = &change->contrast;
    if (!isfinite(contrast->low) || !isfinite(contrast->high))
        return xstrdup("");
    if (contrast->high >= 10000)
        return xasprintf("%+.*f%% or more", decimals, contrast->low);
    return xasprintf("%+.*f%% to %+.*f%%", decimals, contrast->low, decimals, contrast->high);
}

static bool is_worth_naming(const Comparison *comparison, const Change *change)
{
    if (!change->stands_out || change->concern == CONCERN_LIMITED)
        return change->stands_out;
    /* A rate of a command only repeats its count or its time, whichever has moved. */
    const Side *first = &comparison->sides[0];
    if (change->concern == CONCERN_RATE && first->is_runs && samples_with(&first->samples, TRAIT_ELAPSED))
        return false;
    double difference = fabs(change->after->overall.real - change->before->overall.real);
    return fabs(change->contrast.change) >= MIN_NAMED_PERCENT &&
           (!change->before->is_count || difference >= MIN_NAMED_EVENTS);
}

static int compare_concerns(const void *left, const void *right)
{
    const Change *a = *(const Change *const *)left, *b = *(const Change *const *)right;
    double size = fabs(a->contrast.change), other = fabs(b->contrast.change);
    if (a->concern != b->concern)
        return a->concern < b->concern ? -1 : 1;
    return size != other ? (size < other) - (size > other) : (a > b) - (a < b);
}

static char *topdown_sentence(const ChangeList *changed, const Strings *topdown)
{
    const Change *most = NULL;
    double max_growth = 0;
    ARRAY_FOREACH (entry, *changed) {
        const Change *change = *entry;
        double growth = change->after->overall.real - change->before->overall.real;
        if (!change->phase && growth > max_growth && strings_contain(topdown, change->name)) {
            most = change;
            max_growth = growth;
        }
    }
    if (!most)
        return xstrdup("");
    return xasprintf(" Of the top-down categories, %s grew most: from %.1f%s to %.1f%s.", most->name,
                     most->before->overall.real, most->unit, most->after->overall.real, most->unit);
}

static char *describe_move(const Change *change)
{
    SCOPED(free) char *title = change_title(change);
    double percent = change->contrast.change;
    const char *direction = percent > 0 ? "rose" : "fell";
    if (!isfinite(percent))
        return xasprintf("%s %s from 0", title, direction);
    return xasprintf("%s %s by %.*f%%", title, direction, fabs(percent) < 0.1 ? 3 : 1, fabs(percent));
}

static char *describe_width(const Change *change)
{
    SCOPED(free) char *title = change_title(change), *interval = change_interval_text(change, 1);
    if (change->doubt)
        return xasprintf("%s cannot be judged, since %s", title, change->doubt);
    return *interval ? xasprintf("%s may have changed by %s", title, interval)
                     : xasprintf("%s may have changed", title);
}

static char *list_changes(ChangeList *changes, char *(*describe)(const Change *))
{
    if (changes->count > 0)
        qsort(changes->items, changes->count, sizeof(*changes->items), compare_concerns);
    SCOPED(strings_done) Strings parts = {0};
    for (size_t i = 0; i < MIN(changes->count, MAX_NAMED); i++)
        strings_take_unique(&parts, describe(changes->items[i]));
    if (changes->count > MAX_NAMED)
        strings_add_unique(&parts, "and %zu more", changes->count - MAX_NAMED);
    return strings_join(&parts, ", ");
}

typedef struct {
    ChangeList changed, open, same; /* The last two are of main rows. */
    size_t judged;
    const char *doubt; /* The first main row's. */
} SortedChanges;

static void sorted_changes_done(SortedChanges *sorted)
{
    free(sorted->changed.items);
    free(sorted->open.items);
    free(sorted->same.items);
}

DEFINE_SCOPED_VALUE(SortedChanges, sorted_changes_done)

static void sort_change(const Comparison *comparison, const Change *change, SortedChanges *sorted)
{
    sorted->judged += !change->doubt;
    if (is_worth_naming(comparison, change))
        ARRAY_PUSH(sorted->changed, change);
    if (!change->is_main)
        return;
    sorted->doubt = sorted->doubt ?: change->doubt;
    if (!change->doubt && contrast_is_narrow(&change->contrast))
        ARRAY_PUSH(sorted->same, change);
    else
        ARRAY_PUSH(sorted->open, change);
}

static HeadlineOutcome make_headline(const Comparison *comparison, size_t side, char **ret)
{
    SCOPED(sorted_changes_done) SortedChanges sorted = {0};
    ARRAY_FOREACH (change, comparison->changes)
        if (change->side == side)
            sort_change(comparison, change, &sorted);
    const Side *first = &comparison->sides[0], *other = &comparison->sides[side];
    if (first->failure && other->failure && !text_equal(first->failure, other->failure)) {
        *ret = xasprintf("Cannot tell: %s; %s.", first->failure, other->failure);
        return OUTCOME_UNKNOWN;
    }
    if (sorted.judged == 0 || sorted.open.count + sorted.same.count == 0) {
        *ret = xasprintf("Cannot tell: %s.", first->failure ?: other->failure ?: sorted.doubt ?: "nothing was measured");
        return OUTCOME_UNKNOWN;
    }
    if (sorted.changed.count > 0) {
        SCOPED(free) char *list = list_changes(&sorted.changed, describe_move);
        SCOPED(free) char *category = topdown_sentence(&sorted.changed, &other->topdown);
        *ret = xasprintf("Changed: %s.%s", list, category);
        return OUTCOME_CHANGED;
    }
    if (sorted.open.count > 0) {
        SCOPED(free) char *list = list_changes(&sorted.open, describe_width);
        bool could_pair = first->is_runs && !sides_are_paired(first, other) && !sorted.doubt;
        *ret = xasprintf("Cannot tell: no change stands out from the noise, but %s.%s", list,
                         could_pair ? " 'pmuctl compare' runs both in turns, which cancels the machine's drift." : "");
        return OUTCOME_UNKNOWN;
    }
    SCOPED(free) char *list = list_changes(&sorted.same, change_title);
    *ret = xasprintf("No change: the same to within %d%% in %s.", SAME_WITHIN_PERCENT, list);
    return OUTCOME_SAME;
}

HeadlineOutcome headlines_make(const Comparison *comparison, Strings *headlines)
{
    HeadlineOutcome highest = OUTCOME_SAME;
    for (size_t side = 1; side < comparison->side_count; side++) {
        SCOPED(free) char *headline = NULL;
        HeadlineOutcome outcome = make_headline(comparison, side, &headline);
        highest = MAX(highest, outcome);
        if (comparison->side_count > 2)
            strings_add_unique(headlines, "%c against A. %s", side_letter(side), headline);
        else
            strings_add(headlines, headline);
    }
    return highest;
}

#include "client/blame/rise.h"

#include <math.h>

/* Anything shorter is ordinary scheduling noise. */
#define MIN_RISE_SECONDS 0.95
/* One step alone is a rise only if it is this long. */
#define LONE_STEP_SECONDS 9.5
/* A calm of this length ends a rise. */
#define MIN_CALM_SECONDS 4.5
/* A step is calm if it has less than this share of the rise around it. */
#define CALM_SHARE 0.25
/* A rise of so few steps beside another is only its flank. */
#define MAX_FLANK_STEPS 2
/* By how much a few steps may understate their variance. */
#define EARLIER_VARIANCE_MARGIN 4

typedef struct {
    double count, seconds, sum, squares;
} Moments;

static void moments_add(Moments *moments, double value, double seconds)
{
    if (isnan(value))
        return;
    moments->count++;
    moments->seconds += seconds;
    moments->sum += value * seconds;
    moments->squares += value * value * seconds;
}

static Moments moments_of(const Steps *steps, const float *values, StepSpan span)
{
    Moments moments = {0};
    for (size_t i = span.first; i < span.end; i++)
        moments_add(&moments, values[i], steps->seconds[i]);
    return moments;
}

static double mean_of(const Moments *moments)
{
    return moments->seconds > 0 ? moments->sum / moments->seconds : NAN;
}

/* The squared distances from the mean, summed. */
static double sum_of_squares(const Moments *moments)
{
    return fmax(moments->squares - moments->sum * mean_of(moments), 0);
}

double series_mean(const Steps *steps, const float *values, StepSpan span)
{
    Moments moments = moments_of(steps, values, span);
    return mean_of(&moments);
}

double series_peak(const float *values, StepSpan span)
{
    float peak = 0;
    for (size_t i = span.first; i < span.end; i++)
        if (values[i] > peak)
            peak = values[i];
    return peak;
}

double series_correlation(const Steps *steps, const float *a, const float *b, StepSpan span)
{
    Moments of_a = {0}, of_b = {0};
    double products = 0;
    for (size_t i = span.first; i < span.end; i++) {
        if (isnan(a[i]) || isnan(b[i]))
            continue;
        moments_add(&of_a, a[i], steps->seconds[i]);
        moments_add(&of_b, b[i], steps->seconds[i]);
        products += (double)a[i] * b[i] * steps->seconds[i];
    }
    /* Rounding leaves a flat series a little variance. */
    if (sum_of_squares(&of_a) <= 1e-9 * of_a.squares || sum_of_squares(&of_b) <= 1e-9 * of_b.squares)
        return 0;
    return fmin((products - of_a.sum * mean_of(&of_b)) / sqrt(sum_of_squares(&of_a) * sum_of_squares(&of_b)), 1);
}

/* Noise is taken from the changes between steps. Unlike distances from the mean, those are little raised by an earlier
 * incident. The mean of `noise` is the variance of a step of one second. */
static void add_noise(Moments *noise, const Steps *steps, const float *values, StepSpan span)
{
    for (size_t i = span.first + 1; i < span.end; i++) {
        double change = values[i] - values[i - 1];
        moments_add(noise, change * change / (1 / steps->seconds[i] + 1 / steps->seconds[i - 1]), 1);
    }
}

Rise rise_measure(const Steps *steps, const float *values, StepSpan span)
{
    StepSpan earlier = {0, span.first};
    Moments before = moments_of(steps, values, earlier), during = moments_of(steps, values, span), noise = {0};
    add_noise(&noise, steps, values, earlier);
    /* The variance is capped by that of the earlier steps, so that a noisy rise after a steady level still counts. */
    double max_variance = noise.count >= MIN_STEPS_BEFORE ? EARLIER_VARIANCE_MARGIN * mean_of(&noise) : INFINITY;
    add_noise(&noise, steps, values, span);
    double variance = fmin(mean_of(&noise), max_variance);

    Rise rise = {.before = mean_of(&before), .during = mean_of(&during), .seconds = during.seconds};
    rise.z_score = rise_amount(&rise) / sqrt(variance / before.seconds + variance / during.seconds);
    return rise;
}

bool rise_reaches(const Rise *rise, const Threshold *threshold)
{
    return rise_amount(rise) >= threshold->amount && rise->during >= threshold->ratio * rise->before &&
           rise->z_score >= threshold->z_score;
}

static bool lasts(const Moments *moments, double min_seconds)
{
    return moments->seconds >= (moments->count > 1 ? min_seconds : LONE_STEP_SECONDS);
}

/* The search takes the span that stands out most. Where incidents follow each other, that span covers several, so it is
 * cut at its calms. Each rise is then taken out of the series, so that it is no part of a later one's earlier level,
 * and the search goes on with the rest. */
typedef struct {
    const Steps *steps;
    const Threshold *threshold;
    float *values; /* NaN where a rise was taken out. */
    bool *taken;
    StepSpans rises;
} RiseSearch;

typedef struct {
    StepSpan span;
    double contrast;
} BestSpan;

/* Tries each span that starts here. */
static void try_spans(const RiseSearch *search, size_t first, size_t from, const Moments *before, double raised_level,
                      BestSpan *best)
{
    const Steps *steps = search->steps;
    const float *values = search->values;
    Moments during = {0}, raised = {0}, in_range = {0};
    double level = mean_of(before);
    for (size_t i = first; i < steps->count && !search->taken[i]; i++) {
        moments_add(&during, values[i], steps->seconds[i]);
        if (i >= from)
            moments_add(&in_range, values[i], steps->seconds[i]);
        if (!(values[i] >= raised_level))
            continue;
        moments_add(&raised, values[i], steps->seconds[i]);
        double amount = mean_of(&during) - level;
        if (!lasts(&raised, MIN_RISE_SECONDS) || amount <= 0 || !(mean_of(&in_range) - level >= amount / 2))
            continue;
        /* How much better two levels fit these steps than one does. */
        double contrast = amount * amount * before->seconds * during.seconds / (before->seconds + during.seconds);
        if (contrast > best->contrast)
            *best = (BestSpan){{first, i + 1}, contrast};
    }
}

static StepSpan find_best_span(const RiseSearch *search, size_t from)
{
    BestSpan best = {0};
    Moments before = {0};
    for (size_t first = 0; first < search->steps->count; first++) {
        double level = mean_of(&before);
        double raised_level = fmax(level + search->threshold->amount, level * search->threshold->ratio);
        if (before.count >= MIN_STEPS_BEFORE && search->values[first] >= raised_level)
            try_spans(search, first, from, &before, raised_level, &best);
        moments_add(&before, search->values[first], search->steps->seconds[first]);
    }
    return best.span;
}

static void take_if_rise(RiseSearch *search, StepSpan span)
{
    Moments during = moments_of(search->steps, search->values, span);
    Rise rise = rise_measure(search->steps, search->values, span);
    if (!lasts(&during, MIN_RISE_SECONDS) || !rise_reaches(&rise, search->threshold))
        return;
    size_t index = search->rises.count;
    while (index > 0 && search->rises.items[index - 1].first > span.first)
        index--;
    *ARRAY_OPEN_GAP(search->rises, index) = span;
    for (size_t i = span.first; i < span.end; i++) {
        search->values[i] = NAN;
        search->taken[i] = true;
    }
}

/* Returns whether it found any. */
static bool take_best_rises(RiseSearch *search, size_t from)
{
    const Steps *steps = search->steps;
    StepSpan whole = find_best_span(search, from), piece = {0};
    Rise rise = rise_measure(steps, search->values, whole);
    if (!rise_reaches(&rise, search->threshold))
        return false;

    size_t earlier_count = search->rises.count;
    double calm_level = rise.before + fmax(search->threshold->amount, CALM_SHARE * rise_amount(&rise));
    Moments calm = {0};
    for (size_t i = whole.first; i < whole.end; i++) {
        if (!(search->values[i] >= calm_level)) {
            moments_add(&calm, 0, steps->seconds[i]);
            continue;
        }
        if (lasts(&calm, MIN_CALM_SECONDS))
            take_if_rise(search, EXCHANGE(piece, (StepSpan){0}));
        piece = (StepSpan){piece.end > 0 ? piece.first : i, i + 1};
        calm = (Moments){0};
    }
    take_if_rise(search, piece);
    if (search->rises.count == earlier_count) /* Its spikes stand out only together. */
        take_if_rise(search, whole);
    return search->rises.count > earlier_count;
}

static void join_flanks(StepSpans *rises)
{
    size_t count = 0;
    ARRAY_FOREACH (span, *rises) {
        StepSpan *last = count > 0 ? &rises->items[count - 1] : NULL;
        if (last && last->end == span->first &&
            MIN(last->end - last->first, span->end - span->first) <= MAX_FLANK_STEPS)
            last->end = span->end;
        else
            rises->items[count++] = *span;
    }
    rises->count = count;
}

StepSpans rise_find_all(const Steps *steps, const float *values, size_t from, const Threshold *threshold)
{
    if (series_peak(values, (StepSpan){from, steps->count}) < threshold->amount)
        return (StepSpans){0};
    SCOPED(free) float *rest = xmemdup(values, steps->count * sizeof(*values));
    SCOPED(free) bool *taken = xcalloc(steps->count, sizeof(*taken));
    RiseSearch search = {.steps = steps, .threshold = threshold, .values = rest, .taken = taken};
    for (bool found = true; found;) {
        found = take_best_rises(&search, 0);
        if (!found && from > MIN_STEPS_BEFORE)
            found = take_best_rises(&search, from);
    }
    join_flanks(&search.rises);
    return search.rises;
}

StepSpan series_find_chronic(const Steps *steps, const float *values, StepSpan window, double level)
{
    /* The span with the greatest sum above the level. */
    StepSpan best = {0};
    double best_sum = 0, sum = 0;
    for (size_t i = window.first, first = i; i < window.end; i++) {
        if (isnan(values[i]))
            continue;
        if (sum <= 0) {
            first = i;
            sum = 0;
        }
        sum += (values[i] - level) * steps->seconds[i];
        if (sum > best_sum) {
            best_sum = sum;
            best = (StepSpan){first, i + 1};
        }
    }
    double window_seconds = 0;
    for (size_t i = window.first; i < window.end; i++)
        window_seconds += steps->seconds[i];
    double seconds = moments_of(steps, values, best).seconds;
    bool from_start = moments_of(steps, values, (StepSpan){window.first, best.first}).count < MIN_STEPS_BEFORE;
    bool for_most = seconds >= moments_of(steps, values, window).seconds / 2;
    bool long_enough = seconds >= fmax(fmin(MIN_CHRONIC_SECONDS, window_seconds * 0.75), MIN_RISE_SECONDS);
    return long_enough && (from_start || for_most) ? best : (StepSpan){0};
}

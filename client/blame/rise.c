#include "client/blame/rise.h"

#include <math.h>

#include "lib/array.h"

/* Anything shorter is ordinary scheduling noise. */
#define MIN_RISE_SECONDS 0.95
/* One step alone is a rise only if it is this long. */
#define LONE_STEP_SECONDS 9.5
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

typedef struct {
    StepSpan span;
    double contrast;
} BestSpan;

/* Tries each span that starts here. */
static void try_spans(const Steps *steps, const float *values, size_t first, size_t from, const Moments *before,
                      double raised_level, BestSpan *best)
{
    Moments during = {0}, raised = {0}, in_range = {0};
    double level = mean_of(before);
    for (size_t i = first; i < steps->count; i++) {
        moments_add(&during, values[i], steps->seconds[i]);
        if (i >= from)
            moments_add(&in_range, values[i], steps->seconds[i]);
        if (!(values[i] >= raised_level))
            continue;
        moments_add(&raised, values[i], steps->seconds[i]);
        double amount = mean_of(&during) - level;
        bool lasts = raised.seconds >= (raised.count > 1 ? MIN_RISE_SECONDS : LONE_STEP_SECONDS);
        if (!lasts || amount <= 0 || !(mean_of(&in_range) - level >= amount / 2))
            continue;
        /* How much better two levels fit these steps than one does. */
        double contrast = amount * amount * before->seconds * during.seconds / (before->seconds + during.seconds);
        if (contrast > best->contrast)
            *best = (BestSpan){{first, i + 1}, contrast};
    }
}

bool rise_find(const Steps *steps, const float *values, size_t from, const Threshold *threshold, StepSpan *ret)
{
    BestSpan best = {0};
    Moments before = {0};
    for (size_t first = 0; first < steps->count; first++) {
        double level = mean_of(&before), raised_level = fmax(level + threshold->amount, level * threshold->ratio);
        if (before.count >= MIN_STEPS_BEFORE && values[first] >= raised_level)
            try_spans(steps, values, first, from, &before, raised_level, &best);
        moments_add(&before, values[first], steps->seconds[first]);
    }
    Rise rise = rise_measure(steps, values, best.span);
    *ret = best.span;
    return rise_reaches(&rise, threshold);
}

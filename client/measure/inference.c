/* A change is estimated as the logarithm of the ratio of two means, so its interval cannot reach below -100%, and B
 * against A is the inverse of A against B. Means, since a rare slow run is a real cost that a median would hide. Its
 * error is that of each mean relative to its level. Such errors look small in a series that is mostly 0, so the plain
 * difference must stand out too before anything counts as a change.
 *
 * Series that were measured apart. A machine drifts, so the error of a mean is not deviation / sqrt(n), and a short
 * series cannot show how much more it is. So no one model of the noise is chosen. Each series is reduced to the power
 * of its slowest cosine waves, which are nearly independent and nearly normal, even where the values have heavy tails.
 * Each model in `drift_models` predicts those powers and the variance of the mean, up to a common factor. The models
 * are weighted by their prior and by how well they fit both series, each gives Welch's t distribution, and p-values and
 * intervals come from that mixture. With five values the prior rules, and intervals are four times as wide as
 * Student's; with hundreds the data do. The priors were set by simulation, as the narrowest that keep the coverage
 * which tests/unit/test_inference.c demands.
 *
 * Series that were measured in turns. The order within each pair is random, so with no true change a pair's difference
 * is as likely positive as negative, whatever the machine does, and drift needs no model. What remains is that compare
 * looks again and again, and stops when it likes what it sees. The evidence is therefore the Bayes factor of the t test
 * with a normal prior on the effect (Lai's confidence sequence). With no change that is a martingale, so by Ville's
 * inequality it ever passes 1/p with a probability of at most p. Its inverse is a p-value at any stopping time. Such
 * intervals are 1.7 times as wide as Student's, so they get only half of the error rate. The other half goes to one
 * ordinary paired t test, for a comparison that has used all its time.
 *
 * On a busy machine a few runs take twice as long, and their variance can hide that B is slower in nearly every pair.
 * So whether there is a change is also tested on differences that are clipped, which keeps them symmetric. That test
 * only tells the direction. The size, and the bound on which a gate passes, remain those of the mean. */
#include "client/measure/inference.h"

#include <math.h>

#define MAX_WAVES 16
/* A summary describes the runs that were made. With fewer than this, it takes them to be independent. */
#define MIN_FOR_DRIFT_OF_MEAN 20
#define MIN_PAIRS 5
#define SHARE_OF_LOOKS 0.5
#define SHARE_OF_CLIPPED 0.7
/* Differences are clipped at this many times their median size, which is one standard deviation of normal ones. */
#define CLIP_AT_MEDIANS 1.5
/* With more, Student's t hardly changes, and its series only gets longer. */
#define MAX_FREEDOM 200
#define BISECTIONS 24
/* A side's mean is off by this many times the power that a steady trend gives the slowest wave. */
#define TREND_IN_MEAN 4

typedef struct {
    double prior;
    double memory; /* An AR(1) series whose correlation falls to 1/e over this share of its length. 0 is white noise. */
    double trend;  /* A smooth trend adds this many times the noise's power to the slowest wave. */
} DriftModel;

static const DriftModel drift_models[] = {
    {.prior = 0.05},
    {.prior = 0.05, .memory = 0.03},
    {.prior = 0.55, .memory = 0.1},
    {.prior = 0.24, .memory = 3},
    {.prior = 0.03, .trend = 3},
    {.prior = 0.08, .trend = 30},
};

#define MODEL_COUNT LENGTH_OF(drift_models)

/* What each model makes of one series. All zero for one whose values are equal. */
typedef struct {
    int waves;
    double log_likelihood[MODEL_COUNT], variance_of_mean[MODEL_COUNT];
} DriftFit;

/* The distribution of an estimate's error: a mixture of scaled t distributions. */
typedef struct {
    size_t pairs; /* If not 0, there is one part, and the test is the sequential one. */
    bool at_planned_end;
    struct {
        double weight, error;
        int freedom;
    } parts[MODEL_COUNT];
} ErrorDistribution;

/* The chance that Student's t is further from 0 than this, by the finite series for whole degrees of freedom. */
static double t_tails(double t, int freedom)
{
    bool odd = freedom % 2;
    double angle = atan(t / sqrt(freedom)), cosine = cos(angle), sum = 0, term = odd ? cosine : 1;
    for (int k = odd ? 3 : 2; k <= freedom; k += 2) {
        sum += term;
        term *= cosine * cosine * (k - 1) / k;
    }
    return fmax(0, 1 - (odd ? M_2_PI * (angle + sin(angle) * sum) : sin(angle) * sum));
}

/* The inverse of the Bayes factor, for a prior on the effect that is as wide as the noise of one pair. */
static double sequential_chance(double t, double pairs)
{
    double explained = 1 / (1 + (pairs - 1) / (t * t));
    return sqrt(pairs + 1) * pow(1 - explained * pairs / (pairs + 1), pairs / 2);
}

static double paired_chance(double t, size_t pairs, bool at_planned_end)
{
    double at_end = at_planned_end ? t_tails(t, MIN(pairs - 1, MAX_FREEDOM)) / (1 - SHARE_OF_LOOKS) : 1;
    return fmin(fmin(sequential_chance(t, pairs) / SHARE_OF_LOOKS, at_end), 1);
}

static double chance_of(const ErrorDistribution *noise, double distance)
{
    if (distance == 0)
        return 1;
    if (noise->pairs > 0)
        return paired_chance(fabs(distance) / noise->parts[0].error, noise->pairs, noise->at_planned_end);
    double chance = 0;
    for (size_t i = 0; i < MODEL_COUNT; i++)
        if (noise->parts[i].weight > 0 && noise->parts[i].error > 0)
            chance += noise->parts[i].weight * t_tails(fabs(distance) / noise->parts[i].error, noise->parts[i].freedom);
    return chance;
}

/* The distance whose chance is ERROR_RATE, or NaN if there is none. */
static double margin_of(const ErrorDistribution *noise)
{
    double low = 0, high = noise->parts[0].error;
    if (chance_of(noise, INFINITY) >= ERROR_RATE || !isfinite(high))
        return NAN;
    if (high == 0)
        return 0;
    while (chance_of(noise, high) > ERROR_RATE)
        high *= 2;
    for (int i = 0; i < BISECTIONS; i++) {
        double middle = (low + high) / 2;
        if (chance_of(noise, middle) > ERROR_RATE)
            low = middle;
        else
            high = middle;
    }
    return high;
}

static double correlation_of(const DriftModel *model, double count)
{
    return model->memory > 0 ? exp(-1 / (model->memory * count)) : 0;
}

static double expected_power(const DriftModel *model, double count, int wave)
{
    double r = correlation_of(model, count), sine = sin(M_PI * wave / (2 * count));
    return (1 - r * r) / ((1 - r) * (1 - r) + 4 * r * sine * sine) + model->trend / pow(wave, 4);
}

/* On the scale of expected_power(). */
static double expected_variance_of_mean(const DriftModel *model, double count)
{
    double r = correlation_of(model, count);
    double inflation = (1 + r) / (1 - r) - 2 * r * (1 - pow(r, count)) / (count * (1 - r) * (1 - r));
    return (inflation + TREND_IN_MEAN * model->trend) / count;
}

static DriftFit fit_drift(const Observations *values)
{
    double count = values->count, mean = observations_mean(values), powers[MAX_WAVES + 1], total = 0;
    int waves = MIN(values->count - 1, MAX_WAVES);
    for (int wave = 1; wave <= waves; wave++) {
        double amplitude = 0;
        for (size_t i = 0; i < values->count; i++)
            amplitude += (values->items[i] - mean) * cos(M_PI * wave * (i + 0.5) / count);
        powers[wave] = 2 * amplitude * amplitude / count;
        total += powers[wave];
    }
    DriftFit fit = {0};
    if (total == 0)
        return fit;
    /* Values that alternate would otherwise seem surer than independent ones. */
    double least_variance = pow(observations_deviation(values), 2) / count;
    fit.waves = waves;
    for (size_t i = 0; i < MODEL_COUNT; i++) {
        double scale = 0, log_determinant = 0;
        for (int wave = 1; wave <= waves; wave++) {
            double expected = expected_power(&drift_models[i], count, wave);
            scale += powers[wave] / expected / waves;
            log_determinant += log(expected);
        }
        fit.log_likelihood[i] = -(log_determinant + waves * log(scale)) / 2;
        fit.variance_of_mean[i] = fmax(scale * expected_variance_of_mean(&drift_models[i], count), least_variance);
    }
    return fit;
}

/* Of mean(b) / unit_b - mean(a) / unit_a. */
static ErrorDistribution noise_apart(const DriftFit *a, double unit_a, const DriftFit *b, double unit_b)
{
    double best = -INFINITY, total = 0;
    for (size_t i = 0; i < MODEL_COUNT; i++)
        best = fmax(best, a->log_likelihood[i] + b->log_likelihood[i]);
    ErrorDistribution noise = {0};
    for (size_t i = 0; i < MODEL_COUNT; i++) {
        double of_a = a->variance_of_mean[i] / unit_a / unit_a, of_b = b->variance_of_mean[i] / unit_b / unit_b;
        double share = of_a + of_b > 0 ? of_a / (of_a + of_b) : 0;
        double freedom = 1 / (share * share / MAX(a->waves, 1) + (1 - share) * (1 - share) / MAX(b->waves, 1));
        noise.parts[i].weight = drift_models[i].prior * exp(a->log_likelihood[i] + b->log_likelihood[i] - best);
        noise.parts[i].error = sqrt(of_a + of_b);
        noise.parts[i].freedom = freedom >= 1 ? (int)lround(freedom) : 1;
        total += noise.parts[i].weight;
    }
    for (size_t i = 0; i < MODEL_COUNT; i++)
        noise.parts[i].weight /= total;
    return noise;
}

/* The same for pairs. */
static ErrorDistribution noise_paired(const Observations *a, double unit_a, const Observations *b, double unit_b,
                                      bool at_planned_end)
{
    assert(a->count == b->count);
    Observations differences = {0};
    for (size_t i = 0; i < a->count; i++)
        ARRAY_PUSH(differences, b->items[i] / unit_b - a->items[i] / unit_a);
    ErrorDistribution noise = {.pairs = a->count, .at_planned_end = at_planned_end};
    noise.parts[0].error = observations_deviation(&differences) / sqrt(a->count);
    free(differences.items);
    return noise;
}

double margin_of_mean(const Observations *values)
{
    if (values->count < 2)
        return NAN;
    ErrorDistribution noise = {.parts = {{1, observations_deviation(values) / sqrt(values->count), values->count - 1}}};
    if (values->count >= MIN_FOR_DRIFT_OF_MEAN) {
        DriftFit fit = fit_drift(values);
        noise = noise_apart(&fit, 1, &(DriftFit){0}, 1);
    }
    return margin_of(&noise);
}

static double in_percent(double difference, double level)
{
    return difference == 0 ? 0 : 100 * difference / fabs(level);
}

static Contrast without_interval(Sampled before, Sampled after)
{
    return (Contrast){in_percent(after.level - before.level, before.level), NAN, NAN, NAN};
}

static bool has_negative(Sampled sampled)
{
    bool negative = sampled.level < 0;
    ARRAY_FOREACH (value, *sampled.values)
        negative |= *value < 0;
    return negative;
}

static bool has_ratio(Sampled before, Sampled after)
{
    return before.level > 0 && after.level > 0 && !has_negative(before) && !has_negative(after);
}

/* `relative` is the noise of the ratio's logarithm, or NULL if there is no ratio. */
static Contrast conclude(Sampled before, Sampled after, const ErrorDistribution *absolute,
                         const ErrorDistribution *relative)
{
    Contrast contrast = without_interval(before, after);
    double difference = after.level - before.level, margin = margin_of(absolute);
    if (isnan(margin))
        return contrast;
    contrast.chance = chance_of(absolute, difference);
    contrast.low = in_percent(difference - margin, before.level);
    contrast.high = in_percent(difference + margin, before.level);
    if (!has_negative(before) && !has_negative(after))
        contrast.low = fmax(contrast.low, before.level > 0 ? -100 : 0);
    if (!relative)
        return contrast;

    bool may_be_equal = contrast.chance > ERROR_RATE;
    double log_ratio = log(after.level / before.level), log_margin = margin_of(relative);
    contrast.chance = fmax(contrast.chance, chance_of(relative, log_ratio));
    contrast.low = 100 * expm1(log_ratio - log_margin);
    contrast.high = 100 * expm1(log_ratio + log_margin);
    if (may_be_equal) {
        contrast.low = fmin(contrast.low, 0);
        contrast.high = fmax(contrast.high, 0);
    }
    return contrast;
}

Contrast contrast_apart(Sampled before, Sampled after)
{
    if (before.values->count < 2 || after.values->count < 2)
        return without_interval(before, after);
    DriftFit a = fit_drift(before.values), b = fit_drift(after.values);
    ErrorDistribution absolute = noise_apart(&a, 1, &b, 1);
    if (!has_ratio(before, after))
        return conclude(before, after, &absolute, NULL);
    ErrorDistribution relative = noise_apart(&a, before.level, &b, after.level);
    return conclude(before, after, &absolute, &relative);
}

/* The t statistic of the pairs' relative differences, once those are clipped. */
static double clipped_t(const Observations *a, const Observations *b)
{
    Observations differences = {0}, sizes = {0};
    for (size_t i = 0; i < a->count; i++) {
        double size = fabs(a->items[i]) + fabs(b->items[i]);
        double difference = size > 0 ? (b->items[i] - a->items[i]) / size : 0;
        ARRAY_PUSH(differences, difference);
        ARRAY_PUSH(sizes, fabs(difference));
    }
    double limit = CLIP_AT_MEDIANS * observations_order(&sizes).median;
    ARRAY_FOREACH (difference, differences)
        *difference = fmax(-limit, fmin(*difference, limit));
    double mean = observations_mean(&differences), error = observations_deviation(&differences) / sqrt(a->count);
    free(differences.items);
    free(sizes.items);
    return mean == 0 ? 0 : mean / error;
}

static Contrast contrast_of_paired_means(Sampled before, Sampled after, bool at_planned_end)
{
    ErrorDistribution absolute = noise_paired(before.values, 1, after.values, 1, at_planned_end);
    if (!has_ratio(before, after))
        return conclude(before, after, &absolute, NULL);
    ErrorDistribution relative = noise_paired(before.values, before.level, after.values, after.level, at_planned_end);
    return conclude(before, after, &absolute, &relative);
}

Contrast contrast_paired(Sampled before, Sampled after, bool at_planned_end)
{
    if (before.values->count < MIN_PAIRS)
        return without_interval(before, after);
    Contrast contrast = contrast_of_paired_means(before, after, at_planned_end);
    if (isnan(contrast.chance))
        return contrast;
    double t = clipped_t(before.values, after.values);
    double of_clipped = t * contrast.change > 0 ? paired_chance(fabs(t), before.values->count, at_planned_end) : 1;
    contrast.chance = fmin(1, fmin(of_clipped / SHARE_OF_CLIPPED, contrast.chance / (1 - SHARE_OF_CLIPPED)));
    if (contrast.chance <= ERROR_RATE && contrast.change > 0)
        contrast.low = fmax(contrast.low, 0);
    else if (contrast.chance <= ERROR_RATE)
        contrast.high = fmin(contrast.high, 0);
    return contrast;
}

#include "client/measure/statistics.h"

#include <math.h>
#include <sys/param.h>

/* With fewer values their correlation cannot be told from chance, and they are taken to be independent. */
#define MIN_CORRELATED 20
#define MAX_WAVES 10
#define MAX_CORRELATION 0.99

/* Student's t at 97.5%, by the Cornish-Fisher expansion, which is within 0.2% from three degrees of freedom. */
static double t_quantile(double freedom)
{
    if (freedom < 3)
        return freedom < 2 ? 12.706 : 4.303;
    return 1.959964 + (2.372272 + (2.822499 + (2.555850 + 1.589534 / freedom) / freedom) / freedom) / freedom;
}

static double lag_one_correlation(const double *values, const Estimate *estimate)
{
    double products = 0, count = estimate->count;
    for (size_t i = 1; i < estimate->count; i++)
        products += (values[i] - estimate->mean) * (values[i - 1] - estimate->mean);
    double correlation = products / (estimate->deviation * estimate->deviation * (count - 1));
    /* A sample's correlation is too low by about this much. */
    return MAX(0, MIN(correlation + (1 + 3 * correlation) / count, MAX_CORRELATION));
}

/* For correlated values, the variance of the mean is the series' spectral density at frequency 0 over their number.
 * This estimates that density as the mean power of the slowest few cosine waves. An AR(1) series has less power at
 * those frequencies than at 0, so each is multiplied by that ratio, for the correlation that was measured. */
static void allow_for_correlation(const double *values, Estimate *estimate)
{
    double count = estimate->count, correlation = lag_one_correlation(values, estimate), power = 0;
    int waves = MIN(MAX_WAVES, (int)sqrt(count));
    for (int wave = 1; wave <= waves; wave++) {
        double frequency = M_PI * wave / count, amplitude = 0;
        for (size_t i = 0; i < estimate->count; i++)
            amplitude += (values[i] - estimate->mean) * cos(frequency * (i + 0.5));
        double loss = 1 + 2 * correlation * (1 - cos(frequency)) / ((1 - correlation) * (1 - correlation));
        power += 2 * amplitude * amplitude / count * loss;
    }
    /* Values that alternate would otherwise seem surer than independent ones. */
    estimate->variance_of_mean = MAX(estimate->variance_of_mean, power / waves / count);
    estimate->freedom = waves;
}

Estimate estimate_mean(const double *values, size_t count)
{
    Estimate estimate = {
        .count = count, .mean = count ? 0 : NAN, .deviation = NAN, .variance_of_mean = NAN, .freedom = NAN};
    for (size_t i = 0; i < count; i++)
        estimate.mean += (values[i] - estimate.mean) / (i + 1);
    if (count < 2)
        return estimate;

    double squares = 0;
    for (size_t i = 0; i < count; i++)
        squares += (values[i] - estimate.mean) * (values[i] - estimate.mean);
    estimate.freedom = count - 1;
    estimate.deviation = sqrt(squares / estimate.freedom);
    estimate.variance_of_mean = squares / estimate.freedom / count;
    if (count >= MIN_CORRELATED && squares > 0)
        allow_for_correlation(values, &estimate);
    return estimate;
}

double estimate_margin(const Estimate *estimate)
{
    return t_quantile(estimate->freedom) * sqrt(estimate->variance_of_mean);
}

/* Welch's interval. */
double estimate_margin_of_difference(const Estimate *a, const Estimate *b)
{
    double variance = a->variance_of_mean + b->variance_of_mean;
    if (variance == 0)
        return 0;
    double freedom =
        pow(variance, 2) / (pow(a->variance_of_mean, 2) / a->freedom + pow(b->variance_of_mean, 2) / b->freedom);
    return t_quantile(freedom) * sqrt(variance);
}

#include "client/measure/statistics.h"

#include <math.h>

#define MIN_FOR_OUTLIERS 5
/* An outlier is this many standard deviations from the median, as the median distance estimates them, and this share
 * of the median. */
#define OUTLIER_DEVIATIONS 5
#define OUTLIER_SHARE 0.1
#define DEVIATIONS_PER_MEDIAN_DISTANCE 1.4826

double observations_mean(const Observations *values)
{
    /* Equal values have exactly their own mean this way. */
    double mean = values->count > 0 ? 0 : NAN;
    for (size_t i = 0; i < values->count; i++)
        mean += (values->items[i] - mean) / (i + 1);
    return mean;
}

double observations_deviation(const Observations *values)
{
    double mean = observations_mean(values), squares = 0;
    ARRAY_FOREACH (value, *values)
        squares += (*value - mean) * (*value - mean);
    return values->count < 2 ? NAN : sqrt(squares / (values->count - 1));
}

static int compare_numbers(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double sort_for_median(double *numbers, size_t count)
{
    qsort(numbers, count, sizeof(*numbers), compare_numbers);
    return (numbers[(count - 1) / 2] + numbers[count / 2]) / 2;
}

OrderStatistics observations_order(const Observations *values)
{
    size_t count = values->count;
    if (count == 0)
        return (OrderStatistics){.median = NAN, .least = NAN, .greatest = NAN};
    SCOPED(free) double *numbers = xmemdup(values->items, count * sizeof(*numbers));
    OrderStatistics order = {.median = sort_for_median(numbers, count)};
    order.least = numbers[0];
    order.greatest = numbers[count - 1];
    if (count < MIN_FOR_OUTLIERS)
        return order;

    for (size_t i = 0; i < count; i++)
        numbers[i] = fabs(numbers[i] - order.median);
    double deviation = DEVIATIONS_PER_MEDIAN_DISTANCE * sort_for_median(numbers, count);
    double limit = fmax(OUTLIER_DEVIATIONS * deviation, OUTLIER_SHARE * fabs(order.median));
    for (size_t i = 0; i < count; i++)
        order.outliers += numbers[i] > limit;
    order.first_is_high = values->items[0] - order.median > limit;
    return order;
}

/* Means, and how sure one can be of them. Every interval is at 95%. */
#pragma once

#include <stddef.h>

typedef struct {
    size_t count;
    double mean;
    /* These three are NaN for fewer than two values. */
    double deviation;
    double variance_of_mean;
    double freedom; /* Degrees of freedom of that variance. */
} Estimate;

/* The values are in the order in which they were measured. If there are enough, it allows for autocorrelation, which
 * the intervals of a recording have. */
Estimate estimate_mean(const double *values, size_t count);

/* Half the width of the interval of a mean, and of the difference of two. NaN if there is none. */
double estimate_margin(const Estimate *estimate);
double estimate_margin_of_difference(const Estimate *a, const Estimate *b);

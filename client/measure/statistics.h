/* What describes one series of values. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "lib/array.h"

/* In the order in which they were measured. */
typedef ARRAY(double) Observations;

/* NaN where there are too few values. */
double observations_mean(const Observations *values);
double observations_deviation(const Observations *values);

typedef struct {
    double median, least, greatest; /* NaN if there are no values. */
    size_t outliers;                /* Values so far from the rest that something else must have happened. */
    bool first_is_high;             /* The first value is one, and above the median. */
} OrderStatistics;

OrderStatistics observations_order(const Observations *values);

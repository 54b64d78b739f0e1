/* How sure one can be of a mean, and of the change from one mean to another. Every interval is at 95%. */
#pragma once

#include "client/measure/statistics.h"

#define ERROR_RATE 0.05

/* Half the width of the interval of the mean, or NaN for fewer than two values. */
double margin_of_mean(const Observations *values);

typedef struct {
    double level; /* What is compared: the mean of the values, or a metric's formula over their sums. */
    const Observations *values;
} Sampled;

typedef struct {
    /* In percent of the first level, which makes them infinite if that is 0. The bounds are NaN for too few values. */
    double change, low, high;
    double chance; /* The p-value of no change, or NaN likewise. */
} Contrast;

/* For two series that were measured one after the other, so that the machine may have drifted between them. */
Contrast contrast_apart(Sampled before, Sampled after);
/* For two series of one length that were measured in turns, each pair in random order. The result holds however often
 * it is worked out while pairs are added, and whenever one stops. It is narrower `at_planned_end`, where the number of
 * pairs did not depend on it. */
Contrast contrast_paired(Sampled before, Sampled after, bool at_planned_end);

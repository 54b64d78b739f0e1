/* When a series rose above its own earlier level, and by how much. A series has a value for each step, or NaN. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    size_t count;
    int64_t *end_ns;
    double *seconds; /* As measured. A value weighs this much. */
} Steps;

/* The steps from `first` up to, but without, `end`. */
typedef struct {
    size_t first, end;
} StepSpan;

typedef struct {
    double before, during; /* Means; NaN without values. */
    double z_score;        /* Their difference, in standard errors. */
    double seconds;        /* Of the steps that `during` covers. */
} Rise;

/* What a rise must reach to be worth a mention. */
typedef struct {
    double amount, ratio, z_score;
} Threshold;

#define MIN_STEPS_BEFORE 2

static inline double rise_amount(const Rise *rise)
{
    return rise->during - rise->before;
}

double series_mean(const Steps *steps, const float *values, StepSpan span);
/* 0 if it has nothing higher. */
double series_peak(const float *values, StepSpan span);
/* Pearson's, or 0 if either is flat. */
double series_correlation(const Steps *steps, const float *a, const float *b, StepSpan span);

/* Compares the span with all that came before it. */
Rise rise_measure(const Steps *steps, const float *values, StepSpan span);
bool rise_reaches(const Rise *rise, const Threshold *threshold);
/* Finds the lasting rise that stands out most, of those that go on at step `from` or later. */
bool rise_find(const Steps *steps, const float *values, size_t from, const Threshold *threshold, StepSpan *ret);

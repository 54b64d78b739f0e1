/* When a series rose above its own earlier level, and by how much. A series has a value for each step, or NaN.
 *
 * The earlier level leaves other episodes out. It reaches back four windows: at least a minute, and at most an hour
 * or an eighth of a longer window. A rise must be a fifth of that level and 5.5 standard errors above it. It must
 * last for two steps and one second, or for one step of 10 s, and it ends after 5 s of calm. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/array.h"

typedef struct {
    size_t count;
    int64_t *end_ns;
    double *seconds; /* As measured. A value weighs this much. */
} Steps;

/* The steps from `first` up to, but without, `end`. */
typedef struct {
    size_t first, end;
} StepSpan;

typedef ARRAY(StepSpan) StepSpans;

/* How many steps they have in common. */
static inline size_t spans_overlap(StepSpan a, StepSpan b)
{
    size_t first = MAX(a.first, b.first), end = MIN(a.end, b.end);
    return end > first ? end - first : 0;
}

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
/* Or most of a shorter window. */
#define MIN_CHRONIC_SECONDS 9.5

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
/* Finds each lasting rise, in order. Those that go on at step `from` or later are looked for hardest. */
StepSpans rise_find_all(const Steps *steps, const float *values, size_t from, const Threshold *threshold);
/* Finds the part of the window in which it was above a level with no earlier one to compare with: most of the window,
 * or from its first value on. Empty if there is none. */
StepSpan series_find_chronic(const Steps *steps, const float *values, StepSpan window, double level);

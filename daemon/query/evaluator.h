/* From a row's sums to its values: estimates, gauges' means, metrics, and the quality of each. */
#pragma once

#include "proto/value.h"
#include "query/series.h"
#include "query/sums.h"

typedef struct Evaluator Evaluator;

typedef struct {
    const Sums *sums;
    int64_t length_ns;    /* The mean of the runs, if it has any. */
    bool incomplete;      /* Work was done that it does not cover. */
    bool several_cgroups; /* So it has no pressure or throttling. */
} RowSums;

Evaluator *evaluator_new(const SeriesSet *series, const Grouping *grouping);
void evaluator_free(Evaluator *evaluator);

/* Takes the layout's metric definitions. Within a step, earlier ones stay for what this layout cannot give.
 * Returns whether that changes what any formula yields. */
bool evaluator_use_layout(Evaluator *evaluator, const Layout *layout, bool within_step);

/* Fills in one value for each series that is shown, and returns whether any is present. */
bool evaluator_run(Evaluator *evaluator, const RowSums *row, Value *values);
/* For a row of one rollup. */
void evaluator_peaks(const Evaluator *evaluator, const RowSums *row, Peaks *peaks);

/* Mean, min, max and p95 of each row over the steps of a range. It takes two passes: totals, then steps. */
#pragma once

#include "query/aggregator.h"

typedef struct Summary Summary;

Summary *summary_new(const SeriesSet *series, const Selection *selection);
void summary_free(Summary *summary);
DEFINE_SCOPED(Summary, summary_free)

/* Takes each row over the whole range. These decide which rows there are, their order and their metrics' means. */
Sink summary_totals_sink(Summary *summary);
/* Takes each row over each step. */
Sink summary_steps_sink(Summary *summary);

/* With `damaged`, some of the steps were lost, so that no statistic is exact. */
int summary_emit(const Summary *summary, bool damaged, const Sink *sink, Error *error);

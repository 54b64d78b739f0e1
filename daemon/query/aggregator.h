/* From frames, live or stored, to records: cuts them into steps, and ranks the rows of each. */
#pragma once

#include "query/range.h"
#include "query/ranking.h"

/* What is known of the intervals in a record that is one rollup. */
typedef struct {
    uint32_t intervals;
    const Peaks *peaks; /* One for each series. */
} RollupDetail;

typedef struct {
    /* `rollup` is NULL unless a rollup had to stand in for shorter steps. */
    int (*record)(void *context, const Record *record, const RollupDetail *rollup, Error *error);
    /* Optional. Where rows fill steps, it gets each step's values for a target that has no record in it. */
    void (*idle)(void *context, const Record *record, const RollupDetail *rollup);
    /* Optional. */
    int (*step_end)(void *context, Error *error);
    void *context;
} Sink;

typedef struct {
    const SeriesSet *series;
    const Grouping *grouping;
    int64_t step_ns;
    bool ranked;            /* By SeriesSet.sort, highest first. */
    size_t top;             /* 0 for all. */
    const Pruning *pruning; /* Optional, with `top`. */
    Sink sink;
} Aggregation;

typedef struct Aggregator Aggregator;

Aggregator *aggregator_new(const Aggregation *aggregation);
void aggregator_free(Aggregator *aggregator);
DEFINE_SCOPED(Aggregator, aggregator_free)
const Aggregation *aggregator_settings(const Aggregator *aggregator);

/* Says that the frames of a time are lost. Call it in their place among the frames. Every row of a step that overlaps
 * that time is partial, since any target may have run then. A step that lies wholly within it has no rows. */
void aggregator_lose(Aggregator *aggregator, TimeRange lost);
/* This and the next return what the sink does, if that is not 0. With pruning, they may return RANKING_UNSURE. */
int aggregator_add(Aggregator *aggregator, const Frame *frame, Error *error);
/* Ends the step that is open, if any is. */
int aggregator_flush(Aggregator *aggregator, Error *error);

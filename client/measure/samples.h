/* What was measured of each event and metric, as values that statistics can work on. */
#pragma once

#include "client/measure/statistics.h"
#include "client/rows.h"

typedef struct {
    char *name, *unit;
    bool per_second;      /* A count was divided by the time that it took. */
    Value overall;        /* Over all of it: a metric is the formula of the sums, not the mean of `values`. */
    ARRAY(double) values; /* Of each repeat or interval whose value is exact or scaled. */
} Samples;

typedef ARRAY(Samples) SampleSet;

/* Adds them if the set has none of that name. */
Samples *samples_named(SampleSet *set, const char *name, const char *unit);
const Samples *samples_find(const SampleSet *set, const char *name);
void sample_set_done(SampleSet *set);
DEFINE_SCOPED_VALUE(SampleSet, sample_set_done)

static inline Estimate samples_estimate(const Samples *samples)
{
    return estimate_mean(samples->values.items, samples->values.count);
}

/* Of a command's repeats. `select` is the varlink type Selection, and may be NULL. */
int samples_of_repeats(Client *client, const char *session, json_t *select, SampleSet *ret, Error *error);
/* Of a recording's intervals. Those much shorter than `interval_ns` are too noisy, and count only overall. */
int samples_of_intervals(Client *client, const char *session, json_t *select, Scope by, int64_t interval_ns,
                         SampleSet *ret, Error *error);

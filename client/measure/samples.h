/* What was measured of each event and metric, as values that statistics can work on. */
#pragma once

#include "client/measure/statistics.h"
#include "client/rows.h"

/* Samples.exit_status, where the runs had several. */
#define MIXED_STATUSES (-1)

typedef struct {
    char *name, *unit;
    bool is_metric;
    bool is_count;       /* Of whole events in one run. */
    bool per_second;     /* A count was divided by the time that it took. */
    bool outlived;       /* Children of some run were still running at its end. */
    int exit_status;     /* Of the runs. */
    Value overall;       /* Over all of it: a metric is the formula of the sums, not the mean of `values`. */
    Observations values; /* Of each repeat or interval whose value is exact or scaled. */
} Samples;

typedef ARRAY(Samples) SampleSet;

/* Adds them if the set has none of that name. */
Samples *samples_named(SampleSet *set, const char *name, const char *unit);
const Samples *samples_find(const SampleSet *set, const char *name);
/* The best that has these ColumnTraits, or NULL. */
const Samples *samples_with(const SampleSet *set, unsigned traits);
void sample_set_done(SampleSet *set);
DEFINE_SCOPED_VALUE(SampleSet, sample_set_done)

typedef struct {
    Client *client;
    const json_t *session; /* The varlink type Session. */
    json_t *select;        /* The varlink type Selection. May be NULL. */
    bool quiet;            /* It does not print pmud's notes. */
} SampleQuery;

/* Of a command's repeats. Runs that failed are left out, unless all did. */
int samples_of_repeats(const SampleQuery *source, SampleSet *ret, Error *error);
/* Of a recording's intervals. Those much shorter than the session's are too noisy, and count only overall. */
int samples_of_intervals(const SampleQuery *source, SampleSet *ret, Error *error);

/* Benchmark measurements as trackers take them: a line of JSON for each topic and metric. */
#pragma once

#include "client/measure/samples.h"

#define TOPIC_SEPARATOR "//"

typedef struct {
    const char *path;
    Strings topics;
    Strings names; /* As the user knows them. */
    bool append, strict;
} Measurements;

/* What is written when -e does not say. */
#define DEFAULT_MEASUREMENTS "task-clock,instructions,cycles,maxrss,wall-clock"

/* The event that is counted for a name: instructions and cycles are of user mode only. */
const char *measurement_event(const char *name);

/* What was not measured is left out with a warning, or with `strict` fails and writes nothing. */
int measurements_write(const Measurements *measurements, const SampleSet *set, Error *error);

/* The samples of a metric are those of its lines, in order. A line that lists none is one. */
int measurements_read(const char *path, SampleSet *ret, Error *error);

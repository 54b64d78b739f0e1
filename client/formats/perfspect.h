/* What goes into a perfstat.csv for PerfSpect 1.x. perfspect.c chooses and checks it, and perfspect_file.c writes it.
 */
#pragma once

#include "client/formats/recorded.h"
#include "client/formats/resample.h"

#define PERFSPECT_INTERVAL_NS (5 * NS_PER_S)

typedef struct {
    char *name;    /* PerfSpect's. */
    size_t column; /* Of `counts`. */
    bool uncore;
    bool by_box;  /* Its rows are NAME.BOX, and raw counts. */
    double scale; /* What to divide values by. */
    const char *unit;
} PerfSpectEvent;

typedef struct {
    Recorded recorded;
    const char *architecture;
    Scope by;
    Resampler counts, pressure; /* The second has no columns if it is not known throughout. */
    size_t intervals;
    ARRAY(PerfSpectEvent) events;        /* Core events first. */
    ARRAY(const SlicedTarget *) targets; /* Each has a value in every interval, for the events that it has at all. */
} PerfSpect;

int perfspect_write_file(const PerfSpect *file, Output *output, Error *error);

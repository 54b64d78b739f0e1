/* Events and metrics as top shows them: the most useful first, with short headings, and counts as rates. */
#pragma once

#include "client/display/quantity.h"
#include "client/top/screen.h"
#include "client/top/track.h"

typedef struct {
    size_t series;
    const char *name;
    char heading[48];
    char unit[32]; /* Empty if each value's text has it. */
    QuantityUnit scale;
    double per_second; /* What a count over seconds is multiplied by; 0 for what is not a count. */
    bool share;        /* Of the time, so at most 100%. */
    bool waiting;      /* Time that was lost, so a high value is shown as an alarm. */
    bool cgroup_memory;
    const Step *oldest; /* For a gauge, the earliest step in which to look for its last reading. */
} Measure;

typedef ARRAY(Measure) Measures;

Measure measure_for(const Track *track, size_t series);
/* Without what is unsupported, and without events that a metric already shows. */
Measures measures_list(const Track *track);
/* Whether the track has had nothing but 0 in it, or waits that are next to none. */
bool measure_is_empty(const Track *track, const Measure *measure);
/* Moves empty columns to the end, so that a narrow screen loses them first. The first column stays, and so does the
 * pressure on the CPUs and on I/O, where a 0 is an answer too. */
void measures_defer_empty(const Track *track, Measures *measures);
void measures_done(Measures *measures);
DEFINE_SCOPED_VALUE(Measures, measures_done)
/* NULL if there is none of that name. */
const Measure *measures_find(const Measures *measures, const char *name);

/* `row` may be NULL. */
TrackCell measure_read(const Measure *measure, const Step *step, const TrackRow *row);
QuantityText measure_text(const Measure *measure, TrackCell cell);
Style measure_style(const Measure *measure, TrackCell cell);

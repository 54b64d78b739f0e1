/* Averages gauges. A stretch is the part of a step that lies in one phase and run. Over a stretch, a gauge is averaged
 * for each member, and that mean is weighted by the time for which the member was there. */
#pragma once

#include "query/rows/state.h"

/* Adds the member's mean of each gauge to its row, weighted by the time for which it was there. */
void gauges_take_readings(const Rows *rows, Member *member);
/* Adds the row's present stretch to its mean of each gauge. */
void gauges_close(const Rows *rows, Row *row);
/* Settles every row, closes its gauges, and begins the next stretch. */
void rows_end_stretch(Rows *rows);

/* What one member has read of one gauge in the present stretch. */
struct GaugeReadings {
    double total;
    uint64_t count;
};

static inline void gauges_add_reading(Rows *rows, Member *member, size_t input, double total, uint64_t count)
{
    if (!member->readings)
        member->readings = xcalloc(rows->inputs, sizeof(GaugeReadings));
    member->readings[input].total += total;
    member->readings[input].count += count;
    rows->has_readings = true;
}

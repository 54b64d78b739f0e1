/* Sparklines and top-down bars. Each fills its pen. */
#pragma once

#include "client/top/fetcher.h"
#include "client/top/measures.h"

/* One measure of one subject, up to a moment. */
typedef struct {
    const Moment *moment;
    const Subject *subject;
    const Measure *measure;
} Trend;

/* The highest value that a sparkline of this width shows. */
TrackCell trend_peak(Trend trend, int width);
/* From 0 to `ceiling`, a column for each step, with the moment last. Time without values stays blank. */
void chart_sparkline(Pen pen, Trend trend, double ceiling);

bool chart_has_topdown(const Track *track);
void chart_topdown_bar(Pen pen, const Moment *moment, const TrackRow *row);
void chart_topdown_legend(Pen pen, const Moment *moment, const TrackRow *row);

/* A cgroup's own CPU time, without its children's, in the columns that show CPU time. */
#pragma once

#include "client/top/measures.h"

/* In CPUs. It is not present where the session did not record it. */
TrackCell own_use_cpus(const Track *track, const Step *step, const TrackRow *row);
/* What gives a row of own use its value in this column. For any but CPU time it reads nothing. */
Measure own_use_measure(const Track *track, const Measure *column);
bool own_use_fits(const Measure *column);
/* Rows of own use make its column redundant. */
void own_use_drop_column(Measures *measures);

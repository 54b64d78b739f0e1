#include "client/top/own_use.h"

#include "client/display/column_facts.h"
#include "lib/clock.h"

static size_t own_series(const Track *track)
{
    ARRAY_FOREACH (series, track->series)
        if (series->own_time)
            return series - track->series.items;
    return SIZE_MAX;
}

TrackCell own_use_cpus(const Track *track, const Step *step, const TrackRow *row)
{
    return measure_read(&(Measure){.series = own_series(track), .per_second = 1.0 / NS_PER_S}, step, row);
}

bool own_use_fits(const Measure *column)
{
    return column_is(column->name, TRAIT_CPU_USE);
}

Measure own_use_measure(const Track *track, const Measure *column)
{
    Measure own = *column;
    own.series = own_use_fits(column) ? own_series(track) : SIZE_MAX;
    /* The metrics are in CPUs, and the clocks in the unit of cpu.own. */
    if (column->per_second == 0)
        own.per_second = 1.0 / NS_PER_S;
    return own;
}

void own_use_drop_column(Measures *measures)
{
    size_t fitting = 0;
    ARRAY_FOREACH (measure, *measures)
        fitting += own_use_fits(measure);
    ARRAY_FOREACH (measure, *measures)
        if (fitting > 1 && measure > measures->items && column_is(measure->name, TRAITS_OWN_TIME)) {
            ARRAY_REMOVE_AT(*measures, measure);
            return;
        }
}

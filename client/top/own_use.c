#include "client/top/own_use.h"

#include "lib/clock.h"
#include "lib/text.h"

#define OWN_TIME "cpu.own"

static size_t own_series(const Track *track)
{
    int series = track_find_series(track, OWN_TIME);
    return series < 0 ? SIZE_MAX : (size_t)series;
}

TrackCell own_use_cpus(const Track *track, const Step *step, const TrackRow *row)
{
    return measure_read(&(Measure){.series = own_series(track), .per_second = 1.0 / NS_PER_S}, step, row);
}

bool own_use_fits(const Measure *column)
{
    static const char *const names[] = {"cpus_busy", "own_cpus_busy", "cpu-clock", "task-clock", OWN_TIME};
    for (size_t i = 0; i < LENGTH_OF(names); i++)
        if (text_equal(column->name, names[i]))
            return true;
    return false;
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
    Measure *own = (Measure *)measures_find(measures, OWN_TIME);
    if (own && fitting > 1)
        ARRAY_REMOVE_AT(*measures, own);
}

#include "client/overview/columns.h"

#include "client/display/column_facts.h"
#include "client/top/own_use.h"

static void add_once(Measures *chosen, Measure measure)
{
    if (!measures_find(chosen, measure.name))
        ARRAY_PUSH(*chosen, measure);
}

/* As the column that repeats it, if one does: cpu-clock is CPUS. */
static void add_sorted(const Track *track, const Measures *listed, const char *sort, Measures *chosen)
{
    ARRAY_FOREACH (series, track->series) {
        if (strcasecmp(series->name, sort) != 0 || !series->supported)
            continue;
        const char *name = series->name;
        while (name && !measures_find(listed, name))
            name = column_facts_of(name)->shown_by;
        add_once(chosen, name ? *measures_find(listed, name) : measure_for(track, series - track->series.items));
    }
}

static bool has_default_set(const Track *track)
{
    return track_find_series(track, default_columns[0]) >= 0;
}

/* Whether it is there only because the session's -e or -M named it. */
static bool was_asked_for(const Track *track, const char *name)
{
    return !column_is_always_recorded(name) && !(column_is_default(name) && has_default_set(track));
}

static bool is_required(const Track *track, const Measure *measure, bool ranked)
{
    if (column_is(measure->name, TRAIT_OWN_USE))
        return ranked;
    if (column_is(measure->name, TRAIT_OOM_KILLS))
        return !measure_is_empty(track, measure);
    return was_asked_for(track, measure->name);
}

OverviewColumns overview_columns_choose(const Track *track, const char *sort)
{
    SCOPED(measures_done) Measures listed = measures_list(track);
    own_use_drop_column(&listed);
    measures_defer_empty(track, &listed);

    Measures chosen = {0};
    ARRAY_FOREACH (measure, listed)
        if (chosen.count == 0 && (own_use_fits(measure) || column_is(measure->name, TRAIT_UTILIZATION)))
            ARRAY_PUSH(chosen, *measure);
    if (sort)
        add_sorted(track, &listed, sort, &chosen);
    ARRAY_FOREACH (measure, listed)
        if (is_required(track, measure, sort))
            add_once(&chosen, *measure);
    size_t required = chosen.count;
    ARRAY_FOREACH (measure, listed)
        if (column_is_leading(measure->name) || (!column_is_minor(measure->name) && !measure_is_empty(track, measure)))
            add_once(&chosen, *measure);
    if (chosen.count == 0 && listed.count > 0)
        ARRAY_PUSH(chosen, listed.items[0]);
    return (OverviewColumns){chosen, required};
}

void overview_columns_done(OverviewColumns *columns)
{
    measures_done(&columns->measures);
}

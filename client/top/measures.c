#include "client/top/measures.h"

#include "client/display/column_facts.h"
#include "lib/clock.h"
#include "lib/text.h"

#define ALARMING_PERCENT 10
#define NEGLIGIBLE_PERCENT 0.5

static bool is_count(const TrackSeries *series)
{
    return !series->metric && !series->gauge;
}

Measure measure_for(const Track *track, size_t index)
{
    const TrackSeries *series = &track->series.items[index];
    const char *heading = column_facts_of(series->name)->heading;
    bool count = is_count(series) && !column_is(series->name, TRAIT_OOM_KILLS);
    bool time = count && (text_equal(series->unit, "ns") || text_equal(series->unit, "us"));
    Measure measure = {.series = index,
                       .name = series->name,
                       .oldest = series->gauge ? track->steps.items : NULL,
                       .scale = quantity_unit(time ? "%" : series->unit),
                       .per_second = time ? 100 * quantity_unit(series->unit).size / NS_PER_S : count,
                       .share = column_is(series->name, TRAIT_SHARE),
                       .waiting = column_is(series->name, TRAIT_PRESSURE) ||
                                  column_is(series->name, TRAIT_THROTTLING) || column_is(series->name, TRAIT_CPU_WAIT),
                       .cgroup_memory = column_is(series->name, TRAIT_CGROUP_MEMORY)};
    const char *rate = count && !time ? "/s" : "";
    snprintf(measure.unit, sizeof(measure.unit), "%s%s", measure.scale.symbol ? "" : series->unit, rate);
    if (heading)
        snprintf(measure.heading, sizeof(measure.heading), "%s", heading);
    else
        snprintf(measure.heading, sizeof(measure.heading), "%.40s%s", series->name, rate);
    return measure;
}

static bool is_shown(const Track *track, const char *name)
{
    int index = track_find_series(track, name);
    return index >= 0 && track->series.items[index].supported;
}

static bool is_redundant(const Track *track, const char *name)
{
    for (const char *other = column_facts_of(name)->shown_by; other; other = column_facts_of(other)->shown_by)
        if (is_shown(track, other))
            return true;
    return false;
}

static void add_listed(const Track *track, const char *const *names, Measures *measures)
{
    for (; *names; names++)
        if (is_shown(track, *names) && !is_redundant(track, *names) && !measures_find(measures, *names))
            ARRAY_PUSH(*measures, measure_for(track, track_find_series(track, *names)));
}

static void add_unlisted(const Track *track, bool counts, Measures *measures)
{
    ARRAY_FOREACH (series, track->series)
        if (series->supported && is_count(series) == counts && !column_is_leading(series->name) &&
            !column_is_minor(series->name) && !measures_find(measures, series->name))
            ARRAY_PUSH(*measures, measure_for(track, series - track->series.items));
}

Measures measures_list(const Track *track)
{
    Measures measures = {0};
    if (scope_is_in_cgroup(track->scope)) {
        const char *own_time = column_with(TRAITS_OWN_TIME);
        if (!is_shown(track, leading_task_columns[0]))
            add_listed(track, (const char *[]){own_time, NULL}, &measures);
        add_listed(track, leading_task_columns, &measures);
    }
    add_listed(track, leading_columns, &measures);
    add_unlisted(track, /* counts */ false, &measures);
    add_unlisted(track, /* counts */ true, &measures);
    add_listed(track, minor_columns, &measures);
    return measures;
}

bool measure_is_empty(const Track *track, const Measure *measure)
{
    double peak = track->series.items[measure->series].peak;
    return peak == 0 || (measure->waiting && peak * measure->per_second < NEGLIGIBLE_PERCENT);
}

/* Lower comes first. */
static int column_group(const Track *track, const Measure *measure)
{
    bool stays =
        text_equal(measure->name, column_of_pressure("cpu")) || text_equal(measure->name, column_of_pressure("io"));
    return 2 * column_is_minor(measure->name) + (measure_is_empty(track, measure) && !stays);
}

void measures_defer_empty(const Track *track, Measures *measures)
{
    Measures ordered = {0};
    for (int group = 0; ordered.count < measures->count; group++)
        ARRAY_FOREACH (measure, *measures)
            if (group == (measure == measures->items ? 0 : column_group(track, measure)))
                ARRAY_PUSH(ordered, *measure);
    free(EXCHANGE(*measures, ordered).items);
}

void measures_done(Measures *measures)
{
    free(measures->items);
}

const Measure *measures_find(const Measures *measures, const char *name)
{
    ARRAY_FOREACH (measure, *measures)
        if (text_equal(measure->name, name))
            return measure;
    return NULL;
}

static TrackCell last_reading(const Measure *gauge, const Step *step, const Subject *subject)
{
    int64_t oldest_ns = step->time_ns - gauge_lifetime_ns(step->rows.count);
    for (const Step *earlier = step; earlier-- > gauge->oldest && earlier->time_ns >= oldest_ns;) {
        TrackCell cell = step_cell(earlier, step_find_row(earlier, subject), gauge->series);
        if (cell.present)
            return cell;
    }
    return gauge->cgroup_memory && subject->earlier_memory_ns >= oldest_ns ? subject->earlier_memory : (TrackCell){0};
}

TrackCell measure_read(const Measure *measure, const Step *step, const TrackRow *row)
{
    TrackCell cell = step_cell(step, row, measure->series);
    if (row && measure->oldest && !cell.present)
        cell = last_reading(measure, step, row->subject);
    if (!row || !track_cell_has_number(cell) || measure->per_second == 0)
        return cell;
    if (row->length_ns <= 0)
        return (TrackCell){.present = true, .quality = QUALITY_UNKNOWN};
    cell.number *= measure->per_second * NS_PER_S / row->length_ns;
    /* Older recordings have stalls that were booked late, and throttling that was summed over CPUs. */
    if (measure->share)
        cell.number = MIN(cell.number, 100);
    return cell;
}

QuantityText measure_text(const Measure *measure, TrackCell cell)
{
    Value value = {.present = cell.present, .quality = cell.quality, .real = cell.number};
    return quantity_format_in(&value, measure->scale);
}

Style measure_style(const Measure *measure, TrackCell cell)
{
    if (cell.quality != QUALITY_EXACT)
        return track_cell_has_number(cell) ? STYLE_ESTIMATE : STYLE_UNKNOWN;
    if (measure->waiting && cell.number >= ALARMING_PERCENT)
        return STYLE_ALARM;
    return cell.number == 0 ? STYLE_FAINT : STYLE_PLAIN;
}

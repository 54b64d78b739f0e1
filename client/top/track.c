#include "client/top/track.h"

#include <math.h>

#include "client/display/captions.h"
#include "client/display/column_facts.h"
#include "lib/clock.h"
#include "lib/text.h"

#define MIN_STEPS 60
#define MAX_STEPS 900
#define MAX_CELLS (1 << 20)
/* Long steps on a host with many short-lived cgroups reach this before MIN_STEPS. */
#define MAX_SUBJECTS 100000

/* pmud reads an idle cgroup's memory every 10 s, and past 500 cgroups that much less often. */
int64_t gauge_lifetime_ns(size_t rows)
{
    return 12 * NS_PER_S / 500 * (int64_t)MAX(rows, 500);
}

size_t track_seek(const Track *track, int64_t time_ns)
{
    size_t index = track->steps.count;
    while (index > 0 && track->steps.items[index - 1].time_ns >= time_ns)
        index--;
    return index;
}

int track_find_series(const Track *track, const char *name)
{
    ARRAY_FOREACH (series, track->series)
        if (text_equal(series->name, name))
            return series - track->series.items;
    return -1;
}

static size_t seek_row(const Step *step, const Subject *subject)
{
    size_t low = 0, high = step->rows.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (step->rows.items[middle].subject->serial < subject->serial)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const TrackRow *step_find_row(const Step *step, const Subject *subject)
{
    size_t index = seek_row(step, subject);
    return index < step->rows.count && step->rows.items[index].subject == subject ? &step->rows.items[index] : NULL;
}

TrackCell step_cell(const Step *step, const TrackRow *row, size_t series)
{
    return row && series < row->cell_count ? step->cells.items[row->first_cell + series] : (TrackCell){0};
}

static size_t series_for(Track *track, const BatchColumn *column)
{
    int index = track_find_series(track, column->name);
    if (index >= 0)
        return index;
    ARRAY_PUSH(track->series,
               (TrackSeries){xstrdup(column->name), xstrdup(column->unit), .metric = column->metric,
                             .gauge = column->gauge, .own_time = column_is(column->name, TRAITS_OWN_TIME)});
    return track->series.count - 1;
}

static Subject *subject_for(Track *track, const Record *record, const Track *cgroups)
{
    Subject *subject = map_get_named(&track->subjects, record->target);
    if (!subject) {
        subject = xmemdup(&(Subject){xstrdup(record->target), .serial = track->serials++}, sizeof(*subject));
        subject->task = task_name_split(record, &cgroups->subjects);
        map_put_named(&track->subjects, subject->name, subject);
    }
    if (record->label && record->scope == SCOPE_PID) /* Many processes have one name. */
        free(EXCHANGE(subject->label, xasprintf("%s %s", record->target, record->label)));
    else if (record->label && !text_equal(subject->label, record->label))
        free(EXCHANGE(subject->label,
                      caption_label_adds(record->target, record->label) ? xstrdup(record->label) : NULL));
    return subject;
}

static Step *step_for(Track *track, int64_t time_ns)
{
    size_t index = track_seek(track, time_ns);
    if (index == track->steps.count || track->steps.items[index].time_ns != time_ns)
        *ARRAY_OPEN_GAP(track->steps, index) = (Step){.time_ns = time_ns};
    return &track->steps.items[index];
}

/* `places` has the series of each of the record's values. */
static void add_record(Track *track, Step *step, Subject *subject, const Record *record, const size_t *places,
                       size_t count)
{
    size_t index = seek_row(step, subject), width = track->series.count;
    if (index == step->rows.count || step->rows.items[index].subject != subject) {
        ARRAY_OPEN_GAP(step->rows, index);
        subject->rows++;
    } else if (step->rows.items[index].length_ns >= record->length_ns) {
        return;
    }
    step->rows.items[index] = (TrackRow){subject, record->length_ns, step->cells.count, width};
    step->length_ns = MAX(step->length_ns, record->length_ns);

    for (size_t i = 0; i < width; i++)
        ARRAY_PUSH(step->cells, (TrackCell){0});
    for (size_t i = 0; i < count; i++) {
        const Value *value = &record->values[i];
        step->cells.items[step->cells.count - width + places[i]] =
            (TrackCell){value->real, value->quality, value->present};
        TrackSeries *series = &track->series.items[places[i]];
        series->supported |= value->present && value->quality != QUALITY_UNSUPPORTED;
        double seconds = series->metric || series->gauge ? 1 : (double)MAX(record->length_ns, 1) / NS_PER_S;
        series->peak = fmax(series->peak, fabs(value->real) / seconds);
    }
}

void track_add(Track *track, const RecordBatch *batch, const Track *cgroups)
{
    SCOPED(free) size_t *places = xcalloc(batch->column_count + 1, sizeof(size_t));
    for (size_t i = 0; i < batch->column_count; i++)
        places[i] = series_for(track, &batch->columns[i]);

    for (size_t first = 0, end = 0; first < batch->record_count; first = end) {
        track->scope = batch->records[first].scope;
        Step *step = step_for(track, batch->records[first].time_ns);
        while (end < batch->record_count && batch->records[end].time_ns == step->time_ns)
            end++;
        ARRAY_RESERVE(step->cells, step->cells.count + (end - first) * track->series.count);
        for (const Record *record = batch->records + first; record < batch->records + end; record++)
            add_record(track, step, subject_for(track, record, cgroups), record, places, batch->column_count);
    }
}

static void keep_memory(Subject *subject, TrackCell cell, int64_t time_ns)
{
    if (!cell.present || time_ns < subject->earlier_memory_ns)
        return;
    subject->earlier_memory = cell;
    subject->earlier_memory_ns = time_ns;
}

void track_add_earlier_memory(Track *track, const RecordBatch *batch)
{
    for (size_t i = 0; batch->column_count == 1 && i < batch->record_count; i++) {
        const Record *record = &batch->records[i];
        const Value *value = record->values;
        Subject *subject = map_get_named(&track->subjects, record->target);
        if (!subject)
            continue;
        keep_memory(subject, (TrackCell){value->real, value->quality, value->present}, record->time_ns);
        size_t series = series_for(track, batch->columns);
        track->series.items[series].supported |= value_has_number(value);
        track->series.items[series].peak = fmax(track->series.items[series].peak, value->real);
    }
}

static void step_done(Track *track, Step *step)
{
    ARRAY_FOREACH (row, step->rows) {
        assert(row->subject->rows > 0);
        row->subject->rows--;
        if (row->subject->rows > 0)
            continue;
        map_remove_named(&track->subjects, row->subject->name);
        free(row->subject->name);
        free(row->subject->label);
        task_name_done(&row->subject->task);
        free(row->subject);
    }
    free(step->rows.items);
    free(step->cells.items);
}

void track_drop_after(Track *track, int64_t time_ns)
{
    while (track->steps.count > 0 && track->steps.items[track->steps.count - 1].time_ns > time_ns)
        step_done(track, &track->steps.items[--track->steps.count]);
}

void track_trim(Track *track)
{
    size_t cells = 0;
    ARRAY_FOREACH (step, track->steps)
        cells += step->cells.count;
    Step *steps = track->steps.items;
    int memory = track_find_series(track, column_with(TRAIT_CGROUP_MEMORY));
    while (track->steps.count > (cells > MAX_CELLS ? MIN_STEPS : MAX_STEPS) ||
           (track->steps.count > 1 && track->subjects.count > MAX_SUBJECTS)) {
        cells -= steps->cells.count;
        for (size_t i = 0; memory >= 0 && i < steps->rows.count; i++)
            keep_memory(steps->rows.items[i].subject, step_cell(steps, &steps->rows.items[i], memory), steps->time_ns);
        step_done(track, steps);
        ARRAY_REMOVE_AT(track->steps, steps);
    }
}

void track_done(Track *track)
{
    track_drop_after(track, INT64_MIN);
    ARRAY_FOREACH (series, track->series) {
        free(series->name);
        free(series->unit);
    }
    free(track->series.items);
    free(track->steps.items);
    assert(track->subjects.count == 0);
    map_done(&track->subjects);
    *track = (Track){0};
}

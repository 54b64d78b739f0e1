#include "query/aggregator.h"

#include <math.h>

#include "lib/clock.h"
#include "lib/text.h"

typedef struct {
    const QueryRow *row;
    Value key;
} Ranked;

struct Aggregator {
    Aggregation settings;
    Rows *rows;
    Evaluator *evaluator;
    Layout *layout;
    bool mixed_layouts; /* The evaluator may hold definitions from earlier ones. */

    bool open;
    int64_t time_ns, monotonic_ns;
    int64_t rollup_interval_ns; /* 0 unless the step is a rollup that stands in for shorter ones. */

    Value *values;
    Peaks *peaks;
    ARRAY(Ranked) ranking;
};

Aggregator *aggregator_new(const Aggregation *aggregation)
{
    Aggregator *aggregator = xcalloc(1, sizeof(*aggregator));
    aggregator->settings = *aggregation;
    aggregator->rows = rows_new(aggregation->series, aggregation->grouping, aggregation->step_ns == STEP_ALL);
    aggregator->evaluator = evaluator_new(aggregation->series, aggregation->grouping);
    aggregator->values = xcalloc(aggregation->series->shown.count + 1, sizeof(Value));
    aggregator->peaks = xcalloc(aggregation->series->shown.count + 1, sizeof(Peaks));
    return aggregator;
}

void aggregator_free(Aggregator *aggregator)
{
    if (!aggregator)
        return;
    rows_free(aggregator->rows);
    evaluator_free(aggregator->evaluator);
    layout_unref(aggregator->layout);
    free(aggregator->values);
    free(aggregator->peaks);
    free(aggregator->ranking.items);
    free(aggregator);
}

static int emit(Aggregator *aggregator, const QueryRow *row, Error *error)
{
    if (!evaluator_run(aggregator->evaluator, &row->sums, aggregator->values))
        return 0;
    Record record = {.time_ns = aggregator->time_ns,
                     .length_ns = row->sums.length_ns,
                     .monotonic_ns = aggregator->settings.grouping->selection->monotonic ? aggregator->monotonic_ns : 0,
                     .scope = row->scope,
                     .target = row->name,
                     .label = row->label,
                     .values = aggregator->values};
    const Sink *sink = &aggregator->settings.sink;
    if (aggregator->rollup_interval_ns == 0)
        return sink->record(sink->context, &record, NULL, error);

    evaluator_peaks(aggregator->evaluator, &row->sums, aggregator->peaks);
    RollupDetail rollup = {MAX(lround((double)record.length_ns / aggregator->rollup_interval_ns), 1),
                           aggregator->peaks};
    return sink->record(sink->context, &record, &rollup, error);
}

/* Highest first, then those without a number; ties keep their order. */
static int compare_ranked(const void *left, const void *right)
{
    const Ranked *a = left, *b = right;
    if (value_has_number(&a->key) != value_has_number(&b->key))
        return value_has_number(&a->key) ? -1 : 1;
    if (a->key.real != b->key.real)
        return a->key.real > b->key.real ? -1 : 1;
    if (a->key.integer != b->key.integer)
        return a->key.integer > b->key.integer ? -1 : 1;
    return (a->row > b->row) - (a->row < b->row);
}

/* Recordings that have no own use may have idle time in the root cgroup's clocks, which must not rank it. */
static Value ranking_key(const Aggregator *aggregator, const QueryRow *row)
{
    const SeriesSet *series = aggregator->settings.series;
    bool may_be_idle = row->scope == SCOPE_CGROUP && text_equal(row->name, "/") &&
                       series_is_cpu_time(&series->shown.items[series->sort]) &&
                       layout_find_column(aggregator->layout, OWN_TIME_COLUMN) < 0;
    return may_be_idle ? (Value){0} : aggregator->values[series->sort];
}

static int emit_ranked(Aggregator *aggregator, const QueryRowList *rows, Error *error)
{
    aggregator->ranking.count = 0;
    ARRAY_FOREACH (row, *rows)
        if (evaluator_run(aggregator->evaluator, &row->sums, aggregator->values))
            ARRAY_PUSH(aggregator->ranking, (Ranked){row, ranking_key(aggregator, row)});
    size_t count = aggregator->ranking.count, top = aggregator->settings.top;
    if (count > 1)
        qsort(aggregator->ranking.items, count, sizeof(Ranked), compare_ranked);
    int r = 0;
    for (size_t i = 0; r == 0 && i < (top > 0 ? MIN(top, count) : count); i++)
        r = emit(aggregator, aggregator->ranking.items[i].row, error);
    return r;
}

int aggregator_flush(Aggregator *aggregator, Error *error)
{
    if (!EXCHANGE(aggregator->open, false))
        return 0;
    const QueryRowList *rows = rows_finish(aggregator->rows);
    int r = aggregator->settings.ranked ? emit_ranked(aggregator, rows, error) : 0;
    for (size_t i = 0; r == 0 && !aggregator->settings.ranked && i < rows->count; i++)
        r = emit(aggregator, &rows->items[i], error);
    rows_clear(aggregator->rows);
    const Sink *sink = &aggregator->settings.sink;
    return r == 0 && sink->step_end ? sink->step_end(sink->context, error) : r;
}

static int64_t end_of_step(int64_t time_ns, int64_t step_ns)
{
    return time_ns - (time_ns % step_ns + step_ns) % step_ns + step_ns;
}

static void follow_layout(Aggregator *aggregator, Layout *layout)
{
    if (layout == aggregator->layout && (aggregator->open || !aggregator->mixed_layouts))
        return;
    evaluator_use_layout(aggregator->evaluator, layout, aggregator->open);
    aggregator->mixed_layouts = aggregator->open;
    layout_unref(EXCHANGE(aggregator->layout, layout_ref(layout)));
}

int aggregator_add(Aggregator *aggregator, const Frame *frame, Error *error)
{
    if (frame->layout->overlapping && aggregator->settings.grouping->by != SCOPE_PHASE)
        return 0;
    int64_t step_ns = aggregator->settings.step_ns;
    bool too_long = frame->intervals > 1 && step_ns < NS_PER_MINUTE;
    bool alone = step_ns == STEP_EACH_FRAME || too_long;
    int64_t time_ns = alone || step_ns == STEP_ALL ? frame->wall_ns : end_of_step(frame_midpoint(frame), step_ns);

    /* A clock that was set back opens a step anew, so that each frame still counts once. */
    int r = step_ns != STEP_ALL && (alone || time_ns != aggregator->time_ns) ? aggregator_flush(aggregator, error) : 0;
    if (r != 0)
        return r;
    follow_layout(aggregator, frame->layout);
    aggregator->open = true;
    aggregator->time_ns = time_ns;
    aggregator->monotonic_ns = frame->monotonic_ns;
    aggregator->rollup_interval_ns = too_long ? frame->length_ns / frame->intervals : 0;
    r = rows_add(aggregator->rows, frame, error);
    if (r < 0)
        return r;
    bool complete = alone || (step_ns != STEP_ALL && frame->wall_ns >= time_ns);
    return complete ? aggregator_flush(aggregator, error) : 0;
}

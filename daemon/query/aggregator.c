#include "query/aggregator.h"

#include <assert.h>
#include <math.h>

#include "lib/clock.h"
#include "lib/text.h"

/* Longer than the time that a row can lack a column for, in any likely step. */
#define COMMON_LENGTH_NS (4000 * NS_PER_DAY)

struct Aggregator {
    Aggregation settings;
    Rows *rows;
    Evaluator *evaluator;
    Ranking ranking;
    Layout *layout;
    bool mixed_layouts; /* The evaluator may hold definitions from earlier ones. */

    bool open; /* A step has frames, and has not been sent. */
    int64_t time_ns, monotonic_ns;
    int64_t rollup_interval_ns; /* 0 unless the step is a rollup that stands in for shorter ones. */
    bool damaged;               /* Some of the step's frames are lost. */
    TimeRange last_lost;

    Value *values;
    Peaks *peaks;
};

Aggregator *aggregator_new(const Aggregation *aggregation)
{
    assert(!aggregation->pruning || (aggregation->ranked && aggregation->top > 0));
    Aggregator *aggregator = xcalloc(1, sizeof(*aggregator));
    aggregator->settings = *aggregation;
    aggregator->rows = rows_new(aggregation->series, aggregation->grouping, aggregation->step_ns == STEP_ALL);
    aggregator->evaluator = evaluator_new(aggregation->series, aggregation->grouping);
    aggregator->ranking = (Ranking){.series = aggregation->series,
                                    .evaluator = aggregator->evaluator,
                                    .top = aggregation->top,
                                    .pruning = aggregation->pruning};
    if (aggregation->pruning && grouping_fills_steps(aggregation->grouping))
        aggregator->ranking.common_length_ns = MIN(aggregation->step_ns, COMMON_LENGTH_NS);
    aggregator->last_lost = TIME_RANGE_NONE;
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
    ranking_done(&aggregator->ranking);
    layout_unref(aggregator->layout);
    free(aggregator->values);
    free(aggregator->peaks);
    free(aggregator);
}

const Aggregation *aggregator_settings(const Aggregator *aggregator)
{
    return &aggregator->settings;
}

static RollupDetail describe_rollup(const Aggregator *aggregator, const Record *record)
{
    return (RollupDetail){MAX(lround((double)record->length_ns / aggregator->rollup_interval_ns), 1),
                          aggregator->peaks};
}

static int emit(Aggregator *aggregator, const QueryRow *row, Error *error)
{
    /* Any row may have had targets in the time that is lost. */
    RowSums sums = row->sums;
    sums.incomplete |= aggregator->damaged;
    bool shown = evaluator_run(aggregator->evaluator, &sums, aggregator->values);
    if (!shown)
        return 0;
    Record record = {.time_ns = aggregator->time_ns,
                     .length_ns = sums.length_ns,
                     .monotonic_ns = aggregator->settings.grouping->selection->monotonic ? aggregator->monotonic_ns : 0,
                     .scope = row->scope,
                     .target = row->name,
                     .instance = row->instance,
                     .label = row->label,
                     .values = aggregator->values};
    const Sink *sink = &aggregator->settings.sink;
    if (aggregator->rollup_interval_ns == 0)
        return sink->record(sink->context, &record, NULL, error);

    evaluator_peaks(aggregator->evaluator, &sums, aggregator->peaks);
    RollupDetail rollup = describe_rollup(aggregator, &record);
    return sink->record(sink->context, &record, &rollup, error);
}

static void emit_idle(Aggregator *aggregator)
{
    const Sink *sink = &aggregator->settings.sink;
    RowSums sums = rows_idle_sums(aggregator->rows);
    if (!sink->idle || sums.length_ns == 0)
        return;
    evaluator_run(aggregator->evaluator, &sums, aggregator->values);
    Record record = {.length_ns = sums.length_ns, .values = aggregator->values};
    RollupDetail rollup = aggregator->rollup_interval_ns ? describe_rollup(aggregator, &record) : (RollupDetail){0};
    sink->idle(sink->context, &record, rollup.intervals > 0 ? &rollup : NULL);
}

static int emit_step(Aggregator *aggregator, const QueryRowList *rows, Error *error)
{
    /* A total of commands is there even while they are all idle. */
    QueryRow idle = {.scope = SCOPE_SYSTEM, .name = "all", .sums = rows_idle_sums(aggregator->rows)};
    if (rows->count == 0 && idle.sums.length_ns > 0 && grouping_is_total(aggregator->settings.grouping))
        return emit(aggregator, &idle, error);
    int r = 0;
    if (!aggregator->settings.ranked) {
        for (size_t i = 0; r == 0 && i < rows->count; i++)
            r = emit(aggregator, &rows->items[i], error);
        return r;
    }
    r = ranking_finish(&aggregator->ranking, rows);
    for (size_t i = 0; r == 0 && i < aggregator->ranking.order.count; i++)
        r = emit(aggregator, aggregator->ranking.order.items[i].row, error);
    return r;
}

int aggregator_flush(Aggregator *aggregator, Error *error)
{
    if (!aggregator->open)
        return 0;
    aggregator->open = false;
    int r = emit_step(aggregator, rows_finish(aggregator->rows), error);
    emit_idle(aggregator);
    rows_clear(aggregator->rows);
    const Sink *sink = &aggregator->settings.sink;
    if (r != 0 || !sink->step_end)
        return r;
    return sink->step_end(sink->context, error);
}

static int follow_layout(Aggregator *aggregator, Layout *layout)
{
    if (layout == aggregator->layout && (aggregator->open || !aggregator->mixed_layouts))
        return 0;
    bool changed = evaluator_use_layout(aggregator->evaluator, layout, aggregator->open);
    aggregator->mixed_layouts = aggregator->open;
    layout_unref(aggregator->layout);
    aggregator->layout = layout_ref(layout);

    /* Only recordings that have no own use count idle time in the root cgroup's clocks. */
    const SeriesSet *series = aggregator->settings.series;
    aggregator->ranking.root_has_idle = aggregator->settings.ranked &&
                                        series_is_cpu_time(&series->shown.items[series->sort]) &&
                                        layout_find_column(layout, OWN_TIME_COLUMN) < 0;
    /* The new formula holds for the whole step, and so for rows that were pruned by the old one. */
    return changed && aggregator->ranking.has_pruned ? RANKING_UNSURE : 0;
}

static bool step_lacks(const Aggregator *aggregator, TimeRange lost)
{
    return aggregator->rollup_interval_ns == 0 &&
           step_overlaps(aggregator->time_ns, aggregator->settings.step_ns, lost);
}

void aggregator_lose(Aggregator *aggregator, TimeRange lost)
{
    aggregator->last_lost = lost;
    if (aggregator->open && step_lacks(aggregator, lost))
        aggregator->damaged = true;
}

int aggregator_add(Aggregator *aggregator, const Frame *frame, Error *error)
{
    const Grouping *grouping = aggregator->settings.grouping;
    if (frame->layout->overlapping && !grouping_reads_overlapping(grouping))
        return 0;
    if (grouping->selection->phase && !text_equal(frame->phase ?: "-", grouping->selection->phase))
        return 0;
    int64_t step_ns = aggregator->settings.step_ns;
    bool too_long = frame->intervals > 1 && step_ns < NS_PER_MINUTE;
    bool alone = step_ns == STEP_EACH_FRAME || too_long;
    int64_t time_ns = alone || step_ns == STEP_ALL ? frame->wall_ns : step_end(frame_midpoint(frame), step_ns);

    /* A clock that was set back opens a step anew, so that each frame still counts once. */
    int r = 0;
    if (step_ns != STEP_ALL && (alone || time_ns != aggregator->time_ns))
        r = aggregator_flush(aggregator, error);
    if (r == 0)
        r = follow_layout(aggregator, frame->layout);
    if (r != 0)
        return r;
    aggregator->time_ns = time_ns;
    aggregator->monotonic_ns = frame->monotonic_ns;
    aggregator->rollup_interval_ns = too_long ? frame->length_ns / frame->intervals : 0;
    if (!aggregator->open)
        aggregator->damaged = step_lacks(aggregator, aggregator->last_lost);
    aggregator->open = true;

    r = rows_add(aggregator->rows, frame, error);
    if (r < 0)
        return r;
    if (alone || (step_ns != STEP_ALL && frame->wall_ns >= time_ns))
        return aggregator_flush(aggregator, error);
    return ranking_prune(&aggregator->ranking, aggregator->rows, error);
}

#include "query/rows.h"

#include <assert.h>
#include <math.h>

#include "query/rows/charges.h"
#include "query/rows/elapsed.h"
#include "query/rows/gauges.h"
#include "query/rows/layouts.h"
#include "query/rows/membership.h"
#include "query/rows/table.h"

static void add_sample(Rows *rows, Member *member, const Sample *sample, const Spread *spread, double interval_ns)
{
    size_t input = rows->input_of[sample->column];
    SumCell *cell = &member->row->sums->cells[input];
    const InputBinding *binding = &rows->bindings[input];
    uint64_t samples = spread ? spread->samples : 1;
    cell->sampled_ns += samples * interval_ns;
    cell->coverage += samples * interval_ns * sample->coverage;
    cell->scaled |= sample->quality == QUALITY_SCALED;
    cell->partial |= sample->quality == QUALITY_PARTIAL;
    /* A rollup does not say how many of its intervals were unknown, but each had a coverage of 0. */
    if (spread && sample->quality == QUALITY_PARTIAL && !binding->gauge)
        cell->uncounted_ns += samples * interval_ns * (COVERAGE_FULL - sample->coverage) / COVERAGE_FULL;
    if (sample->quality == QUALITY_UNKNOWN) {
        if (!binding->gauge)
            cell->uncounted_ns += samples * interval_ns;
        cell->unknown_parts++;
    } else if (binding->gauge) {
        gauges_add_reading(rows, member, input, sample->value * binding->factor, samples);
    } else {
        cell->total += binding->factor == 1 ? sample->value : (uint64_t)round(sample->value * binding->factor);
        if (spread) {
            cell->lowest = spread->lowest;
            cell->highest = spread->highest;
        }
    }
}

static void add_samples(Rows *rows, const Frame *frame)
{
    Member *member = rows->members.items, *end = member + rows->members.count;
    double interval_ns = (double)frame->length_ns / frame->intervals;
    for (size_t i = 0; i < frame->samples.count && member < end; i++) {
        const Sample *sample = &frame->samples.items[i];
        if (sample->column >= COLUMN_CPUS_USED || rows->input_of[sample->column] < 0)
            continue;
        if (member->id != sample->target)
            member = members_seek(&rows->members, member, sample->target);
        if (member < end && member->id == sample->target && member->row)
            add_sample(rows, member, sample, frame->spreads ? &frame->spreads[i] : NULL, interval_ns);
    }
}

Rows *rows_new(const SeriesSet *series, const Grouping *grouping, bool per_run)
{
    Rows *rows = xcalloc(1, sizeof(*rows));
    rows->series = series;
    rows->grouping = grouping;
    rows->inputs = series->inputs.count;
    rows->bindings = xcalloc(rows->inputs + 1, sizeof(InputBinding));
    rows->members = (Members){.grouping = grouping, .listener = rows_member_listener(rows)};
    rows->per_run = per_run;
    if (grouping_fills_steps(grouping))
        rows->idle = xcalloc(1, sums_size(rows));
    return rows;
}

void rows_free(Rows *rows)
{
    members_clear(&rows->members);
    ARRAY_FOREACH (row, rows->all)
        rows_free_row(rows, *row);
    free(rows->all.items);
    map_done(&rows->by_name);
    layout_unref(rows->layout);
    layout_unref(rows->run_layout);
    free(rows->bindings);
    free(rows->idle);
    free(rows->finished.items);
    memory_charge_done(&rows->charge);
    free(rows);
}

int rows_add(Rows *rows, const Frame *frame, Error *error)
{
    if (frame->length_ns > INT64_MAX / 2 - rows->now.ns)
        return error_set(error, -EBADMSG, "the store is damaged: the session's intervals add up to centuries");
    rows_follow_run(rows, frame);
    if (frame->layout != rows->layout)
        rows_use_layout(rows, frame->layout);
    int r = 0;
    if (frame->roster != rows->members.roster)
        r = members_use_roster(&rows->members, frame->roster, error);
    if (r < 0)
        return r;

    size_t count = rows->all.count;
    if (count > 0 && grouping_by_span(rows->grouping)) {
        assert(count == 1);
        rows_follow_span(rows, rows->all.items[0], frame);
        count = rows->all.items[0]->spans.count;
    }
    r = rows_charge_memory(rows, count, error);
    if (r < 0)
        return r;

    add_samples(rows, frame);
    if (frame->present_ns)
        rows_discount_absences(rows, frame);
    if (rows->idle && rows->has_processes)
        rows_add_idle_time(rows, frame->length_ns);
    rows->now.ns += frame->length_ns;
    rows->now.frames++;
    return 0;
}

int query_row_compare(const QueryRow *a, const QueryRow *b)
{
    if (a->scope != b->scope)
        return a->scope < b->scope ? -1 : 1;
    if (a->number != b->number)
        return a->number < b->number ? -1 : 1;
    return strcmp(a->name, b->name) ?: (a->instance > b->instance) - (a->instance < b->instance);
}

static int compare_rows(const void *left, const void *right)
{
    const Row *a = *(Row *const *)left, *b = *(Row *const *)right;
    return query_row_compare(
        &(QueryRow){.scope = a->scope, .number = a->number, .instance = a->instance, .name = a->name},
        &(QueryRow){.scope = b->scope, .number = b->number, .instance = b->instance, .name = b->name});
}

static QueryRow describe_row(const Rows *rows, Row *row, const Sums *sums)
{
    bool left_out = grouping_is_total(rows->grouping) || sums->length_ns < rows->now.ns - rows->step_start_ns;
    int64_t length_ns = MAX(sums->length_ns, rows->idle ? rows->idle->length_ns : 0);
    return (QueryRow){
        .scope = row->scope,
        .number = row->number,
        .instance = row->instance,
        .name = sums->span ? sums->span : row->name,
        .label = row->label,
        .row = row,
        .sums = {.sums = sums,
                 .length_ns = length_ns / MAX(sums->runs.count, 1),
                 .incomplete = sums->intermittent && left_out,
                 .several_cgroups = row->several_cgroups},
    };
}

static void list_sums(Rows *rows, Row *row, const Sums *sums)
{
    if (sums->length_ns > 0)
        ARRAY_PUSH(rows->finished, describe_row(rows, row, sums));
}

const QueryRowList *rows_finish(Rows *rows)
{
    rows_end_stretch(rows);
    if (rows->unsorted)
        qsort(rows->all.items, rows->all.count, sizeof(Row *), compare_rows);
    rows->unsorted = false;
    rows->finished.count = 0;
    ARRAY_FOREACH (row, rows->all) {
        if ((*row)->scope == SCOPE_PHASE)
            row_share_runs(rows, *row);
        if (rows->idle)
            rows_fill_step(rows, (*row)->sums);
        if (!grouping_by_span(rows->grouping))
            list_sums(rows, *row, (*row)->sums);
        ARRAY_FOREACH (sums, (*row)->spans)
            list_sums(rows, *row, *sums);
    }
    return &rows->finished;
}

RowSums rows_idle_sums(Rows *rows)
{
    return (RowSums){.sums = rows->idle,
                     .length_ns = rows->idle ? rows->idle->length_ns / MAX(rows->idle->runs.count, 1) : 0};
}

void rows_clear(Rows *rows)
{
    if (rows->idle)
        memset(rows->idle, 0, sums_size(rows));
    size_t kept = 0;
    ARRAY_FOREACH (entry, rows->all) {
        Row *row = *entry;
        if (row->members == 0) {
            rows_free_row(rows, row);
            continue;
        }
        if (grouping_by_span(rows->grouping))
            row_drop_spans(row);
        else
            memset(row->sums, 0, sums_size(rows));
        rows->all.items[kept++] = row;
    }
    rows->all.count = kept;
    rows->step_start_ns = rows->now.ns;
}

size_t rows_count_departed(const Rows *rows)
{
    return rows->departed;
}

bool rows_in_run(const Rows *rows)
{
    return rows->run != 0;
}

const QueryRowList *rows_list_departed(Rows *rows)
{
    assert(!rows->run && !grouping_by_span(rows->grouping));
    rows->finished.count = 0;
    ARRAY_FOREACH (row, rows->all) {
        if ((*row)->members > 0)
            continue;
        /* Its last member settled it when it left. */
        gauges_close(rows, *row);
        if (rows->idle)
            rows_fill_step(rows, (*row)->sums);
        ARRAY_PUSH(rows->finished, describe_row(rows, *row, (*row)->sums));
    }
    assert(rows->finished.count == rows->departed);
    return &rows->finished;
}

void rows_discard(const QueryRow *row)
{
    row->row->discarded = true;
}

void rows_sweep(Rows *rows)
{
    size_t kept = 0;
    ARRAY_FOREACH (row, rows->all) {
        if ((*row)->discarded)
            rows_free_row(rows, *row);
        else
            rows->all.items[kept++] = *row;
    }
    rows->all.count = kept;
}

#include "query/rows/elapsed.h"

#include <assert.h>

bool rows_is_part_of_other_run(const Rows *rows, const Layout *layout)
{
    return layout->overlapping && !rows->grouping->selection->phase;
}

static void count_run(const Rows *rows, RunCount *runs)
{
    if (!rows->run || rows_is_part_of_other_run(rows, rows->layout) || runs->last == rows->run)
        return;
    runs->last = rows->run;
    runs->count++;
}

static void settle_cell(const Rows *rows, Row *row, size_t input, Elapsed elapsed)
{
    SumCell *cell = &row->sums->cells[input];
    ColumnPresence *presence = &row->presences[input];
    if (presence->targets > 0) {
        cell->parts += presence->targets * elapsed.frames;
        cell->part_ns += (double)presence->targets * elapsed.ns;
        /* A CPU or box may be of a type that has no such event, but a cgroup without it leaves a hole in the sum. */
        if (!grouping_reads_machine(rows->grouping) && !presence->by_command)
            cell->partial |= presence->targets < row->members - row->commands;
        count_run(rows, &cell->runs);
        count_run(rows, &presence->runs);
        return;
    }
    /* Each pass of a measured command counts only some of the events, so there nothing is missing. */
    if (!rows->run && !rows->layout->overlapping)
        cell->missing_ns += elapsed.ns;
    bool is_box = rows->grouping->selection->boxes && row->cpus == 0;
    if (!is_box && rows->bindings[input].expected_in & SCOPE_BIT(row->scope))
        cell->expected = true;
}

void row_settle(const Rows *rows, Row *row)
{
    Elapsed elapsed = {rows->now.ns - row->settled.ns, rows->now.frames - row->settled.frames};
    row->settled = rows->now;
    if (elapsed.frames == 0 || row->members == 0)
        return;
    assert(row->sums); /* A row by span gets its first Sums in the frame in which it joins. */
    row->sums->length_ns += elapsed.ns;
    row->sums->cpu_ns += (double)row->cpus * elapsed.ns;
    row->sums->intermittent |= row->intermittents > 0;
    count_run(rows, &row->sums->runs);
    count_run(rows, &row->runs);
    for (size_t input = 0; input < rows->inputs; input++)
        settle_cell(rows, row, input, elapsed);
}

void rows_discount_absences(Rows *rows, const Frame *frame)
{
    assert(frame->roster->count == rows->members.count);
    for (size_t i = 0; i < rows->members.count; i++) {
        Member *member = &rows->members.items[i];
        int64_t absent_ns = frame->length_ns - frame->present_ns[i];
        if (absent_ns <= 0 || !member->row)
            continue;
        Sums *sums = member->row->sums;
        member->row->absent_ns += absent_ns;
        member->joined_ns = MAX(member->joined_ns, rows->stretch_start_ns) + absent_ns;
        if (member->target->kind == TARGET_CPU)
            sums->cpu_ns -= absent_ns;
        for (size_t input = 0; input < rows->inputs; input++)
            if (has_input(rows, member->target, input))
                sums->cells[input].part_ns -= absent_ns;
    }
    /* A rollup does not say when each member was there, so a row is taken to last as long as they did together. */
    for (size_t i = 0; i < rows->members.count; i++) {
        Row *row = rows->members.items[i].row;
        if (!row || row->absent_ns == 0)
            continue;
        __int128 present_ns = (__int128)row->members * frame->length_ns - row->absent_ns;
        row->sums->length_ns -= MAX(frame->length_ns - present_ns, 0);
        row->absent_ns = 0;
    }
}

void rows_add_idle_time(const Rows *rows, int64_t length_ns)
{
    rows->idle->length_ns += length_ns;
    count_run(rows, &rows->idle->runs);
    for (size_t input = 0; input < rows->inputs; input++) {
        if (rows->bindings[input].column < 0)
            continue;
        rows->idle->cells[input].parts++;
        count_run(rows, &rows->idle->cells[input].runs);
    }
}

void rows_fill_step(const Rows *rows, Sums *sums)
{
    if (sums->length_ns >= rows->idle->length_ns)
        return;
    sums->runs = rows->idle->runs;
    for (size_t input = 0; input < rows->inputs; input++) {
        sums->cells[input].runs = rows->idle->cells[input].runs;
        if (!rows->series->inputs.items[input]->gauge)
            sums->cells[input].lowest = 0;
    }
}

void row_share_runs(const Rows *rows, Row *row)
{
    ARRAY_FOREACH (sums, row->spans) {
        (*sums)->runs = row->runs;
        for (size_t input = 0; input < rows->inputs; input++)
            (*sums)->cells[input].runs = row->presences[input].runs;
    }
}

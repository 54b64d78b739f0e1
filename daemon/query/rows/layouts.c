#include "query/rows/layouts.h"

#include "lib/text.h"
#include "query/rows/elapsed.h"
#include "query/rows/gauges.h"
#include "query/rows/table.h"

static ScopeSet scopes_expecting(const Grouping *grouping, const Column *column)
{
    /* Where each box has a row, an event that some box counts is not missing from the CPUs' rows. */
    if (grouping->selection->boxes && !column->unsupported)
        return 0;
    /* The machine's own values are absent, not unsupported, from a session that counts only some CPUs. */
    if (grouping_reads_machine(grouping) && !column_is_event(column) && !column->unsupported)
        return 0;
    if (grouping_is_total(grouping) || grouping_reads_machine(grouping))
        return SCOPE_BIT(grouping->by);
    ScopeSet scopes = 0;
    KindSet kinds = column_kinds(column);
    for (TargetKind kind = 0; kind < TARGET_KIND_COUNT; kind++)
        if (kinds & KIND_BIT(kind))
            scopes |= SCOPE_BIT(kind_infos[kind].scope);
    return scopes;
}

void rows_use_layout(Rows *rows, Layout *layout)
{
    members_clear(&rows->members);
    rows->reboots += rows->layout && !text_equal(rows->layout->boot_id, layout->boot_id);
    layout_unref(rows->layout);
    rows->layout = layout_ref(layout);
    rows->has_processes = layout_has_processes(layout);
    rows->members.overlapping = layout->overlapping;
    rows->members.columns = (ColumnSet){0};
    memset(rows->input_of, -1, sizeof(rows->input_of));

    for (size_t input = 0; input < rows->inputs; input++) {
        const Column *series = rows->series->inputs.items[input];
        rows->bindings[input] = (InputBinding){.column = -1, .gauge = series->gauge};
        int index = layout_find_column(layout, series->name);
        const Column *column = index >= 0 ? &layout->columns.items[index] : NULL;
        if (!column || column->gauge != series->gauge || !grouping_has_column(rows->grouping, column))
            continue;
        rows->bindings[input] = (InputBinding){.column = index,
                                               .gauge = column->gauge,
                                               .factor = column->scale / series->scale,
                                               .expected_in = scopes_expecting(rows->grouping, column)};
        rows->input_of[index] = input;
        columns_add(&rows->members.columns, index);
    }
}

void rows_follow_run(Rows *rows, const Frame *frame)
{
    bool new_pass = frame->repeat && frame->layout != rows->run_layout;
    if (!rows->per_run || rows_is_part_of_other_run(rows, frame->layout) ||
        (frame->repeat == rows->run_repeat && !new_pass))
        return;
    rows_end_stretch(rows);
    layout_unref(rows->run_layout);
    rows->run_layout = layout_ref(frame->layout);
    rows->run_repeat = frame->repeat;
    rows->runs_begun++;
    rows->run = frame->repeat ? rows->runs_begun : 0;
}

void rows_follow_span(Rows *rows, Row *row, const Frame *frame)
{
    char repeat[16];
    const char *span = frame->phase ? frame->phase : "-";
    if (row->scope == SCOPE_REPEAT) {
        snprintf(repeat, sizeof(repeat), "%u", frame->repeat);
        span = frame->repeat ? repeat : "-";
    }
    if (row->sums && text_equal(row->sums->span, span))
        return;
    rows_end_stretch(rows);
    ARRAY_FOREACH (sums, row->spans) {
        if (text_equal((*sums)->span, span)) {
            row->sums = *sums;
            return;
        }
    }
    row_add_span(rows, row, span);
}

#include "query/rows/gauges.h"

#include "query/rows/elapsed.h"

void gauges_take_readings(const Rows *rows, Member *member)
{
    if (!member->readings)
        return;
    int64_t present_ns = rows->now.ns - MAX(member->joined_ns, rows->stretch_start_ns);
    for (size_t input = 0; input < rows->inputs; input++) {
        const GaugeReadings *readings = &member->readings[input];
        if (readings->count == 0)
            continue;
        Gauge *gauge = &member->row->sums->cells[input].gauge;
        gauge->stretch_level += readings->total / readings->count * present_ns;
        gauge->stretch_ns += present_ns;
        gauge->stretch_targets++;
    }
    free(STEAL(member->readings));
}

void gauges_close(const Rows *rows, Row *row)
{
    int64_t length_ns = rows->now.ns - rows->stretch_start_ns;
    /* Each run weighs the same, however long it took. */
    double weight_per_ns = rows->run ? 1.0 / length_ns : 1;
    for (size_t input = 0; input < rows->inputs; input++) {
        SumCell *cell = &row->sums->cells[input];
        const Gauge *gauge = &cell->gauge;
        if (!rows->bindings[input].gauge || gauge->stretch_targets == 0)
            continue;
        cell->partial |= gauge->stretch_targets < row->presences[input].targets;
        cell->gauge = (Gauge){.level = gauge->level + gauge->stretch_level * weight_per_ns,
                              .weight = gauge->weight + MIN(gauge->stretch_ns, length_ns) * weight_per_ns};
    }
}

void rows_end_stretch(Rows *rows)
{
    ARRAY_FOREACH (row, rows->all)
        row_settle(rows, *row);
    if (rows->has_readings) {
        for (size_t i = 0; i < rows->members.count; i++)
            gauges_take_readings(rows, &rows->members.items[i]);
        ARRAY_FOREACH (row, rows->all)
            if ((*row)->sums)
                gauges_close(rows, *row);
    }
    rows->has_readings = false;
    rows->stretch_start_ns = rows->now.ns;
}

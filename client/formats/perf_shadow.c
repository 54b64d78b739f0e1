#include "client/formats/perf_shadow.h"

#include "client/display/column_facts.h"
#include "lib/clock.h"
#include "lib/text.h"

typedef struct {
    const char *event, *divisor;
    double factor;
    int decimals;
    const char *unit;
} Ratio;

static const Ratio ratios[] = {
    {"instructions", "cycles", 1, 2, "insn per cycle"},
    {"branch-misses", "branches", 100, 2, "of all branches"},
    {"cache-misses", "cache-references", 100, 3, "of all cache refs"},
};

static void set_metric(PerfRow *row, double metric, int decimals, const char *unit)
{
    row->metric = metric;
    row->metric_decimals = decimals;
    row->metric_unit = unit;
}

/* Returns whether the event is one that perf shows as a ratio. */
static bool add_ratio(PerfRow *row, const PerfRow *rows, size_t count)
{
    for (const Ratio *ratio = ratios; ratio < ratios + LENGTH_OF(ratios); ratio++) {
        const char *modifiers = column_modifiers(row->event, ratio->event);
        if (!modifiers)
            continue;
        for (const PerfRow *other = rows; other < rows + count; other++)
            if (text_equal(column_modifiers(other->event, ratio->divisor), modifiers) && other->value.real > 0)
                set_metric(row, ratio->factor * row->value.real / other->value.real, ratio->decimals, ratio->unit);
        return true;
    }
    return false;
}

static void add_rate(PerfRow *row, double clock_s)
{
    static const char *const units[] = {"/sec", "K/sec", "M/sec", "G/sec"};
    double rate = row->value.real / clock_s;
    if (column_modifiers(row->event, "cycles")) {
        set_metric(row, rate / 1e9, 3, "GHz");
        return;
    }
    size_t unit = 0;
    for (; rate > 1000 && unit + 1 < LENGTH_OF(units); unit++)
        rate /= 1000;
    set_metric(row, rate, 3, units[unit]);
}

void perf_add_shadows(PerfRow *rows, size_t count, int64_t length_ns)
{
    double clock_ms = 0;
    for (const PerfRow *row = rows; row < rows + count && clock_ms == 0; row++)
        clock_ms = column_is(row->event, TRAIT_CLOCK) ? row->value.real : 0;

    for (PerfRow *row = rows; row < rows + count; row++) {
        if (!value_has_number(&row->value) || add_ratio(row, rows, count))
            continue;
        if (column_is(row->event, TRAIT_CLOCK))
            set_metric(row, row->value.real * NS_PER_MS / MAX(length_ns, 1), 3, "CPUs utilized");
        else if (clock_ms > 0)
            add_rate(row, clock_ms / 1000);
    }
}

#include "query/summary.h"

#include <math.h>

#include "lib/budget.h"
#include "query/distribution.h"

/* A noisy one takes 8 kB. */
#define MAX_SERIES 30000

typedef struct {
    Value overall;
    long double total;
    double lowest, highest;
    Distribution distribution;
} SeriesSummary;

typedef struct SummaryEntry {
    Record record;
    struct SummaryEntry *namesake; /* Another instance. */
    uint64_t steps;                /* In which it had a record. */
    char *target, *label;
    SeriesSummary series[];
} SummaryEntry;

struct Summary {
    const SeriesSet *series;
    int64_t step_ns;
    bool has_top;
    ARRAY(SummaryEntry *) entries;
    Map by_target;
    /* Where rows fill steps: how many there were, and the values of a target that had no record in one. */
    uint64_t steps;
    Value *idle_values;
    size_t bytes;
    MemoryCharge charge;
};

Summary *summary_new(const SeriesSet *series, const Selection *selection)
{
    Summary *summary = xcalloc(1, sizeof(*summary));
    summary->series = series;
    summary->step_ns = selection->step_ns;
    summary->has_top = selection->top > 0;
    summary->idle_values = xcalloc(series->shown.count + 1, sizeof(Value));
    return summary;
}

void summary_free(Summary *summary)
{
    ARRAY_FOREACH (entry, summary->entries) {
        for (size_t i = 0; i < summary->series->shown.count; i++)
            distribution_done(&(*entry)->series[i].distribution);
        free((*entry)->target);
        free((*entry)->label);
        free(*entry);
    }
    free(summary->entries.items);
    free(summary->idle_values);
    map_done(&summary->by_target);
    memory_charge_done(&summary->charge);
    free(summary);
}

static int take_total(void *context, const Record *record, const RollupDetail *rollup, Error *error)
{
    (void)rollup;
    Summary *summary = context;
    size_t count = summary->series->shown.count;
    if ((summary->entries.count + 1) * count > MAX_SERIES)
        return error_set(error, ERROR_LIMIT, "a summary may have %d lines; narrow it with %s, --cgroup, -e or -M",
                         MAX_SERIES, summary->has_top ? "a smaller --top" : "--top");
    SummaryEntry *entry = xcalloc(1, sizeof(*entry) + count * sizeof(SeriesSummary));
    entry->record = *record;
    entry->record.target = entry->target = xstrdup(record->target);
    entry->record.label = entry->label = xstrdup(record->label);
    for (size_t i = 0; i < count; i++)
        entry->series[i] = (SeriesSummary){.overall = record->values[i], .lowest = INFINITY, .highest = -INFINITY};
    ARRAY_PUSH(summary->entries, entry);
    entry->namesake = map_get_named(&summary->by_target, entry->target);
    map_put_named(&summary->by_target, entry->target, entry);
    summary->bytes += sizeof(*entry) + count * sizeof(SeriesSummary) + strlen(entry->target);
    return memory_charge_set(&summary->charge, summary->bytes, error);
}

static bool is_count(const QuerySeries *series)
{
    return series->column && !series->column->gauge;
}

/* A rollup stands for the steps that it replaced, each at its mean. */
static uint64_t count_steps(const Summary *summary, const Record *record, const RollupDetail *rollup)
{
    if (!rollup)
        return 1;
    if (summary->step_ns == STEP_EACH_FRAME)
        return rollup->intervals;
    return MAX(MIN(lround((double)record->length_ns / summary->step_ns), rollup->intervals), 1);
}

static int take_step(void *context, const Record *record, const RollupDetail *rollup, Error *error)
{
    Summary *summary = context;
    SummaryEntry *entry = map_get_named(&summary->by_target, record->target);
    while (entry && entry->record.instance != record->instance)
        entry = entry->namesake;
    uint64_t steps = count_steps(summary, record, rollup);
    if (entry)
        entry->steps += steps;

    for (size_t i = 0; entry && i < summary->series->shown.count; i++) {
        if (!value_has_number(&record->values[i]))
            continue;
        SeriesSummary *series = &entry->series[i];
        double value = record->values[i].real / (is_count(&summary->series->shown.items[i]) ? steps : 1);
        bool has_peaks = rollup && steps == rollup->intervals && !isnan(rollup->peaks[i].lowest);
        series->total += record->values[i].real;
        series->lowest = MIN(series->lowest, has_peaks ? rollup->peaks[i].lowest : value);
        series->highest = MAX(series->highest, has_peaks ? rollup->peaks[i].highest : value);
        size_t bins_before = series->distribution.bins.capacity;
        distribution_add(&series->distribution, value, steps);
        summary->bytes += (series->distribution.bins.capacity - bins_before) * sizeof(Bin);
    }
    return memory_charge_set(&summary->charge, summary->bytes, error);
}

static void take_idle(void *context, const Record *record, const RollupDetail *rollup)
{
    Summary *summary = context;
    summary->steps += count_steps(summary, record, rollup);
    for (size_t i = 0; i < summary->series->shown.count; i++)
        if (value_has_number(&record->values[i]))
            summary->idle_values[i] = record->values[i];
}

static void add_idle_steps(const Summary *summary, SummaryEntry *entry)
{
    for (size_t i = 0; entry->steps < summary->steps && i < summary->series->shown.count; i++) {
        const Value *idle = &summary->idle_values[i];
        if (!value_has_number(idle))
            continue;
        SeriesSummary *series = &entry->series[i];
        series->lowest = MIN(series->lowest, idle->real);
        series->highest = MAX(series->highest, idle->real);
        distribution_add(&series->distribution, idle->real, summary->steps - entry->steps);
    }
    entry->steps = summary->steps;
}

Sink summary_totals_sink(Summary *summary)
{
    return (Sink){.record = take_total, .context = summary};
}

Sink summary_steps_sink(Summary *summary)
{
    return (Sink){.record = take_step, .idle = take_idle, .context = summary};
}

/* A number of the same quality as the whole range has. */
static Value derive(const SeriesSummary *series, double number)
{
    Value value = series->overall;
    if (!value_has_number(&value))
        return value;
    if (!isfinite(number))
        return (Value){.present = true, .quality = QUALITY_UNKNOWN};
    value.whole = false;
    value.real = number;
    return value;
}

int summary_emit(const Summary *summary, bool damaged, const Sink *sink, Error *error)
{
    size_t count = summary->series->shown.count;
    SCOPED(free) Value *means = xcalloc((1 + STATISTIC_COUNT) * count, sizeof(Value));
    Value *lows = means + count, *highs = lows + count, *percentiles = highs + count;
    ARRAY_FOREACH (entry, summary->entries) {
        add_idle_steps(summary, *entry);
        for (size_t i = 0; i < count; i++) {
            const SeriesSummary *series = &(*entry)->series[i];
            means[i] = is_count(&summary->series->shown.items[i])
                           ? derive(series, series->total / series->distribution.weight)
                           : series->overall;
            lows[i] = derive(series, series->lowest);
            highs[i] = derive(series, series->highest);
            percentiles[i] = derive(series, distribution_percentile(&series->distribution, 95));
        }
        for (Value *value = means; damaged && value < percentiles + count; value++)
            if (value_has_number(value))
                value->quality = QUALITY_PARTIAL;
        Record record = (*entry)->record;
        record.values = means;
        record.statistics[STATISTIC_MIN] = lows;
        record.statistics[STATISTIC_MAX] = highs;
        record.statistics[STATISTIC_P95] = percentiles;
        int r = sink->record(sink->context, &record, NULL, error);
        if (r != 0)
            return r;
    }
    return 0;
}

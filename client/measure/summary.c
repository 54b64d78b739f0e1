#include "client/measure/summary.h"

#include <math.h>

#include "client/display/column_facts.h"
#include "client/display/json.h"
#include "client/display/quantity.h"
#include "client/display/table.h"
#include "client/display/terminal.h"
#include "client/measure/inference.h"
#include "client/measure/side.h"
#include "lib/text.h"

/* Such as maxrss, which is known only for the whole run and not for a phase. */
static bool is_of_whole_run(const BatchColumn *column)
{
    return column->gauge && column_is(column->name, TRAIT_OF_EXIT);
}

static json_t *describe_value(const char *name, const char *unit, const Value *value)
{
    json_t *number = json_null();
    if (value_has_number(value))
        number = value->whole ? json_integer(value->integer) : json_real(value->real);
    return json_pack("{ss so ss ss}", "name", name, "value", number, "unit", unit, "quality",
                     quality_names[value->quality]);
}

typedef struct {
    json_t *json;
    Table *table; /* A line for each event and metric, and a column for each phase. */
    char *alignments;
    unsigned qualities;
} Phases;

static void tabulate_phases(Phases *phases, const RecordBatch *batch)
{
    phases->alignments = memset(xcalloc(batch->record_count + 2, 1), 'r', batch->record_count + 1);
    phases->alignments[0] = 'l';
    phases->table = table_new(phases->alignments);
    table_add(phases->table, "PHASE");
    for (size_t i = 0; i < batch->record_count; i++)
        table_add(phases->table, "%s", batch->records[i].target);
    for (size_t column = 0; column < batch->column_count; column++) {
        if (is_of_whole_run(&batch->columns[column]))
            continue;
        table_add(phases->table, "%s", batch->columns[column].name);
        for (size_t i = 0; i < batch->record_count; i++) {
            const Value *value = &batch->records[i].values[column];
            table_add(phases->table, "%s", quantity_format_in_full(value, batch->columns[column].unit).text);
            phases->qualities |= 1U << value->quality;
        }
    }
}

static int take_phases(void *context, const RecordBatch *batch, Error *error)
{
    (void)error;
    const size_t max_columns = 8;
    Phases *phases = context;
    if (batch->record_count == 0 || (batch->record_count == 1 && text_equal(batch->records[0].target, "-")))
        return 0;
    if (!phases->table && batch->record_count <= max_columns)
        tabulate_phases(phases, batch);
    for (const Record *record = batch->records; record < batch->records + batch->record_count; record++) {
        json_t *values = json_array();
        for (size_t i = 0; i < batch->column_count; i++)
            if (record->values[i].present && !is_of_whole_run(&batch->columns[i]))
                json_array_append_new(
                    values, describe_value(batch->columns[i].name, batch->columns[i].unit, &record->values[i]));
        json_object_set_new(phases->json, record->target, values);
    }
    return 0;
}

/* How far apart the passes' means of the shared event are, in percent. NaN unless there are several. */
static double drift(const RunResult *result)
{
    double lowest = INFINITY, highest = 0;
    ARRAY_FOREACH (pass, result->passes) {
        lowest = fmin(lowest, pass->shared_ns / pass->runs);
        highest = fmax(highest, pass->shared_ns / pass->runs);
    }
    return result->passes.count > 1 ? 100 * (highest / lowest - 1) : NAN;
}

static void print_as_json(const RunResult *result, const SampleSet *set, json_t *phases, FILE *out)
{
    json_t *values = json_array();
    ARRAY_FOREACH (samples, *set) {
        if (!samples->overall.present)
            continue;
        json_t *entry = describe_value(samples->name, samples->unit, &samples->overall);
        json_object_set_new(entry, "deviation", json_finite(observations_deviation(&samples->values)));
        json_object_set_new(entry, "margin", json_finite(margin_of_mean(&samples->values)));
        OrderStatistics order = observations_order(&samples->values);
        json_object_update_new(entry, json_pack("{so so so sI}", "median", json_finite(order.median), "min",
                                                json_finite(order.least), "max", json_finite(order.greatest),
                                                "outliers", (json_int_t)order.outliers));
        json_array_append_new(values, entry);
    }
    SCOPED(json_decref)
    json_t *summary = json_pack("{sO sO? si si si so so sO}", "session", json_object_get(result->session, "name"),
                                "command", json_object_get(result->session, "command"), "status", result->status,
                                "runs", result->runs, "passes", (int)result->passes.count, "drift_percent",
                                json_finite(drift(result)), "values", values, "phases", phases);
    SCOPED(free) char *failure = describe_session_failure(result->session);
    json_object_update_new(summary,
                           json_pack("{sI so sb}", "failed_runs", json_get_integer(result->session, "failed_runs"),
                                     "failure", json_text(failure), "outlived", result->outlived));
    write_json(summary, out);
}

static void add_number(Table *table, double number, const char *unit)
{
    table_add(table, "%s", quantity_format(&(Value){.present = true, .real = number}, unit).text);
}

static void add_spread(Table *table, const Samples *samples)
{
    double margin = margin_of_mean(&samples->values), mean = samples->overall.real;
    if (isnan(margin) || !value_has_number(&samples->overall)) {
        table_add_texts(table, "", "", "", "");
        return;
    }
    add_number(table, observations_deviation(&samples->values), samples->unit);
    if (mean != 0)
        table_add(table, "+-%.2f%%", 100 * margin / fabs(mean));
    else
        table_add(table, "%s", "");
    OrderStatistics order = observations_order(&samples->values);
    add_number(table, order.median, samples->unit);
    add_number(table, order.least, samples->unit);
}

static void print_remark(const char *text, FILE *out)
{
    fputc('\n', out);
    terminal_print_rest(out, 0, text);
}

static void print_doubts(const RunResult *result, const SampleSet *set, FILE *out)
{
    const Samples *wall_clock = samples_with(set, TRAIT_ELAPSED);
    SCOPED(free) char *failure = describe_session_failure(result->session), *outliers = describe_outliers(wall_clock);
    if (outliers) {
        bool first = observations_order(&wall_clock->values).first_is_high;
        SCOPED(free)
        char *remark =
            xasprintf("%s. %s", outliers,
                      first ? "The first was slow, as with cold caches; see --warmup and --prepare."
                            : "Other work may have disturbed them; the median is less affected than the mean.");
        print_remark(remark, out);
    }
    if (!failure)
        return;
    bool left_out = json_get_integer(result->session, "failed_runs") > 0 && result->runs > 1 && wall_clock &&
                    wall_clock->values.count > 0;
    SCOPED(free)
    char *remark =
        xasprintf("No measurement of the work: %s.%s", failure, left_out ? " The figures are of the other runs." : "");
    print_remark(remark, out);
}

static unsigned print_values(const SampleSet *set, bool repeated, FILE *out)
{
    SCOPED(table_free) Table *table = table_new(repeated ? "lrlrrrr" : "lrl");
    if (repeated)
        table_add_texts(table, "", "MEAN", "", "DEVIATION", "95% INTERVAL", "MEDIAN", "MIN");
    unsigned qualities = 0;
    ARRAY_FOREACH (samples, *set) {
        if (!samples->overall.present)
            continue;
        Value shown = samples->overall;
        /* A mean of counts reads best as a count. */
        if (!shown.whole && !*samples->unit && shown.real >= 1000)
            shown = (Value){.present = true,
                            .whole = true,
                            .quality = shown.quality,
                            .integer = llround(shown.real),
                            .real = shown.real};
        table_add_field(table, samples->name, "%s", quantity_format_in_full(&shown, samples->unit).text);
        table_add(table, "%s", quantity_shows_unit(samples->unit) ? "" : samples->unit);
        if (repeated)
            add_spread(table, samples);
        qualities |= 1U << shown.quality;
    }
    table_print(table, out);
    return qualities;
}

static void print_for_people(const RunResult *result, const SampleSet *set, const Phases *phases, FILE *out)
{
    SCOPED(strings_done) Strings words = {0};
    json_to_strings(json_object_get(result->session, "command"), "command", &words, NULL);
    SCOPED(free) char *command = strings_join(&words, " "), *printable = text_printable(command);
    SCOPED(free) char *session = text_printable(json_get_string(result->session, "name"));
    fprintf(out, "\n%s: %u run%s of '%.200s'%s\n\n", session, result->runs, result->runs == 1 ? "" : "s", printable,
            result->complete ? "" : ", fewer than planned");

    unsigned qualities = print_values(set, result->runs > MAX(result->passes.count, 1), out) | phases->qualities;
    if (phases->table) {
        fputc('\n', out);
        table_print(phases->table, out);
    } else if (json_object_size(phases->json) > 0) {
        fprintf(out, "\n'pmuctl query %s --by phase --step all' shows its %zu phases\n", session,
                json_object_size(phases->json));
    }
    if (isfinite(drift(result)))
        fprintf(out, "\n%zu passes, between which task-clock drifted by %.1f%%\n", result->passes.count, drift(result));
    SCOPED(free) char *legend = quantity_legend(qualities);
    if (legend)
        fprintf(out, "\n%s\n", legend);
    print_doubts(result, set, out);
}

int summary_print(Client *client, const RunResult *result, const SampleSet *set, bool json, FILE *out, Error *error)
{
    SCOPED(json_decref) json_t *select = json_pack("{ss ss}", "by", "phase", "step", "all"), *by_phase = json_object();
    Phases phases = {.json = by_phase};
    int r = rows_query(client, json_get_string(result->session, "name"), select, take_phases, &phases, error);
    if (r == 0 && json)
        print_as_json(result, set, by_phase, out);
    else if (r == 0)
        print_for_people(result, set, &phases, out);
    table_free(phases.table);
    free(phases.alignments);
    return r;
}

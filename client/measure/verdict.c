#include "client/measure/verdict.h"

#include <ctype.h>
#include <math.h>

#include "client/display/column_facts.h"
#include "client/display/json.h"
#include "client/display/quantity.h"
#include "client/display/table.h"
#include "client/display/terminal.h"
#include "client/measure/gate.h"
#include "client/measure/headline.h"
#include "lib/log.h"
#include "lib/text.h"

#define CELLS 6

const Option verdict_options[] = {
    {"fail-above", 0, OPTION_TEXTS, "NAME=N%", "Exit 4 if it rose by more than this, and 3 if that cannot be told"},
    {"fail-below", 0, OPTION_TEXTS, "NAME=N%", "The same for a fall"},
    {"markdown", 0, OPTION_FLAG, NULL, "Print Markdown, for a pull request"},
    {0},
};

static const char *const verdict_names[] = {"same", "higher", "lower", "unknown"};
static const char *const outcome_names[] = {"same", "unknown", "changed"};

typedef struct {
    Comparison comparison;
    Strings headlines, findings;
    HeadlineOutcome outcome;
    int status;
} ComparisonReport;

int verdict_read_options(const Invocation *invocation, ChangeLimits *ret, Error *error)
{
    if (invocation->json && json_get_bool(invocation->options, "markdown"))
        return error_set(error, ERROR_USAGE, "give --json or --markdown, not both");
    return change_limits_read(invocation->options, ret, error);
}

/* JSON. */

static void add_samples_to_json(json_t *row, const char *key, const Samples *samples)
{
    OrderStatistics order = observations_order(samples ? &samples->values : &(Observations){0});
    SCOPED(free) char *median = xasprintf("%s_median", key), *least = xasprintf("%s_min", key);
    double overall = samples && value_has_number(&samples->overall) ? samples->overall.real : NAN;
    json_object_update_new(row, json_pack("{so so so}", key, json_finite(overall), median, json_finite(order.median),
                                          least, json_finite(order.least)));
}

static json_t *describe_change(const Change *change)
{
    const Contrast *contrast = &change->contrast;
    bool is_rate = (change->before ?: change->after)->per_second;
    json_t *row = json_pack("{ss ss+}", "name", change->name, "unit", change->unit, is_rate ? "/s" : "");
    add_samples_to_json(row, "a", change->before);
    add_samples_to_json(row, "b", change->after);
    const char *reason = change->doubt ?: change->verdict == VERDICT_UNKNOWN ? "the noise is too wide" : NULL;
    json_object_update_new(row, json_pack("{so so so ss so si}", "change_percent", json_finite(contrast->change),
                                          "low_percent", json_finite(contrast->low), "high_percent",
                                          json_finite(contrast->high), "verdict", verdict_names[change->verdict],
                                          "reason", json_text(reason), "side", (int)change->side));
    return row;
}

static json_t *describe_side(const Side *side)
{
    const Samples *wall_clock = side->is_runs ? samples_with(&side->samples, TRAIT_ELAPSED) : NULL;
    size_t outliers = wall_clock ? observations_order(&wall_clock->values).outliers : 0;
    return json_pack("{so so sI sI sI so}", "session", json_text(side->is_file ? NULL : side->name), "command",
                     json_text(side->command), "samples", (json_int_t)side_count_samples(side), "outliers",
                     (json_int_t)outliers, "failed_runs", side->failed_runs, "failure", json_text(side->failure));
}

static void print_as_json(const ComparisonReport *verdict)
{
    const Comparison *comparison = &verdict->comparison;
    json_t *rows = json_array(), *phases = json_object(), *sides = json_array();
    ARRAY_FOREACH (change, comparison->changes) {
        if (change->phase && !json_object_get(phases, change->phase))
            json_object_set_new(phases, change->phase, json_array());
        json_array_append_new(change->phase ? json_object_get(phases, change->phase) : rows, describe_change(change));
    }
    for (size_t i = 0; i < comparison->side_count; i++)
        json_array_append_new(sides, describe_side(&comparison->sides[i]));
    json_t *gate = json_null();
    if (comparison->limits->count > 0)
        gate = json_pack("{si so}", "status", verdict->status, "findings", json_from_strings(&verdict->findings));
    SCOPED(free) char *headline = strings_join(&verdict->headlines, " ");
    SCOPED(json_decref)
    json_t *all = json_pack("{so so ss so so sb so}", "changes", rows, "verdict", json_text(headline), "outcome",
                            outcome_names[verdict->outcome], "phases", phases, "sides", sides, "paired",
                            sides_are_paired(&comparison->sides[0], &comparison->sides[1]), "gate", gate);
    print_json(all);
}

/* What text and Markdown share. */

static QuantityText format_number(double number, const char *unit)
{
    return quantity_format(&(Value){.present = true, .real = number}, unit);
}

static char *side_caption(const Side *side, size_t index)
{
    const Samples *wall_clock = samples_with(&side->samples, TRAIT_ELAPSED);
    size_t count = side_count_samples(side);
    SCOPED(free) char *outliers = describe_outliers(wall_clock), *times = NULL;
    SCOPED(free) char *failed = side->failed_runs > 0 ? xasprintf(" measured, %lld failed", side->failed_runs) : NULL;
    if (wall_clock && wall_clock->values.count > 1) {
        OrderStatistics order = observations_order(&wall_clock->values);
        times = xasprintf("; median %s, least %s", format_number(order.median, wall_clock->unit).text,
                          format_number(order.least, wall_clock->unit).text);
    }
    return xasprintf("%c: '%.200s' (%s), %zu run%s%s%s%s%s", side_letter(index), side->command, side->name, count,
                     count == 1 ? "" : "s", failed ?: "", times ?: "", outliers ? "; " : "", outliers ?: "");
}

static char *format_overall(const Samples *samples)
{
    if (!samples)
        return xstrdup("");
    bool is_rate = samples->per_second && value_has_number(&samples->overall);
    return xasprintf("%s%s", quantity_format(&samples->overall, samples->unit).text, is_rate ? "/s" : "");
}

static void make_cells(const Change *change, Strings *cells)
{
    bool names_unit = *change->unit && !quantity_shows_unit(change->unit);
    double percent = change->contrast.change;
    ARRAY_PUSH(*cells, xasprintf(names_unit ? "%s (%s)" : "%s%.0s", change->name, change->unit));
    ARRAY_PUSH(*cells, format_overall(change->before));
    ARRAY_PUSH(*cells, format_overall(change->after));
    ARRAY_PUSH(*cells, isfinite(percent) ? xasprintf("%+.2f%%", percent) : xstrdup(""));
    ARRAY_PUSH(*cells, change_interval_text(change, 2));
    strings_add(cells, change->verdict == VERDICT_UNKNOWN ? "cannot tell" : verdict_names[change->verdict]);
}

static bool begins_table(const Comparison *comparison, const Change *change)
{
    return change == comparison->changes.items || change->side != change[-1].side ||
           !text_equal(change->phase, change[-1].phase);
}

static char *table_title(const Change *change)
{
    if (text_equal(change->phase, "-"))
        return xstrdup("Outside the phases");
    return change->phase ? xasprintf("Phase %s", change->phase) : xstrdup("");
}

/* Text. */

static void print_for_people(const ComparisonReport *verdict)
{
    const Comparison *comparison = &verdict->comparison;
    for (size_t i = 0; i < comparison->side_count && comparison->sides[0].is_runs; i++) {
        SCOPED(free) char *caption = side_caption(&comparison->sides[i], i);
        terminal_print_paragraph(0, caption);
    }
    if (comparison->sides[0].is_runs)
        putchar('\n');
    SCOPED(table_free) Table *table = table_new("lrrrrl");
    ARRAY_FOREACH (change, comparison->changes) {
        if (begins_table(comparison, change)) {
            SCOPED(free) char *title = table_title(change);
            if (change != comparison->changes.items)
                table_add_texts(table, "", "", "", "", "", "");
            table_add_texts(table, title, "A", (char[]){side_letter(change->side), '\0'}, "CHANGE", "95% INTERVAL", "");
        }
        SCOPED(strings_done) Strings cells = {0};
        make_cells(change, &cells);
        ARRAY_FOREACH (cell, cells)
            table_add(table, "%s", *cell);
    }
    if (comparison->changes.count > 0) {
        table_print(table, stdout);
        putchar('\n');
    }
    ARRAY_FOREACH (headline, verdict->headlines)
        terminal_print_paragraph(0, *headline);
    for (size_t i = 0; verdict->status == 0 && i < comparison->limits->count; i++) {
        SCOPED(free) char *pass = gate_describe_pass(comparison, &comparison->limits->items[i]);
        terminal_print_paragraph(0, pass);
    }
}

/* Markdown. */

static void print_escaped(const char *before, const char *text, const char *after)
{
    SCOPED(free) char *printable = text_printable(text);
    fputs(before, stdout);
    for (const char *c = printable; *c; c++) {
        bool within_word = *c == '_' && c > printable && isalnum((unsigned char)c[-1]) && isalnum((unsigned char)c[1]);
        if (strchr("\\`*_[]<>|&~#$", *c) && !within_word)
            putchar('\\');
        putchar(*c);
    }
    fputs(after, stdout);
}

static void print_markdown_row(const Comparison *comparison, const Change *change)
{
    if (begins_table(comparison, change)) {
        SCOPED(free) char *title = table_title(change);
        print_escaped("\n| ", title, " | A | ");
        printf("%c | Change | 95%% interval | |\n|---|--:|--:|--:|--:|---|\n", side_letter(change->side));
    }
    SCOPED(strings_done) Strings cells = {0};
    make_cells(change, &cells);
    bool has_changed = change->verdict == VERDICT_HIGHER || change->verdict == VERDICT_LOWER;
    for (size_t i = 0; i < CELLS - 1; i++)
        print_escaped("| ", cells.items[i], " ");
    print_escaped(has_changed ? "| **" : "| ", cells.items[CELLS - 1], has_changed ? "** |\n" : " |\n");
}

static void print_as_markdown(const ComparisonReport *verdict)
{
    const Comparison *comparison = &verdict->comparison;
    ARRAY_FOREACH (headline, verdict->headlines)
        print_escaped("**", *headline, "**\n\n");
    if (comparison->limits->count > 0 && verdict->status == 0)
        puts("- Gate: passed");
    ARRAY_FOREACH (finding, verdict->findings)
        print_escaped("- Gate: ", *finding, "\n");
    for (size_t i = 0; i < comparison->side_count; i++) {
        const Side *side = &comparison->sides[i];
        SCOPED(free)
        char *caption = side->is_runs ? side_caption(side, i) : xasprintf("%c: %s", side_letter(i), side->name);
        print_escaped("- ", caption, "\n");
    }
    ARRAY_FOREACH (change, comparison->changes)
        print_markdown_row(comparison, change);
}

int verdict_print(const Invocation *invocation, const Side *sides, size_t count, const ChangeLimits *limits)
{
    ComparisonReport verdict = {.comparison = comparison_make(sides, count, limits)};
    verdict.outcome = headlines_make(&verdict.comparison, &verdict.headlines);
    verdict.status = gate_judge(&verdict.comparison, &verdict.findings);
    for (size_t i = 0; i < count; i++)
        if (sides[i].failure && limits->count == 0)
            log_warning("%s", sides[i].failure);
    if (invocation->json)
        print_as_json(&verdict);
    else if (json_get_bool(invocation->options, "markdown"))
        print_as_markdown(&verdict);
    else
        print_for_people(&verdict);
    fflush(stdout);
    ARRAY_FOREACH (finding, verdict.findings)
        log_error("%s", *finding);
    comparison_done(&verdict.comparison);
    strings_done(&verdict.headlines);
    strings_done(&verdict.findings);
    return verdict.status;
}

/* A metric file if the first byte is F, a table of metrics if it is T, and otherwise an expression.
 *
 * Formatting and folding constants must keep the value, and a formula that a session records must parse. */
#include <math.h>

#include "lib/file.h"
#include "metrics/choice.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/machine.h"
#include "tests/fuzz/plans.h"

static Machine machine;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    machine = machine_open(SIMULATED_MACHINE);
    REQUIRE(directory_create("conf", 0700) == 0 && directory_create("json", 0700) == 0);
    return 0;
}

/* It goes by the name, since formatting may change the order of the inputs. */
static double value_of(const ExprInput *input, unsigned round)
{
    static const double values[] = {0, 1, -1, 2.5, 7, 1e9, 1e300, -1e-300, NAN};
    unsigned hash = round + input->kind;
    for (const char *letter = input->name; *letter; letter++)
        hash = hash * 31 + *letter;
    return values[hash % LENGTH_OF(values)];
}

static double evaluate(const Expr *expr, unsigned round)
{
    SCOPED(free) double *inputs = xcalloc(expr_input_count(expr), sizeof(*inputs));
    for (size_t i = 0; i < expr_input_count(expr); i++)
        inputs[i] = value_of(expr_input(expr, i), round);
    double value = expr_evaluate(expr, inputs);
    REQUIRE(!isinf(value));
    return value;
}

static bool same_value(double a, double b)
{
    return a == b || (isnan(a) && isnan(b));
}

/* Settles some inputs, as binding a metric to a machine does. */
static int settle_some(void *round, const ExprInput *input, ExprRewrite *rewrite, Error *error)
{
    if (strlen(input->name) % 2 == *(unsigned *)round % 2)
        return expr_put_number(rewrite, value_of(input, *(unsigned *)round), error);
    return expr_put_input(rewrite, input->kind, input->name, error);
}

static void check_format(const Expr *expr, unsigned round)
{
    SCOPED(free) char *text = expr_format(expr, NULL);
    SCOPED(expr_free) Expr *again = NULL;
    REQUIRE_OK(expr_parse(text, &again, &error));
    SCOPED(free) char *text_again = expr_format(again, NULL);
    REQUIRE(text_equal(text, text_again));
    REQUIRE(same_value(evaluate(expr, round), evaluate(again, round)));
}

static void try_expression(const char *text, unsigned round)
{
    SCOPED(expr_free) Expr *expr = NULL;
    if (!ACCEPTED(expr_parse(text, &expr, &error)))
        return;
    check_format(expr, round);
    SCOPED(expr_rewrite_done) ExprRewrite rewrite = expr_rewrite_begin();
    if (!ACCEPTED(expr_put_expr(&rewrite, expr, settle_some, &round, &error)))
        return;
    REQUIRE(same_value(evaluate(expr, round), evaluate(rewrite.result, round)));
    check_format(rewrite.result, round);
}

static bool is_column(const Choice *choice, const char *name)
{
    ARRAY_FOREACH (event, choice->plan->events)
        if (text_equal(event->name, name))
            return !event->unsupported;
    return strings_contain(&choice->files, name);
}

/* A query must be able to evaluate what a session records. */
static void check_recorded(const Choice *choice, const Metric *metric)
{
    REQUIRE(!metric->expression != !metric->unsupported);
    if (!metric->expression)
        return;
    SCOPED(expr_free) Expr *expr = NULL;
    REQUIRE_OK(expr_parse(metric->expression, &expr, &error));
    for (size_t i = 0; i < expr_input_count(expr); i++) {
        const ExprInput *input = expr_input(expr, i);
        REQUIRE(input->kind < INPUT_LITERAL);
        REQUIRE(metric->hidden || !expr_input_is_column(input) || is_column(choice, input->name));
    }
}

/* Starts as a session does, with every metric of the file. */
static void choose_all(const char *folder, const MetricCatalog *alone, const char *prefix)
{
    SCOPED(metric_catalog_free) MetricCatalog *catalog = NULL;
    if (alone->metrics.count == 0 || !ACCEPTED(metric_catalog_load(folder, &catalog, &error)))
        return;
    SCOPED(strings_done) Strings names = {0}, notes = {0};
    ARRAY_FOREACH (info, alone->metrics)
        strings_add_unique(&names, "%s%s", prefix, info->name);
    ChoiceRequest request = {.metrics = &names, .options.machine = true};
    SCOPED(choice_done) Choice choice = {0};
    if (!ACCEPTED(choice_make(machine.events, catalog, machine.host, &request, &choice, &notes, &error)))
        return;
    check_plan(choice.plan, /* privileged */ false);
    ARRAY_FOREACH (metric, choice.metrics)
        check_recorded(&choice, metric);
}

/* Loading the shipped files beside it is slow, so only a file that is sound in itself gets that far. */
static void try_file(const char *text)
{
    SCOPED(metric_catalog_free) MetricCatalog *alone = xcalloc(1, sizeof(*alone));
    if (!ACCEPTED(metric_catalog_read(alone, "input.conf", text, &error)))
        return;
    write_file("conf/input.conf", text, strlen(text));
    choose_all("conf", alone, "");
}

static void try_table(const char *text)
{
    write_file("json/input.json", text, strlen(text));
    SCOPED(metric_catalog_free) MetricCatalog *file = xcalloc(1, sizeof(*file));
    if (!ACCEPTED(metric_catalog_read_table(file, "json/input.json", &error)))
        return;
    SCOPED(metric_catalog_free) MetricCatalog *alone = metric_catalog_from_table(file->table);
    choose_all("json", alone, "vendor:");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    SCOPED(free) char *text = input_text(data + 1, size - 1);
    if (data[0] == 'F')
        try_file(text);
    else if (data[0] == 'T')
        try_table(text);
    else
        try_expression(text, data[0]);
    return 0;
}

#include "query/evaluator.h"

#include <math.h>

#include "lib/clock.h"
#include "lib/text.h"
#include "metrics/expr.h"

/* Of the time in which an event was counted: how much more of it another input of a formula may cover. */
#define MAX_EXCESS_SHARE 0.01

typedef struct {
    InputKind kind;
    int input; /* -1 unless it is a column. */
} Argument;

typedef struct {
    bool defined;
    Expr *expr; /* NULL if it is unsupported. */
    char *text;
    bool counts_cpus; /* It may read Evaluator.machine_cpus. */
    Argument *arguments;
    double *numbers;
    size_t count;
} Formula;

struct Evaluator {
    const SeriesSet *series;
    const Grouping *grouping;
    Formula *formulas; /* One for each series. */
    Value *inputs;
    double machine_cpus;
};

Evaluator *evaluator_new(const SeriesSet *series, const Grouping *grouping)
{
    Evaluator *evaluator = xcalloc(1, sizeof(*evaluator));
    evaluator->series = series;
    evaluator->grouping = grouping;
    evaluator->formulas = xcalloc(series->shown.count + 1, sizeof(Formula));
    evaluator->inputs = xcalloc(series->inputs.count + 1, sizeof(Value));
    return evaluator;
}

static void formula_done(Formula *formula)
{
    if (formula->expr)
        expr_free(formula->expr);
    free(formula->text);
    free(formula->arguments);
    free(formula->numbers);
    *formula = (Formula){0};
}

void evaluator_free(Evaluator *evaluator)
{
    for (size_t i = 0; i < evaluator->series->shown.count; i++)
        formula_done(&evaluator->formulas[i]);
    free(evaluator->formulas);
    free(evaluator->inputs);
    free(evaluator);
}

static Formula compile(const Evaluator *evaluator, const Metric *metric)
{
    Formula formula = {.defined = metric && grouping_has_metric(evaluator->grouping, metric)};
    if (!formula.defined || !metric->expression)
        return formula;
    /* What is true only of whole cores or sockets is not true of the tasks that share them. */
    if (grouping_reads_tasks(evaluator->grouping) && metric->scope < SCOPE_CPU)
        return formula;
    int r = expr_parse(metric->expression, &formula.expr, NULL);
    if (r < 0)
        return formula;

    formula.text = xstrdup(metric->expression);
    formula.count = expr_input_count(formula.expr);
    formula.arguments = xcalloc(formula.count + 1, sizeof(Argument));
    formula.numbers = xcalloc(formula.count + 1, sizeof(double));
    for (size_t i = 0; i < formula.count; i++) {
        const ExprInput *input = expr_input(formula.expr, i);
        bool reads_column = input->kind == INPUT_NAME || input->kind == INPUT_SOURCE_COUNT;
        formula.counts_cpus |= input->kind == INPUT_CPUS || input->kind == INPUT_SOURCE_COUNT;
        formula.arguments[i] =
            (Argument){input->kind, reads_column ? series_find_input(evaluator->series, input->name) : -1};
    }
    return formula;
}

bool evaluator_use_layout(Evaluator *evaluator, const Layout *layout, bool within_step)
{
    size_t cpus = json_array_size(json_object_get(layout->machine, "cpus"));
    bool other_cpus = cpus > 0 ? evaluator->machine_cpus != (double)cpus : !isnan(evaluator->machine_cpus);
    evaluator->machine_cpus = cpus > 0 ? (double)cpus : NAN;
    bool changed = false;
    for (size_t i = 0; i < evaluator->series->shown.count; i++) {
        const QuerySeries *series = &evaluator->series->shown.items[i];
        if (series->column)
            continue;
        Formula *formula = &evaluator->formulas[i];
        Formula other = compile(evaluator, layout_find_metric(layout, series->name));
        if (!within_step || other.expr || !formula->defined) {
            changed |= other.defined != formula->defined || !text_equal(other.text, formula->text);
            other = EXCHANGE(*formula, other);
        }
        changed |= other_cpus && formula->counts_cpus;
        formula_done(&other);
    }
    return changed;
}

static Value numberless(Quality quality)
{
    return (Value){.present = true, .quality = quality};
}

/* Pressure and throttling. Two cgroups can wait at the same time, so their sum would mean nothing. */
static bool is_share_of_time(const Column *column)
{
    return column->kind == COLUMN_PRESSURE || (column->kind == COLUMN_CGROUP_FILE && strcmp(column->unit, "us") == 0);
}

static Value evaluate_column(const Column *column, const SumCell *cell, const RowSums *row)
{
    if (is_share_of_time(column) && row->several_cgroups)
        return (Value){0};
    if (cell->parts == 0)
        return cell->expected ? numberless(QUALITY_UNSUPPORTED) : (Value){0};
    if (column->gauge && cell->gauge.weight == 0)
        return cell->unknown_parts > 0 ? numberless(QUALITY_UNKNOWN) : (Value){0};
    if (cell->unknown_parts >= cell->parts)
        return numberless(QUALITY_UNKNOWN);

    Value value = {
        .present = true,
        .quality = cell->scaled ? QUALITY_SCALED : QUALITY_EXACT,
        .coverage = cell->sampled_ns > 0 ? lround(cell->coverage / cell->sampled_ns) : COVERAGE_FULL,
    };
    if (cell->partial || cell->unknown_parts > 0 || cell->missing_ns > 0 || row->incomplete)
        value.quality = QUALITY_PARTIAL;
    uint32_t runs = MAX(cell->runs.count, 1);
    if (column->gauge) {
        value.real = cell->gauge.level / cell->gauge.weight * column->scale;
    } else if (column->scale == 1 && cell->total <= (unsigned __int128)INT64_MAX * runs &&
               (runs == 1 || cell->total % runs == 0)) {
        value.whole = true;
        value.integer = runs == 1 ? cell->total : cell->total / runs;
        value.real = value.integer;
    } else {
        value.real = (double)cell->total / runs * column->scale;
    }
    return value;
}

/* The time for which a column was measured. */
static double measured_ns(const RowSums *row, int input)
{
    return row->length_ns - row->sums->cells[input].missing_ns;
}

/* `common_ns` is the least time for which any input was measured. Counts from longer are cut down to it. */
static double argument_number(const Evaluator *evaluator, const RowSums *row, Argument argument, double common_ns)
{
    switch (argument.kind) {
    case INPUT_NAME:
        if (evaluator->series->inputs.items[argument.input]->gauge || measured_ns(row, argument.input) == common_ns)
            return evaluator->inputs[argument.input].real;
        return evaluator->inputs[argument.input].real * common_ns / measured_ns(row, argument.input);
    case INPUT_DURATION:
        return common_ns / NS_PER_S;
    case INPUT_CPUS:
        return row->sums->cpu_ns > 0 ? row->sums->cpu_ns / row->sums->length_ns : evaluator->machine_cpus;
    case INPUT_SOURCE_COUNT: {
        const SumCell *cell = &row->sums->cells[argument.input];
        if (grouping_reads_tasks(evaluator->grouping))
            return evaluator->machine_cpus;
        return cell->part_ns / (row->sums->length_ns - cell->missing_ns);
    }
    default:
        return NAN;
    }
}

/* A cgroup's or process's event may be unknown in intervals for which the formula's other inputs, or its duration, have
 * a value. Cutting those down in proportion would be a guess, since tasks do not work at a steady rate. */
static bool inputs_cover_same_time(const Evaluator *evaluator, const Formula *formula, const RowSums *row)
{
    double least_uncounted_ns = INFINITY, needed_ns = 0;
    for (size_t i = 0; i < formula->count; i++) {
        Argument argument = formula->arguments[i];
        if (argument.kind == INPUT_DURATION)
            least_uncounted_ns = 0;
        if (argument.kind != INPUT_NAME || evaluator->series->inputs.items[argument.input]->gauge)
            continue;
        const SumCell *cell = &row->sums->cells[argument.input];
        least_uncounted_ns = MIN(least_uncounted_ns, cell->uncounted_ns);
        if (column_is_event(evaluator->series->inputs.items[argument.input]))
            needed_ns = MAX(needed_ns, cell->uncounted_ns - MAX_EXCESS_SHARE * (cell->sampled_ns - cell->uncounted_ns));
    }
    return least_uncounted_ns >= needed_ns;
}

static Value evaluate_formula(const Evaluator *evaluator, const Formula *formula, const RowSums *row)
{
    if (!formula->expr)
        return formula->defined ? numberless(QUALITY_UNSUPPORTED) : (Value){0};

    Value value = {.present = true, .coverage = COVERAGE_FULL};
    double common_ns = row->length_ns;
    for (size_t i = 0; i < formula->count; i++) {
        Argument argument = formula->arguments[i];
        if (argument.kind != INPUT_NAME && argument.kind != INPUT_SOURCE_COUNT)
            continue;
        if (argument.input < 0)
            return numberless(QUALITY_UNSUPPORTED);
        const Value *input = &evaluator->inputs[argument.input];
        if (!input->present)
            return (Value){0};
        value.quality = MAX(value.quality, input->quality);
        value.coverage = MIN(value.coverage, input->coverage);
        common_ns = MIN(common_ns, measured_ns(row, argument.input));
    }
    if (!value_has_number(&value))
        return numberless(value.quality);
    if (grouping_reads_tasks(evaluator->grouping) && !inputs_cover_same_time(evaluator, formula, row))
        return numberless(QUALITY_UNKNOWN);

    for (size_t i = 0; i < formula->count; i++)
        formula->numbers[i] = argument_number(evaluator, row, formula->arguments[i], common_ns);
    value.real = expr_evaluate(formula->expr, formula->numbers);
    return isfinite(value.real) ? value : numberless(QUALITY_UNKNOWN);
}

bool evaluator_run(Evaluator *evaluator, const RowSums *row, Value *values)
{
    const SeriesSet *set = evaluator->series;
    for (size_t i = 0; i < set->inputs.count; i++)
        evaluator->inputs[i] = evaluate_column(set->inputs.items[i], &row->sums->cells[i], row);
    bool any = false;
    for (size_t i = 0; i < set->shown.count; i++) {
        const QuerySeries *series = &set->shown.items[i];
        values[i] = series->column ? evaluator->inputs[series->input]
                                   : evaluate_formula(evaluator, &evaluator->formulas[i], row);
        any |= values[i].present;
    }
    return any;
}

void evaluator_peaks(const Evaluator *evaluator, const RowSums *row, Peaks *peaks)
{
    for (size_t i = 0; i < evaluator->series->shown.count; i++) {
        const QuerySeries *series = &evaluator->series->shown.items[i];
        const SumCell *cell = series->column && !series->column->gauge ? &row->sums->cells[series->input] : NULL;
        /* Several targets need not have peaked in the same interval. */
        peaks[i] = cell && cell->parts == 1
                       ? (Peaks){cell->lowest * series->column->scale, cell->highest * series->column->scale}
                       : (Peaks){NAN, NAN};
    }
}

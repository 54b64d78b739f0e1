/* Seeded simulations of how often an interval holds the truth.
 *
 * There are twelve kinds of independent, drifting and heavy-tailed noise. Each is tried 1,000 times, with 5 to 50
 * samples a side. For `compare`, an interval must hold over all of its looks at the data. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "client/measure/inference.h"

#define TRIALS 1000
#define MAX_COUNT 300
#define TRUE_PERCENT 10

static unsigned short seed[3];

static double uniform(void)
{
    return 1 - erand48(seed);
}

static double normal(void)
{
    double radius = sqrt(-2 * log(uniform()));
    return radius * cos(2 * M_PI * uniform());
}

/* A machine's speed over time: each run takes this many times its true cost. */
typedef struct {
    const char *name;
    double white;           /* Standard deviations. */
    double drift, memory;   /* An AR(1) series, with this correlation from one run to the next. */
    double step;            /* A random walk. */
    double trend;           /* From the first run to the last. */
    double lognormal, tail; /* A Pareto distribution has this index. */
    double spikes;          /* This share of the runs takes twice as long on average. */
    bool restarts;          /* The drift is drawn anew between the sides. */
} Machine;

static const Machine machines[] = {
    {"independent", .white = 0.02},
    {"AR(0.5)", .drift = 0.02, .memory = 0.5},
    {"AR(0.8)", .drift = 0.02, .memory = 0.8},
    {"AR(0.8), apart", .drift = 0.02, .memory = 0.8, .restarts = true},
    {"AR(0.95)", .drift = 0.02, .memory = 0.95},
    {"AR(0.9) and noise", .white = 0.014, .drift = 0.02, .memory = 0.9},
    {"random walk", .step = 0.005},
    {"walk and noise", .white = 0.005, .step = 0.005},
    {"trend and noise", .white = 0.02, .trend = 0.04},
    {"lognormal", .lognormal = 1},
    {"Pareto(1.5)", .tail = 1.5},
    {"spikes", .white = 0.02, .spikes = 0.05},
};

static void simulate(const Machine *machine, size_t count, double *times)
{
    double drift = 0, walk = 0;
    for (size_t i = 0; i < count; i++) {
        double memory = i == 0 || (machine->restarts && i == count / 2) ? 0 : machine->memory;
        drift = memory * drift + sqrt(1 - memory * memory) * normal();
        walk += machine->step * normal();
        times[i] = 1 + machine->white * normal() + machine->drift * drift + walk + machine->trend * i / count;
        if (machine->lognormal > 0)
            times[i] *= exp(machine->lognormal * normal());
        if (machine->tail > 0)
            times[i] *= pow(uniform(), -1 / machine->tail);
        if (uniform() < machine->spikes)
            times[i] -= log(uniform());
    }
}

static Sampled sampled(const Observations *values)
{
    return (Sampled){observations_mean(values), values};
}

static Contrast measure_apart(const Machine *machine, size_t count, double percent)
{
    double times[2 * MAX_COUNT];
    simulate(machine, 2 * count, times);
    for (size_t i = count; i < 2 * count; i++)
        times[i] *= 1 + percent / 100;
    return contrast_apart(sampled(&(Observations){times, count, count}),
                          sampled(&(Observations){times + count, count, count}));
}

static bool holds_truth(Contrast contrast)
{
    assert_true(contrast.low >= -100 && contrast.low <= contrast.change && contrast.change <= contrast.high);
    return contrast.low <= TRUE_PERCENT && TRUE_PERCENT <= contrast.high;
}

static bool apart_holds_truth(const Machine *machine, size_t count)
{
    return holds_truth(measure_apart(machine, count, TRUE_PERCENT));
}

/* Whether each look, and the end, passes the check. */
static bool measure_paired(const Machine *machine, size_t count, double percent, bool (*check)(Contrast))
{
    double times[2 * MAX_COUNT], a[MAX_COUNT], b[MAX_COUNT];
    simulate(machine, 2 * count, times);
    bool holds = true;
    for (size_t i = 0, next_look = 10; i < count; i++) {
        size_t swapped = uniform() < 0.5, pairs = i + 1;
        a[i] = times[2 * i + swapped];
        b[i] = times[2 * i + 1 - swapped] * (1 + percent / 100);
        if (pairs != next_look && pairs != count)
            continue;
        next_look = pairs + pairs / 10;
        holds &= check(contrast_paired(sampled(&(Observations){a, pairs, pairs}),
                                       sampled(&(Observations){b, pairs, pairs}), pairs == count));
    }
    return holds;
}

static bool paired_holds_truth(const Machine *machine, size_t count)
{
    return measure_paired(machine, count, TRUE_PERCENT, holds_truth);
}

static bool finds_no_change(Contrast contrast)
{
    return contrast.chance > ERROR_RATE && contrast.low <= 0 && contrast.high >= 0;
}

static bool paired_finds_no_change(const Machine *machine, size_t count)
{
    return measure_paired(machine, count, 0, finds_no_change);
}

static void check_coverage(bool (*trial)(const Machine *, size_t))
{
    static const size_t counts[] = {5, 10, 20, 50};
    double lowest = 100;
    for (const Machine *machine = machines; machine < machines + LENGTH_OF(machines); machine++) {
        printf("%-20s", machine->name);
        for (size_t i = 0; i < LENGTH_OF(counts); i++) {
            int held = 0;
            for (int repeat = 0; repeat < TRIALS; repeat++)
                held += trial(machine, counts[i]);
            printf("  %zu: %5.1f", counts[i], 100.0 * held / TRIALS);
            lowest = fmin(lowest, 100.0 * held / TRIALS);
        }
        putchar('\n');
    }
    assert_true(lowest >= 93);
}

static void intervals_of_sides_measured_apart_hold_the_truth(void **state)
{
    (void)state;
    check_coverage(apart_holds_truth);
}

static void intervals_of_pairs_hold_the_truth_at_every_look(void **state)
{
    (void)state;
    check_coverage(paired_holds_truth);
    check_coverage(paired_finds_no_change);
}

static void a_few_slow_runs_hide_no_change_and_are_not_hidden(void **state)
{
    (void)state;
    const Machine *spiking = &machines[LENGTH_OF(machines) - 1];
    int found = 0;
    for (int repeat = 0; repeat < TRIALS; repeat++)
        found += !measure_paired(spiking, 100, 10, finds_no_change);
    assert_true(found >= 0.99 * TRIALS);

    double a[100], b[100];
    simulate(&machines[0], LENGTH_OF(a), a);
    simulate(&machines[0], LENGTH_OF(b), b);
    for (size_t i = 0; i < LENGTH_OF(b); i += 10)
        b[i] *= 2;
    Contrast contrast =
        contrast_paired(sampled(&(Observations){a, 100, 100}), sampled(&(Observations){b, 100, 100}), true);
    assert_float_equal(contrast.change, 10, 1);
}

static double percent_found(const Machine *machine, size_t count, double percent)
{
    int found = 0;
    for (int repeat = 0; repeat < TRIALS; repeat++)
        found += measure_apart(machine, count, percent).low > 0;
    printf("%s, %zu a side: found %g%% in %d of %d\n", machine->name, count, percent, found, TRIALS);
    return 100.0 * found / TRIALS;
}

static void true_changes_are_found(void **state)
{
    (void)state;
    assert_true(percent_found(&machines[0], 10, 10) >= 90);
    assert_true(percent_found(&machines[0], 10, 5) >= 65);
    assert_true(percent_found(&machines[0], 30, 5) >= 85);
    assert_true(percent_found(&machines[2], MAX_COUNT, 5) >= 90);
}

/* Student's t for four degrees of freedom is 2.776 at 95%, and 3.495 at the 97.5% that the looks leave. */
static void margins_agree_with_the_tables(void **state)
{
    (void)state;
    Observations a = {(double[]){100, 100, 100, 100, 100}, 5, 5}, b = {(double[]){108, 109, 110, 111, 112}, 5, 5};
    double error = sqrt(2.5 / 5);
    assert_float_equal(margin_of_mean(&b), 2.776 * error, 0.001);
    Contrast contrast = contrast_paired(sampled(&a), sampled(&b), /* at_planned_end */ true);
    assert_float_equal(contrast.high, 110 * exp(3.495 * error / 110) - 100, 0.002);
}

static void a_series_that_is_mostly_zero_has_not_changed(void **state)
{
    (void)state;
    Observations a = {(double[]){0, 0, 0, 0.001, 0, 0}, 6, 6}, b = {(double[]){0, 4000, 0, 0, 0, 0}, 6, 6};
    Contrast contrast = contrast_apart(sampled(&a), sampled(&b));
    assert_true(contrast.chance > 0.3 && contrast.low <= 0 && contrast.low >= -100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(intervals_of_sides_measured_apart_hold_the_truth),
        cmocka_unit_test(intervals_of_pairs_hold_the_truth_at_every_look),
        cmocka_unit_test(a_few_slow_runs_hide_no_change_and_are_not_hidden),
        cmocka_unit_test(true_changes_are_found),
        cmocka_unit_test(margins_agree_with_the_tables),
        cmocka_unit_test(a_series_that_is_mostly_zero_has_not_changed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <math.h>

#include "client/display/quantity.h"
#include "client/number_arrays.h"
#include "lib/timestamp.h"
#include "query/distribution.h"

#define BERLIN "CET-1CEST,M3.5.0,M10.5.0/3"
#define NOW_NS (INT64_C(1772407800) * NS_PER_S) /* 2026-03-01T23:30:00Z, which in Berlin is the next day. */

static void times_read_as_people_write_them(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"2026-03-01T03:10:01Z", "2026-03-01T03:10:01.000Z"},
        {"2026-03-01t03:10:01.25z", "2026-03-01T03:10:01.250Z"},
        {"2026-03-01T03:10:01-05:30", "2026-03-01T08:40:01.000Z"},
        {"2026-03-01 03:10:01,5 +0200", "2026-03-01T01:10:01.500Z"},
        {"2026-03-01 03:10 UTC", "2026-03-01T03:10:00.000Z"},
        {" 2026-3-1  3:10 ", "2026-03-01T02:10:00.000Z"},
        {"2026-07-01", "2026-06-30T22:00:00.000Z"},
        {"03:10", "2026-03-02T02:10:00.000Z"},
        {"03:10Z", "2026-03-01T03:10:00.000Z"},
        {"Yesterday 03:10", "2026-03-01T02:10:00.000Z"},
        {"yesterday 03:10 UTC", "2026-02-28T03:10:00.000Z"},
        {"@1772334600\r\n", "2026-03-01T03:10:00.000Z"},
        {"today", "2026-03-01T23:00:00.000Z"},
        {"now", "2026-03-01T23:30:00.000Z"},
        {"-1h15m", "2026-03-01T22:15:00.000Z"},
        {"+30s", "2026-03-01T23:30:30.000Z"},
        {"@1772334600.125", "2026-03-01T03:10:00.125Z"},
        {"2026-10-25 02:30", "2026-10-25T00:30:00.000Z"}, /* It occurs twice. */
        {"2026-10-25 03:00", "2026-10-25T02:00:00.000Z"},
        {"2026-03-29 03:00", "2026-03-29T01:00:00.000Z"},
    };
    setenv("TZ", BERLIN, 1);
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        int64_t ns = 0;
        assert_int_equal(timestamp_parse(cases[i][0], NOW_NS, &ns, NULL), 0);
        assert_string_equal(timestamp_format(ns).text, cases[i][1]);
    }
    assert_string_equal(timestamp_format_local(NOW_NS).text, "2026-03-02 00:30:00");
}

static void faulty_times_differ_from_other_text(void **state)
{
    (void)state;
    static const char *const faulty[] = {"25:00",     "03:60", "2026-02-30",     "2026-03-29 02:30",
                                         "-15",       "@12x",  "@1772334600000", "@99999999999999999999",
                                         "1969-01-01"};
    static const char *const other[] = {"",  "deploy", "03:10 deploy", "todays", "2026-03-01T",
                                        "-", "@home",  "1772334600"};
    setenv("TZ", BERLIN, 1);
    int64_t ns;
    for (size_t i = 0; i < LENGTH_OF(faulty); i++)
        assert_int_equal(timestamp_parse(faulty[i], NOW_NS, &ns, NULL), ERROR_USAGE);
    for (size_t i = 0; i < LENGTH_OF(other); i++)
        assert_int_equal(timestamp_parse(other[i], NOW_NS, &ns, NULL), ERROR_UNKNOWN_NAME);
}

static const char *take_text(Buffer *buffer)
{
    buffer_add_char(buffer, '\0');
    buffer->count = 0;
    return buffer->items;
}

static void numbers_are_written_briefly(void **state)
{
    (void)state;
    static const struct {
        double number;
        const char *text;
    } cases[] = {{-0.0, "0"},        {0.1 + 0.2, "0.3"},     {-2.0 / 3, "-0.666666666667"}, {1e15, "1000000000000000"},
                 {2.5e-9, "2.5e-9"}, {0.99999999999999, "1"}};
    SCOPED(buffer_done) Buffer buffer = {0};
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        buffer_add_real(&buffer, cases[i].number);
        assert_string_equal(take_text(&buffer), cases[i].text);
    }
    buffer_add_integer(&buffer, INT64_MIN);
    assert_string_equal(take_text(&buffer), "-9223372036854775808");
    buffer_add_decimal(&buffer, 20, 6);
    assert_string_equal(take_text(&buffer), "0.00002");
}

static void numbers_of_every_size_keep_twelve_digits(void **state)
{
    (void)state;
    SCOPED(buffer_done) Buffer buffer = {0};
    unsigned short seed[3] = {1, 2, 3};
    for (int i = 0; i < 100000; i++) {
        double number = (erand48(seed) - 0.5) * pow(10, erand48(seed) * 80 - 40);
        buffer_add_real(&buffer, number);
        assert_true(fabs(strtod(take_text(&buffer), NULL) - number) <= 1e-11 * fabs(number));
    }
}

static void only_arrays_of_numbers_are_lifted(void **state)
{
    (void)state;
    NumberArrays arrays = {0};
    SCOPED(buffer_done) Buffer rest = {0};
    number_arrays_extract(&arrays, "[\"[1]\\\"[2]\",[],[3,\"x\"],[9223372036854775807,null, -0.1 ,2.5e-9,1e19],[4",
                          &rest);
    assert_string_equal(take_text(&rest), "[\"[1]\\\"[2]\",[],[3,\"x\"],[0],[4");

    SCOPED(json_decref) json_t *index = json_pack("[i]", 0);
    Numbers numbers = number_arrays_get(&arrays, index);
    assert_int_equal(numbers.count, 5);
    assert_int_equal(numbers.items[0].integer, INT64_MAX);
    assert_int_equal(numbers.items[1].kind, NUMBER_NULL);
    assert_true(numbers.items[2].real == -0.1 && numbers.items[3].real == 2.5e-9 && numbers.items[4].real == 1e19);
    json_integer_set(json_array_get(index, 0), 1);
    assert_int_equal(number_arrays_get(&arrays, index).count, 0);
    number_arrays_done(&arrays);
}

static void quantities_have_three_digits_and_a_fitting_unit(void **state)
{
    (void)state;
    static const struct {
        double number;
        const char *unit, *text;
    } cases[] = {{0, "ns", "0"},         {999, "us", "999us"}, {999600, "ns", "1.00ms"}, {1536, "MiB", "1.50GiB"},
                 {99999, "", "99999"},   {123456, "", "123k"}, {9.996, "", "10.0"},      {-0.25, "", "-0.250"},
                 {1e-6, "%", "<0.001%"}, {12.34, "%", "12.3%"}};
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        double number = cases[i].number;
        Value value = {.present = true, .whole = number == floor(number), .real = number};
        value.integer = value.whole ? number : 0;
        assert_string_equal(quantity_format(&value, cases[i].unit).text, cases[i].text);
    }
}

static int compare_doubles(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* The ratio of the estimate to the true p95, for values that are spread over this many doublings. */
static double percentile_ratio(size_t count, double doublings)
{
    Distribution distribution = {0};
    SCOPED(free) double *values = xcalloc(count, sizeof(double));
    unsigned short seed[3] = {4, 5, 6};
    for (size_t i = 0; i < count; i++)
        distribution_add(&distribution, values[i] = i % 7 ? 1000 * exp2(erand48(seed) * doublings) : -1.0 * (i % 2), 1);
    qsort(values, count, sizeof(double), compare_doubles);
    double ratio = distribution_percentile(&distribution, 95) / values[count * 95 / 100 - 1];
    assert_in_range(distribution.bins.count, 1, 512);
    distribution_done(&distribution);
    return ratio;
}

static void percentiles_are_exact_for_few_values_and_close_above_for_many(void **state)
{
    (void)state;
    assert_true(percentile_ratio(500, 30) == 1);
    double narrow = percentile_ratio(100000, 3), wide = percentile_ratio(100000, 15);
    assert_true(narrow >= 1 && narrow < 1.01);
    assert_true(wide >= 1 && wide < 1.032);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(times_read_as_people_write_them),
        cmocka_unit_test(faulty_times_differ_from_other_text),
        cmocka_unit_test(numbers_are_written_briefly),
        cmocka_unit_test(numbers_of_every_size_keep_twelve_digits),
        cmocka_unit_test(only_arrays_of_numbers_are_lifted),
        cmocka_unit_test(quantities_have_three_digits_and_a_fitting_unit),
        cmocka_unit_test(percentiles_are_exact_for_few_values_and_close_above_for_many),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

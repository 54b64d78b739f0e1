#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "lib/text.h"
#include "metrics/catalog.h"
#include "metrics/literals.h"

static MetricCatalog *shipped(void)
{
    MetricCatalog *catalog = NULL;
    Error error;
    if (metric_catalog_load("/nonexistent", &catalog, &error) < 0)
        fail_msg("%s", error.message);
    return catalog;
}

static void add(MetricCatalog *catalog, const char *text)
{
    Error error;
    if (metric_catalog_read(catalog, "mine.conf", text, &error) < 0)
        fail_msg("%s", error.message);
}

static void assert_formula(const MetricCatalog *catalog, const char *cpuid, const char *name, const char *wanted)
{
    SCOPED(map_done) Map symbols = metric_catalog_symbols(catalog, metric_catalog_family(catalog, cpuid));
    const MetricSymbol *symbol = metric_symbol_find(&symbols, name);
    assert_non_null(symbol);
    SCOPED(free) char *text = expr_format(symbol->formula, NULL);
    assert_string_equal(text, wanted);
}

static void cpus_find_their_family(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"GenuineIntel-6-4F-1", "broadwellx"},
        {"GenuineIntel-6-55-7", "skylakex"},
        {"GenuineIntel-6-8F", "sapphirerapids"},
        {"GenuineIntel-6-CF-2", "sapphirerapids"},
        {"GenuineIntel-6-97-2", NULL},
        {"GenuineIntel-6-8-1", NULL},
        {"AuthenticAMD-23-1-2", NULL},
        {"AuthenticAMD-23-31-0", "zen2"},
        {"AuthenticAMD-25-1-1", "zen3"},
        {"AuthenticAMD-25-21-0", "zen3"},
        {"AuthenticAMD-25-11-1", "zen4"},
        {"AuthenticAMD-25-A0-1", "zen4"},
        {"AuthenticAMD-26-2-1", "zen5"},
        {"AuthenticAMD-26-50-0", "zen6"},
        {"AuthenticAMD-27-1-0", NULL},
        {"0x00000000413fd0c1", "neoverse-n1"},
        {"0x00000000410fd4f1", "neoverse-v2"},
        {"0x00000000411fd070", "arm"},
        {"unknown", NULL},
    };
    SCOPED(metric_catalog_free) MetricCatalog *catalog = shipped();
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        const Family *family = metric_catalog_family(catalog, cases[i][0]);
        if (!text_equal(family ? family->name : NULL, cases[i][1]))
            fail_msg("%s is taken for %s", cases[i][0], family ? family->name : "no family");
    }
}

static void arm_revisions_are_ordered(void **state)
{
    (void)state;
    assert_false(cpuid_is_at_least("0x00000000410fd492", "0x410fd493"));
    assert_true(cpuid_is_at_least("0x00000000410fd493", "0x410fd493"));
    assert_true(cpuid_is_at_least("0x00000000411fd490", "0x410fd493"));
    assert_false(cpuid_is_at_least("0x00000000410fd4f3", "0x410fd493"));
    assert_true(cpuid_is_at_least("GenuineIntel-6-8F-4", "GenuineIntel-6-8F"));
    assert_false(cpuid_is_at_least("GenuineIntel-6-8F-4", "GenuineIntel-6-8"));
}

static void files_read_alike_however_they_were_saved(void **state)
{
    (void)state;
    static const char *const spellings[] = {
        "[metric mine]\nunit = a b\nexpression = x / 2 if #smt_on else x\n",
        "\xef\xbb\xbf[metric mine]\r\nunit=\"a b\"\r\n\r\nexpression=x / 2 if\r\n  #SMT_on else x",
        "[metric mine]\runit = a b\rexpression = x / 2\r\tif #smt_on else x\r",
        "#slots\n; note\n  [ Metric  mine ] # note\n    Unit\t=\ta b ; note\n    EXPRESSION =\n      x / 2 # half\n"
        "      # note\n      if #smt_on else x  \n\n",
    };
    for (size_t i = 0; i < LENGTH_OF(spellings); i++) {
        SCOPED(metric_catalog_free) MetricCatalog *catalog = shipped();
        add(catalog, spellings[i]);
        assert_string_equal(metric_catalog_find(catalog, "MINE")->unit, "a b");
        assert_formula(catalog, NULL, "mine", "x / 2 if #smt_on else x");
    }
}

static void mistakes_are_named_with_their_line(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"expression = 1", "mine.conf:1: 'expression' comes before any section; begin with [metric NAME]"},
        {"\n[metrik a]", "mine.conf:2: unknown section 'metrik'; did you mean 'metric'?"},
        {"[metric]", "mine.conf:1: expected one name, as in [metric NAME]"},
        {"[metric a", "mine.conf:1: a section's heading must end with ']'"},
        {"[metric a/b]", "mine.conf:1: 'a/b' is not a name; use up to 128 letters, digits, '_', '.' and '-'"},
        {"[metric a]\r\n\r\nexpresion = 1", "mine.conf:3: unknown key 'expresion'; did you mean 'expression'?"},
        {"[metric a]\nunit = x\nunit = y", "mine.conf:3: 'unit' is set twice in this section"},
        {"[metric a]\nexpression =", "mine.conf:2: 'a' has no value"},
        {"[metric a]\ngroup = never", "mine.conf:2: group is 'yes' or 'no', not 'never'"},
        {"[metric a]\nunit = \xb5s", "mine.conf:2: this is not UTF-8 text; save the file as UTF-8"},
        {"[metric a]\nexpression = (1 +\n  2", "mine.conf:2: expected an operator or ')' at the end of the expression"},
        {"[metric a]\nexpression = #num_cpu", "mine.conf:2: unknown literal 'num_cpu'; did you mean 'num_cpus'?"},
        {"[metric a]\nexpression = 1-x + 1e-3 * page-faults",
         "mine.conf:2: write page\\-faults for a name, or page - faults for a subtraction"},
        {"[metric a]\n[metric A]", "mine.conf:2: the metric 'A' is already defined in mine.conf"},
    };
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        SCOPED(metric_catalog_free) MetricCatalog *catalog = shipped();
        Error error;
        assert_true(metric_catalog_read(catalog, "mine.conf", cases[i][0], &error) < 0);
        assert_string_equal(error.message, cases[i][1]);
    }
}

static void the_users_then_the_most_particular_formula_holds(void **state)
{
    (void)state;
    SCOPED(metric_catalog_free) MetricCatalog *catalog = shipped();
    assert_formula(catalog, "AuthenticAMD-25-11-1", "issue_width", "6");
    assert_formula(catalog, "AuthenticAMD-26-2-1", "issue_width", "8");
    add(catalog, "[formulas zen4]\nissue_width = 1\n[formulas]\nissue_width = 2\n[metric retiring]\nexpression = 3");
    assert_formula(catalog, "AuthenticAMD-26-2-1", "issue_width", "1");
    assert_formula(catalog, "GenuineIntel-6-8F-4", "issue_width", "2");
    assert_formula(catalog, "AuthenticAMD-26-2-1", "retiring", "3");
    assert_true(metric_info_in_set(metric_catalog_find(catalog, "retiring"), "topdown"));
}

static void a_bad_vendors_formula_costs_only_its_metric(void **state)
{
    (void)state;
    SCOPED(json_decref)
    json_t *entries = json_pack("[{s:s, s:s}, {s:s, s:s, s:s, s:s}]", "MetricName", "bad", "MetricExpr", "a == b",
                                "MetricName", "good", "MetricExpr", "a", "ScaleUnit", "1e2%", "MetricGroup", "X;Y");
    SCOPED(metric_catalog_free) MetricCatalog *catalog = metric_catalog_from_table(entries);
    assert_int_equal(catalog->symbols.items[0].kind, METRIC_SYMBOL_UNSUPPORTED);
    assert_formula(catalog, NULL, "good", "a");
    const MetricInfo *good = metric_catalog_find(catalog, "good");
    assert_true(good->scale == 100 && text_equal(good->unit, "%") && metric_info_in_set(good, "y"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cpus_find_their_family),
        cmocka_unit_test(arm_revisions_are_ordered),
        cmocka_unit_test(files_read_alike_however_they_were_saved),
        cmocka_unit_test(mistakes_are_named_with_their_line),
        cmocka_unit_test(the_users_then_the_most_particular_formula_holds),
        cmocka_unit_test(a_bad_vendors_formula_costs_only_its_metric),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

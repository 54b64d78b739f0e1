#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "lib/array.h"
#include "lib/budget.h"
#include "lib/cpuset.h"
#include "lib/duration.h"
#include "lib/map.h"
#include "lib/nearest.h"
#include "lib/number.h"
#include "lib/text.h"
#include "lib/thread.h"

static void durations_read_as_people_write_them(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        int64_t ns;
    } cases[] = {{"250ms", 250 * NS_PER_MS},    {"1.5s", 1500 * NS_PER_MS},       {"2h", 2 * NS_PER_HOUR},
                 {"1h30m", 90 * NS_PER_MINUTE}, {"14 d", 14 * NS_PER_DAY},        {"0.01s", 10 * NS_PER_MS},
                 {"5sec", 5 * NS_PER_S},        {"3 minutes", 3 * NS_PER_MINUTE}, {"2H", 2 * NS_PER_HOUR},
                 {"2w", 14 * NS_PER_DAY},       {"6mo", 180 * NS_PER_DAY},        {"1 Year 2 months", 425 * NS_PER_DAY},
                 {"1.5y", 13140 * NS_PER_HOUR}, {"6m", 6 * NS_PER_MINUTE}};
    for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
        int64_t ns = 0, again = 0;
        assert_int_equal(duration_parse(cases[i].text, &ns, NULL), 0);
        assert_int_equal(ns, cases[i].ns);
        assert_int_equal(duration_parse(duration_format(ns).text, &again, NULL), 0);
        assert_int_equal(again, ns);
    }
}

static void a_bad_duration_gets_its_cause_and_no_guess(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"1000", "needs a unit"},  {"1h30", "30 needs a unit"},       {"2q", "unit 'q'"},
        {"6M", "'6min' or '6mo'"}, {"2 fortnights", "d, w, mo or y"}, {"-1s", "250ms"},
        {"1,5s", "1.5s"},          {"99999999999d", "too long"},      {"", "250ms"}};
    for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
        Error error;
        int64_t ns;
        assert_int_equal(duration_parse(cases[i][0], &ns, &error), ERROR_USAGE);
        assert_non_null(strstr(error.message, cases[i][1]));
        assert_null(strstr(error.message, "did you mean"));
    }
}

static void sizes_have_units(void **state)
{
    (void)state;
    int64_t bytes = 0;
    assert_int_equal(size_parse("1.5 GiB", &bytes, NULL), 0);
    assert_int_equal(bytes, 3 << 29);
    assert_int_equal(size_parse("500mb", &bytes, NULL), 0);
    assert_int_equal(bytes, 500000000);
    assert_true(size_parse("500", &bytes, NULL) < 0);
    assert_int_equal(size_parse("2Gi", &bytes, NULL), 0);
    assert_int_equal(bytes, INT64_C(2) << 30);
    assert_int_equal(size_parse("3 gigabytes", &bytes, NULL), 0);
    assert_int_equal(bytes, 3000000000);
    Error error;
    assert_int_equal(size_parse("2PiB", &bytes, &error), ERROR_USAGE);
    assert_null(strstr(error.message, "did you mean"));
}

static void cpu_lists_round_trip(void **state)
{
    (void)state;
    CpuSet set;
    assert_int_equal(cpuset_parse("8, 0-3,63-65,4095", &set, NULL), 0);
    SCOPED(free) char *text = cpuset_format(&set);
    assert_string_equal(text, "0-3,8,63-65,4095");
    static const char *const bad[] = {"3-1", "4096", "-1", "1-", "a", "1-2-3"};
    for (size_t i = 0; i < sizeof(bad) / sizeof(bad[0]); i++)
        assert_int_equal(cpuset_parse(bad[i], &set, NULL), ERROR_USAGE);
}

static void text_is_made_safe(void **state)
{
    (void)state;
    SCOPED(free) char *valid = text_utf8("a\xff\xc0\x80 \xe6\x97\xa5\n\xe6\x97");
    assert_string_equal(valid, "a\\xff\\xc0\\x80 \xe6\x97\xa5\n\\xe6\\x97");
    SCOPED(free) char *printable = text_printable("\x1b[2J\xc2\x9b\xe6\x97\xa5");
    assert_string_equal(printable, "\\x1b[2J\\xc2\\x9b\xe6\x97\xa5");
}

static void the_nearest_choice_is_named(void **state)
{
    (void)state;
    static const char *const choices[] = {"cycles", "page-faults", "context-switches", NULL};
    Error error;
    assert_int_equal(nearest_choose("page-faults", choices, "event", &error), 1);
    assert_int_equal(nearest_choose("cylces", choices, "event", &error), ERROR_UNKNOWN_NAME);
    assert_string_equal(error.message, "unknown event 'cylces'; did you mean 'cycles'?");
    nearest_choose("context", choices, "event", &error);
    assert_non_null(strstr(error.message, "'context-switches'"));
}

static void only_a_near_choice_is_suggested(void **state)
{
    (void)state;
    static const struct {
        const char *typed, *choice;
        bool near;
    } cases[] = {
        {"--cgroup", "--json", false},
        {"process", "socket", false},
        {"CPUWAIT", "io.write", false},
        {"pprof", "csv", false},
        {"x", "y", false},
        {"--c", "--cgroup", false},
        {"web.service", "db.service", false},
        {"icp", "ipc", true},
        {"CPUWAIT", "cpu.wait", true},
        {"--cgorups", "--cgroup", true},
        {"faults", "page-faults", true},
        {"nginx", "nginx.service", true},
    };
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        Nearest nearest = {.typed = cases[i].typed};
        nearest_offer(&nearest, cases[i].choice);
        assert_string_equal(nearest.choice, cases[i].near ? cases[i].choice : "");
    }
}

static void other_choices_are_listed_as_far_as_they_fit(void **state)
{
    (void)state;
    Nearest nearest = {.typed = "zzz"};
    assert_string_equal(nearest_advice(&nearest).text, "");
    nearest_offer(&nearest, "cpus");
    nearest_offer(&nearest, "cpu");
    nearest_offer(&nearest, "cpus");
    assert_string_equal(nearest_advice(&nearest).text, "; choose from cpus, cpu");
    for (int i = 0; i < 1000; i++) {
        SCOPED(free) char *choice = xasprintf("n%d", i);
        nearest_offer(&nearest, choice);
    }
    Advice advice = nearest_advice(&nearest);
    assert_non_null(strstr(advice.text, "; the choices include cpus, cpu, n0, n1,"));
    assert_in_range(strlen(advice.text), 100, 160);
    nearest.lister = "pmuctl events";
    assert_string_equal(nearest_advice(&nearest).text, "; 'pmuctl events' lists the choices");
}

static void a_map_agrees_with_an_array(void **state)
{
    (void)state;
    enum {
        KEYS = 300
    };
    static char values[KEYS];
    void *expected[KEYS] = {0};
    SCOPED(map_done) Map map = {0};
    unsigned seed = 1;
    for (int step = 0; step < 100000; step++) {
        int key = rand_r(&seed) % KEYS;
        assert_ptr_equal(map_get(&map, key), expected[key]);
        if (rand_r(&seed) % 2)
            map_put(&map, key, expected[key] = &values[key]);
        else
            assert_ptr_equal(map_remove(&map, key), STEAL(expected[key]));
    }
}

#define MIB ((size_t)1 << 20)

static size_t charge_all_there_is(MemoryCharge *charge, Error *error)
{
    while (memory_charge_set(charge, charge->bytes + MIB, error) == 0)
        continue;
    return charge->bytes / MIB;
}

static void each_user_leaves_memory_for_the_next_and_for_root(void **state)
{
    (void)state;
    MemoryBudget *budget = memory_budget_new((MemoryLimits){.total_bytes = 80 * MIB, .root_bytes = 16 * MIB});
    MemoryAccount accounts[] = {{.budget = budget, .user = 1}, {.budget = budget, .user = 2}, {.budget = budget}};
    const size_t expected[] = {32, 16, 16 + 8};
    MemoryCharge charges[3];
    Error error;
    for (size_t i = 0; i < 3; i++) {
        charges[i] = (MemoryCharge){.account = &accounts[i]};
        assert_int_equal(charge_all_there_is(&charges[i], &error), expected[i]);
        assert_int_equal(error.code, ERROR_LIMIT);
        assert_non_null(strstr(error.message, i == 0 ? "ask for less" : "try again"));
    }
    assert_int_equal(memory_budget_used(budget), 72 * MIB);
    assert_int_equal(memory_charge_set(&charges[0], SIZE_MAX, &error), ERROR_LIMIT);
    assert_int_equal(memory_charge_set(&charges[0], 0, &error), 0);
    assert_int_equal(charge_all_there_is(&charges[1], &error), 28);
    for (size_t i = 0; i < 3; i++)
        memory_charge_done(&charges[i]);
    assert_int_equal(memory_budget_used(budget), 0);
    memory_budget_free(budget);
}

static void release_on_wait(void *charge, bool waiting)
{
    if (waiting)
        memory_charge_done(charge);
}

static void a_charge_goes_to_its_thread_and_waits_for_room(void **state)
{
    (void)state;
    MemoryCharge unpaid = {0};
    assert_int_equal(memory_charge_set(&unpaid, SIZE_MAX, NULL), 0);

    MemoryBudget *budget = memory_budget_new((MemoryLimits){.total_bytes = 8 * MIB, .timeout_ns = NS_PER_S});
    MemoryCharge held = {.account = &(MemoryAccount){.budget = budget}}, wanted = {0};
    assert_int_equal(memory_charge_set(&held, 4 * MIB, NULL), 0);
    MemoryAccount account = {.budget = budget, .never_waits = true, .on_wait = release_on_wait, .context = &held};
    memory_account_use(&account);
    assert_int_equal(memory_charge_set(&wanted, MIB, NULL), ERROR_LIMIT);
    account.never_waits = false;
    assert_int_equal(memory_charge_set(&wanted, MIB, NULL), 0);
    assert_int_equal(account.bytes, MIB);
    memory_charge_done(&wanted);
    memory_account_use(NULL);
    memory_budget_free(budget);
}

typedef struct {
    MemoryCharge charge;
    pthread_t thread;
} Rival;

static void *grow_or_give_up(void *charge)
{
    int r = memory_charge_set(charge, 4 * MIB, NULL);
    if (r < 0)
        memory_charge_done(charge);
    return NULL;
}

static void start_rival_on_wait(void *rival, bool waiting)
{
    if (waiting)
        assert_int_equal(thread_start(&((Rival *)rival)->thread, "rival", grow_or_give_up, &((Rival *)rival)->charge),
                         0);
}

/* The larger one begins to wait first, and so would be the first to time out. */
static void of_calls_that_wait_for_each_other_the_largest_succeeds(void **state)
{
    (void)state;
    MemoryBudget *budget = memory_budget_new((MemoryLimits){.total_bytes = 8 * MIB, .timeout_ns = NS_PER_S / 2});
    Rival rival = {.charge.account = &(MemoryAccount){.budget = budget}};
    MemoryCharge larger = {.account =
                               &(MemoryAccount){.budget = budget, .on_wait = start_rival_on_wait, .context = &rival}};
    assert_int_equal(memory_charge_set(&larger, 3 * MIB, NULL), 0);
    assert_int_equal(memory_charge_set(&rival.charge, MIB, NULL), 0);
    assert_int_equal(memory_charge_set(&larger, 4 * MIB, NULL), 0);
    pthread_join(rival.thread, NULL);
    assert_int_equal(rival.charge.bytes, 0);
    memory_charge_done(&larger);
    memory_budget_free(budget);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(durations_read_as_people_write_them),
        cmocka_unit_test(a_bad_duration_gets_its_cause_and_no_guess),
        cmocka_unit_test(sizes_have_units),
        cmocka_unit_test(cpu_lists_round_trip),
        cmocka_unit_test(text_is_made_safe),
        cmocka_unit_test(the_nearest_choice_is_named),
        cmocka_unit_test(only_a_near_choice_is_suggested),
        cmocka_unit_test(other_choices_are_listed_as_far_as_they_fit),
        cmocka_unit_test(a_map_agrees_with_an_array),
        cmocka_unit_test(each_user_leaves_memory_for_the_next_and_for_root),
        cmocka_unit_test(a_charge_goes_to_its_thread_and_waits_for_room),
        cmocka_unit_test(of_calls_that_wait_for_each_other_the_largest_succeeds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

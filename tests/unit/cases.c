/* Lets pytest list a cmocka program's cases and run each alone, which cmocka 1.1 has no option for.
 * Every unit test program is linked with this; see tests/local.mk. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <stdio.h>
#include <stdlib.h>

typeof(_cmocka_run_group_tests) __real__cmocka_run_group_tests, __wrap__cmocka_run_group_tests;

int __wrap__cmocka_run_group_tests(const char *group, const struct CMUnitTest *const tests, const size_t count,
                                   CMFixtureFunction setup, CMFixtureFunction teardown)
{
    if (getenv("PMUD_LIST_CASES")) {
        for (size_t i = 0; i < count; i++)
            printf("case: %s\n", tests[i].name);
        return 0;
    }
    const char *wanted = getenv("PMUD_CASE");
    if (wanted)
        cmocka_set_test_filter(wanted);
    return __real__cmocka_run_group_tests(group, tests, count, setup, teardown);
}

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "lib/clock.h"
#include "session/kill_quota.h"

typedef enum {
    SAME_CGROUP,
    NEW_CGROUPS,
    NEW_CGROUPS_AND_NAMES,
} LoopKind;

/* A kill each second for a day. Returns how many got entries. */
static int64_t loop_for_a_day(KillQuota *quota, LoopKind kind)
{
    int64_t entries = 0, accounted = 0;
    for (int second = 1; second <= 86400; second++) {
        char cgroup[32], command[32];
        snprintf(cgroup, sizeof(cgroup), "/loop-%d", kind == SAME_CGROUP ? 0 : second);
        snprintf(command, sizeof(command), "leak-%d", kind == NEW_CGROUPS_AND_NAMES ? second : 0);
        int64_t omitted = kill_quota_take(quota, cgroup, command, second * NS_PER_S);
        entries += omitted >= 0;
        accounted += omitted + 1;
    }
    assert_int_equal(accounted + quota->omitted, 86400);
    return entries;
}

static void a_crash_loop_is_bounded_and_hides_no_other_kill(void **state)
{
    (void)state;
    KillQuota service = {0}, containers = {0};
    assert_int_equal(loop_for_a_day(&service, SAME_CGROUP), 100 + 23);
    assert_true(kill_quota_take(&service, "/db", "postgres", NS_PER_DAY) > 0);
    assert_int_equal(loop_for_a_day(&containers, NEW_CGROUPS), 200 + 47);
    assert_true(kill_quota_take(&containers, "/db", "postgres", NS_PER_DAY) > 0);
}

static void so_is_one_that_changes_its_name(void **state)
{
    (void)state;
    KillQuota quota = {0};
    assert_int_equal(loop_for_a_day(&quota, NEW_CGROUPS_AND_NAMES), 1000 + 287);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_crash_loop_is_bounded_and_hides_no_other_kill),
        cmocka_unit_test(so_is_one_that_changes_its_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

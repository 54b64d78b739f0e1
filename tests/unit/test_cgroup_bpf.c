/* The BPF backend on the real kernel, at its limits. A process moves itself through cgroups that the test makes.
 *
 * A standing session's hook must stop reading slow counters beyond its budget, and those counts must be unknown. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "collect/cgroup/read_budget.h"
#include "host/cgroup.h"
#include "host/perf_calls.h"
#include "host/sysroot.h"
#include "lib/clock.h"
#include "lib/file.h"
#include "lib/text.h"
#include "tests/unit/cgroup_rig.h"
#include "watch/watcher.h"

#define TEST(name) static void name(void **state __attribute__((unused)))
#define EXIT_SKIPPED 77
#define CHILDREN (HOOK_MAX_SLOTS + 100)

static CgroupMount mount;
static char *home;   /* Where this process belongs. */
static char top[64]; /* Holds the children. */

static void join(const char *cgroup)
{
    SCOPED(free) char *path = xasprintf("%s%s/cgroup.procs", mount.point, cgroup);
    assert_int_equal(file_write(path, "0"), 0);
}

static const char *child(int number)
{
    static char path[96];
    snprintf(path, sizeof(path), "%s/%d", top, number);
    return path;
}

static int make_cgroups(void **state __attribute__((unused)))
{
    snprintf(top, sizeof(top), "/pmud-bpf-test-%d", getpid());
    int r = mkdirat(mount.root, top + 1, 0755);
    for (int i = 0; r == 0 && i < CHILDREN; i++)
        r = mkdirat(mount.root, child(i) + 1, 0755);
    return r;
}

static int remove_cgroups(void **state __attribute__((unused)))
{
    join(home);
    for (int i = 0; i < CHILDREN; i++)
        unlinkat(mount.root, child(i) + 1, AT_REMOVEDIR);
    return unlinkat(mount.root, top + 1, AT_REMOVEDIR);
}

static Rig *watch_children(void)
{
    Rig *rig = rig_new(NS_PER_S, true);
    rig->spec.backend = BACKEND_BPF;
    strings_add_unique(&rig->spec.cgroups, "%s/*", top);
    assert_int_equal(rig_start(rig), 0);
    return rig;
}

static void visit_every_child(void)
{
    for (int i = 0; i < CHILDREN; i++)
        join(child(i));
    join(home);
}

static bool is_stopped(pid_t pid, const char *thread)
{
    SCOPED(free) char *stat = sysroot_read("/proc/%d/task/%s/stat", pid, thread);
    return !stat || strstr(stat, ") T ");
}

/* Has another process do the work while this one, and so the watcher's thread, is stopped. */
static void while_stopped(void (*work)(void))
{
    pid_t self = getpid(), worker = fork();
    if (worker == 0) {
        SCOPED(strings_done) Strings threads = {0};
        sysroot_list(&threads, "/proc/%d/task", self);
        kill(self, SIGSTOP);
        ARRAY_FOREACH (thread, threads)
            while (!is_stopped(self, *thread))
                sched_yield();
        work();
        kill(self, SIGCONT);
        _exit(0);
    }
    int status;
    assert_int_equal(waitpid(worker, &status, 0), worker);
    assert_int_equal(status, 0);
}

TEST(a_table_that_fills_is_emptied_early)
{
    SCOPED(rig_free) Rig *rig = watch_children();
    visit_every_child();
    rig_read(rig);
    int counted = 0;
    ARRAY_FOREACH (sample, rig->frame->samples)
        counted += sample->column == 0 && sample->quality == QUALITY_EXACT && sample->value > 0;
    assert_int_equal(counted, CHILDREN);
    assert_false(rig_has_note(rig, "full"));
}

TEST(a_full_map_is_reported_for_that_interval)
{
    SCOPED(rig_free) Rig *rig = watch_children();
    while_stopped(visit_every_child);
    rig_read(rig);
    assert_true(rig_has_note(rig, "the BPF map was full"));
    assert_int_equal(rig_sample(rig, child(0), "cpu-clock")->quality, QUALITY_PARTIAL);
    assert_int_equal(rig_sample(rig, child(CHILDREN - 1), "cpu-clock")->quality, QUALITY_UNKNOWN);

    rig_maintain(rig);
    rig_read(rig);
    assert_null(rig_sample(rig, child(CHILDREN - 1), "cpu-clock"));
}

static void make_and_remove_many(void)
{
    SCOPED(free) char *passing = xasprintf("%s/%0250d", top, 0);
    for (int i = 0; i < 1000; i++) {
        mkdirat(mount.root, passing + 1, 0755);
        unlinkat(mount.root, passing + 1, AT_REMOVEDIR);
    }
    unlinkat(mount.root, child(0) + 1, AT_REMOVEDIR);
}

TEST(lost_notices_are_reported_and_made_up_for)
{
    SCOPED(rig_free) Rig *rig = watch_children();
    while_stopped(make_and_remove_many);
    for (int i = 0; i < 3; i++) {
        rig_read(rig);
        rig_maintain(rig);
    }
    assert_true(rig_has_note(rig, "faster than pmud could follow"));
    assert_int_equal(rig->frame->roster->count, CHILDREN - 1);
    assert_int_equal(mkdirat(mount.root, child(0) + 1, 0755), 0);
}

static void touch_pages(const char *cgroup, size_t pages)
{
    size_t size = pages * getpagesize();
    char *memory = mmap(NULL, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(memory, MAP_FAILED);
    madvise(memory, size, MADV_NOHUGEPAGE);
    join(cgroup);
    memset(memory, 1, size);
    join(home);
    munmap(memory, size);
}

TEST(sessions_share_the_hook_and_each_gets_all_its_counts)
{
    SCOPED(rig_free) Rig *slow = watch_children();
    touch_pages(child(1), 1000);
    Rig *fast = watch_children();
    for (int round = 0; round < 3; round++) {
        touch_pages(child(1), 1000);
        rig_read(fast);
        assert_in_range(rig_value(fast, child(1), "page-faults"), 1000, 1300);
    }
    rig_free(fast);
    touch_pages(child(1), 1000);
    rig_read(slow);
    assert_in_range(rig_value(slow, child(1), "page-faults"), 5000, 5900);
    assert_int_equal(rig_sample(slow, child(1), "page-faults")->quality, QUALITY_EXACT);
}

/* Page faults stand in for a hardware counter that takes this long to read. */
static Rig *watch_on_a_budget(int64_t interval_ns, int64_t read_ns)
{
    Rig *rig = rig_new(interval_ns, true);
    rig->spec.backend = BACKEND_BPF;
    rig->spec.budgeted = true;
    rig->plan.events.items[1].slow_read_ns = read_ns;
    strings_add_unique(&rig->spec.cgroups, "%s/*", top);
    assert_int_equal(rig_start(rig), 0);
    return rig;
}

/* Returns whether the interval's faults were counted. If so, they are exactly its own. */
static bool pass_interval(Rig *rig)
{
    touch_pages(child(1), 1000);
    usleep(rig->layout->interval_ns / NS_PER_US);
    rig_read(rig);
    assert_int_equal(rig_sample(rig, child(1), "cpu-clock")->quality, QUALITY_EXACT);
    const Sample *faults = rig_sample(rig, child(1), "page-faults");
    if (faults->quality == QUALITY_UNKNOWN)
        return false;
    assert_int_equal(faults->quality, QUALITY_EXACT);
    assert_in_range(faults->value, 1000, 1300);
    return true;
}

TEST(reads_that_the_budget_pays_for_go_on)
{
    SCOPED(rig_free) Rig *rig = watch_on_a_budget(20 * NS_PER_MS, 1);
    pass_interval(rig);
    for (int i = 0; i < 5; i++)
        assert_true(pass_interval(rig));
}

TEST(slow_reads_stop_for_a_standing_session_and_no_other)
{
    SCOPED(rig_free) Rig *standing = watch_on_a_budget(20 * NS_PER_MS, NS_PER_S);
    pass_interval(standing);
    assert_false(pass_interval(standing));
    assert_true(rig_has_note(standing, "cgroups and processes have page-faults only in the intervals"));

    SCOPED(rig_free) Rig *asked_for = watch_children();
    assert_false(pass_interval(standing));
    rig_read(asked_for);
    assert_in_range(rig_value(asked_for, child(1), "page-faults"), 1000, 1300);
}

static uint64_t count_switches(void)
{
    SCOPED(free) char *stat = sysroot_read("/proc/stat");
    return strtoull(strstr(stat, "\nctxt ") + strlen("\nctxt "), NULL, 10);
}

TEST(slow_reads_resume_within_the_budget)
{
    uint64_t switches = count_switches();
    int64_t start_ns = clock_ns(CLOCK_MONOTONIC);
    for (int i = 0; i < 200; i++)
        usleep(1000);
    int64_t switch_gap_ns = (clock_ns(CLOCK_MONOTONIC) - start_ns) / (int64_t)(count_switches() - switches);

    /* Reading throughout would take about 3% of a CPU. */
    SCOPED(rig_free) Rig *rig = watch_on_a_budget(20 * NS_PER_MS, switch_gap_ns * 3 / 100 + 1);
    int resumptions = 0;
    bool counted = true;
    for (int i = 0; i < 2000 && resumptions < 2; i++) {
        for (int nap = 0; nap < 20; nap++)
            usleep(1000);
        bool was_counted = EXCHANGE(counted, pass_interval(rig));
        resumptions += counted && !was_counted;
    }
    assert_int_equal(resumptions, 2);
}

/* How many of 10,000 intervals are counted, where a switch costs 5 us. */
static int count_affordable(int64_t interval_s, uint64_t switches_per_s)
{
    Layout layout = {.interval_ns = interval_s * NS_PER_S};
    SourceContext context = {.layout = &layout};
    ReadBudget budget = {.context = &context, .switch_ns = 5 * NS_PER_US};
    int counted = 0;
    for (int i = 1; i <= 10000; i++) {
        read_budget_settle(&budget, switches_per_s * interval_s, i * layout.interval_ns);
        counted += !budget.skipped;
        budget.skipped = !read_budget_affords_an_interval(&budget);
    }
    return counted;
}

TEST(an_interval_is_saved_up_for_whatever_it_costs)
{
    /* Reading throughout would take 5% or 50% of a CPU, and 0.5% is allowed. */
    assert_in_range(count_affordable(1, 10000), 999, 1001);
    assert_in_range(count_affordable(1, 100000), 99, 101);
    assert_in_range(count_affordable(60, 10000), 999, 1001);
}

static Subscription *subscribe(size_t counter_words)
{
    SCOPED(cgroup_list_done) CgroupList existing = {0};
    WatchRequest request = {
        .level = WATCH_COUNTS, .cpus = sysconf(_SC_NPROCESSORS_CONF), .row_words = ROW_COUNTERS + counter_words};
    Subscription *subscription = NULL;
    Error error;
    if (watcher_subscribe(&request, &existing, &subscription, &error) < 0)
        fail_msg("%s", error.message);
    return subscription;
}

static const uint64_t *find_row(const CpuRows *rows, const char *path)
{
    for (size_t i = 0; i < rows->cgroups.count; i++)
        if (text_equal(rows->cgroups.items[i]->path, path))
            return rows->words.items + i * (rows->words.count / rows->cgroups.count);
    fail_msg("%s has no row", path);
    abort();
}

TEST(counters_past_the_hooks_limit_are_refused)
{
    int cpu = sched_getcpu();
    HookCounter counters[HOOK_MAX_COUNTER_WORDS + 1];
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE, .size = sizeof(attr), .config = PERF_COUNT_SW_PAGE_FAULTS};
    for (size_t i = 0; i < LENGTH_OF(counters); i++)
        counters[i] = (HookCounter){.fd = perf_call_open(&attr, -1, cpu, -1, 0), .row_word = ROW_COUNTERS + i};
    SCOPED(subscription_free) Subscription *subscription = subscribe(LENGTH_OF(counters));
    Error error;
    assert_int_equal(subscription_start_cpu(subscription, cpu, counters, LENGTH_OF(counters), &error), ERROR_LIMIT);
    assert_int_equal(subscription_start_cpu(subscription, cpu, counters, HOOK_MAX_COUNTER_WORDS, &error), 0);
    touch_pages(child(1), 1000);

    SCOPED(hook_counts_done) HookCounts counts = subscription_take_counts(subscription);
    subscription_stop_cpu(subscription, cpu);
    assert_in_range(find_row(&counts.cpus.items[cpu], child(1))[ROW_COUNTERS + HOOK_MAX_COUNTER_WORDS - 1], 1000, 1300);
    for (size_t i = 0; i < LENGTH_OF(counters); i++)
        close(counters[i].fd);
}

static uint64_t count_faults(Subscription *subscription, int cpu)
{
    touch_pages(child(1), 1000);
    SCOPED(hook_counts_done) HookCounts counts = subscription_take_counts(subscription);
    return find_row(&counts.cpus.items[cpu], child(1))[ROW_COUNTERS];
}

TEST(a_muted_counter_is_not_read)
{
    int cpu = sched_getcpu();
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE, .size = sizeof(attr), .config = PERF_COUNT_SW_PAGE_FAULTS};
    HookCounter counter = {.fd = perf_call_open(&attr, -1, cpu, -1, 0), .slow = true, .row_word = ROW_COUNTERS};
    SCOPED(subscription_free) Subscription *subscription = subscribe(1);
    assert_int_equal(subscription_start_cpu(subscription, cpu, &counter, 1, NULL), 0);
    assert_true(subscription_mute_slow_reads(subscription, true));
    assert_int_equal(count_faults(subscription, cpu), 0);
    assert_true(subscription_mute_slow_reads(subscription, false));
    assert_in_range(count_faults(subscription, cpu), 1000, 1300);
    subscription_stop_cpu(subscription, cpu);
    close(counter.fd);
}

TEST(a_task_that_wakes_without_running_is_seen)
{
    int cpu = sched_getcpu();
    pid_t sleeper = fork();
    if (sleeper == 0) {
        join(child(2));
        raise(SIGSTOP);
        _exit(0);
    }
    assert_int_equal(waitpid(sleeper, NULL, WUNTRACED), sleeper);
    SCOPED(subscription_free) Subscription *subscription = subscribe(0);

    /* The two share a CPU, which a real-time task keeps until it sleeps. */
    bool real_time = sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1}) == 0;
    assert_int_equal(subscription_start_cpu(subscription, cpu, NULL, 0, NULL), 0);
    kill(sleeper, SIGCONT);
    SCOPED(hook_counts_done) HookCounts counts = subscription_take_counts(subscription);
    sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0});
    subscription_stop_cpu(subscription, cpu);
    waitpid(sleeper, NULL, 0);
    if (!real_time) {
        print_message("skipped: this process may not become a real-time task\n");
        skip();
    }
    assert_int_equal(find_row(&counts.cpus.items[cpu], child(2))[ROW_RUN_NS], 0);
}

int main(void)
{
    Error error = {.message = "the perf_event controller is on cgroup v1"};
    if (hook_probe(&error) < 0 || cgroup_mount_open(&mount, &error) < 0 || !mount.unified) {
        printf("skipped: %s\n", error.message);
        return EXIT_SKIPPED;
    }
    SCOPED(free) char *memberships = sysroot_read("/proc/self/cgroup");
    home = strstr(memberships, "0::") + strlen("0::");
    *strchrnul(home, '\n') = '\0';

    /* Each CPU has its own table. */
    cpu_set_t one_cpu = {0};
    CPU_SET(sched_getcpu(), &one_cpu);
    sched_setaffinity(0, sizeof(one_cpu), &one_cpu);

    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_table_that_fills_is_emptied_early),
        cmocka_unit_test(a_full_map_is_reported_for_that_interval),
        cmocka_unit_test(lost_notices_are_reported_and_made_up_for),
        cmocka_unit_test(sessions_share_the_hook_and_each_gets_all_its_counts),
        cmocka_unit_test(reads_that_the_budget_pays_for_go_on),
        cmocka_unit_test(slow_reads_stop_for_a_standing_session_and_no_other),
        cmocka_unit_test(slow_reads_resume_within_the_budget),
        cmocka_unit_test(an_interval_is_saved_up_for_whatever_it_costs),
        cmocka_unit_test(a_muted_counter_is_not_read),
        cmocka_unit_test(counters_past_the_hooks_limit_are_refused),
        cmocka_unit_test(a_task_that_wakes_without_running_is_seen),
    };
    return cmocka_run_group_tests(tests, make_cgroups, remove_cgroups);
}

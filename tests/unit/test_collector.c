/* Measured commands and suspended counters, on the real kernel. A software event stands in for a hardware one. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "collect/collector.h"
#include "lib/clock.h"
#include "lib/text.h"

#define PAGES 5000
#define SERIES 4242

enum {
    HARDWARE,
    FAULTS,
    UNGROUPED,
    EVENT_COUNT
};

typedef struct {
    Host *host;
    CollectSpec spec;
    Choice choice;
    Strings notes;
    Collector *collector;
} Fixture;

/* A sanitizer would fault its own pages in too. */
__attribute__((no_sanitize("thread"))) static void touch_pages(void)
{
    size_t size = PAGES * sysconf(_SC_PAGESIZE);
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, size, MADV_NOHUGEPAGE);
    for (size_t at = 0; at < size; at += size / PAGES)
        ((volatile char *)memory)[at] = 1;
    munmap(memory, size);
}

static int set_up(void **state)
{
    Fixture *fixture = *state = xcalloc(1, sizeof(*fixture));
    if (host_read(NULL, &fixture->host, NULL) < 0)
        return -1;
    Plan *plan = fixture->choice.plan = xcalloc(1, sizeof(*plan));
    EventGroup *group = ARRAY_PUSH(
        plan->groups, (EventGroup){.pmu = xstrdup("cpu"), .kind = PMU_CORE, .cpus = fixture->host->topology.possible});
    for (size_t event = 0; event < EVENT_COUNT; event++) {
        ARRAY_PUSH(plan->events, (Event){.name = xasprintf("event-%zu", event),
                                         .unit = xstrdup(""),
                                         .scale = 1,
                                         .kind = event == FAULTS ? PMU_SOFTWARE : PMU_CORE,
                                         .scope = SCOPE_CPU});
        struct perf_event_attr faults = {.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_PAGE_FAULTS};
        if (event != UNGROUPED)
            ARRAY_PUSH(group->members, (GroupMember){event, faults});
    }
    return 0;
}

static int tear_down(void **state)
{
    Fixture *fixture = *state;
    collector_free(fixture->collector);
    choice_done(&fixture->choice);
    strings_done(&fixture->notes);
    host_free(fixture->host);
    free(fixture->spec.pids.items);
    free(fixture);
    return 0;
}

static Collector *start(Fixture *fixture)
{
    if (geteuid() != 0) {
        print_message("counting the kernel's work needs root\n");
        skip();
    }
    Error error;
    if (collector_new(&fixture->spec, fixture->host, &fixture->choice, NS_PER_S, &fixture->notes, &fixture->collector,
                      &error) < 0)
        fail_msg("%s", error.message);
    return fixture->collector;
}

/* The first of that column, or an exact 0. */
static Sample sample_of(const Frame *frame, int column)
{
    ARRAY_FOREACH (sample, frame->samples)
        if (sample->column == column)
            return *sample;
    return (Sample){0};
}

static uint64_t value_of(const Frame *frame, const char *name)
{
    return sample_of(frame, layout_find_column(frame->layout, name)).value;
}

/* Runs a child that touches pages while it is held, and then executes a program that touches few. */
static void run_command(Collector *collector)
{
    int hold[2];
    assert_int_equal(pipe(hold), 0);
    pid_t child = fork();
    if (child == 0) {
        close(hold[1]);
        char byte;
        if (read(hold[0], &byte, 1) == 0)
            touch_pages();
        execlp("true", "true", NULL);
        _exit(1);
    }
    close(hold[0]);
    int r = collector_begin_command(collector, child, SERIES, NULL);
    close(hold[1]);
    assert_int_equal(waitpid(child, NULL, 0), child);
    assert_int_equal(r, 0);
}

static void a_command_is_counted_from_its_exec_at_each_run(void **state)
{
    Fixture *fixture = *state;
    fixture->spec.command = true;
    Collector *collector = start(fixture);
    assert_null(collector_layout(collector)->columns.items[UNGROUPED].unsupported);
    for (int run = 0; run < 2; run++) {
        run_command(collector);
        SCOPED(frame_unref) Frame *tick = collector_read(collector);
        assert_false(collector_finished(collector));
        assert_in_range(sample_of(tick, FAULTS).value, 1, PAGES / 2);
        assert_int_equal(value_of(tick, "wall-clock"), tick->length_ns);

        CommandUsage usage = {.wall_ns = NS_PER_HOUR, .user_ns = 7, .maxrss_bytes = 4096, .label = "true"};
        SCOPED(frame_unref) Frame *last = collector_end_command(collector, &usage);
        assert_int_equal(value_of(tick, "wall-clock") + value_of(last, "wall-clock"), NS_PER_HOUR);
        assert_int_equal(value_of(last, "user-time"), 7);
        assert_int_equal(value_of(last, "maxrss"), 4096);
        assert_int_equal(sample_of(last, FAULTS).quality, QUALITY_EXACT);

        const Target *target = last->roster->targets[0];
        assert_true(last->roster->count == 1 && text_equal(target->name, "4242") && text_equal(target->label, "true"));
        assert_false(columns_have(&target->columns, UNGROUPED));
    }
}

static void a_command_that_lost_its_counters_is_partial(void **state)
{
    Fixture *fixture = *state;
    fixture->spec.command = true;
    Collector *collector = start(fixture);
    const CommandUsage usages[] = {{.setuid = true}, {.user_ns = NS_PER_MINUTE}};
    for (size_t i = 0; i < LENGTH_OF(usages); i++) {
        run_command(collector);
        SCOPED(frame_unref) Frame *last = collector_end_command(collector, &usages[i]);
        assert_int_equal(sample_of(last, FAULTS).quality, QUALITY_PARTIAL);
        assert_int_equal(fixture->notes.count, 1);
    }
}

static void with_the_machine_a_command_has_only_its_usage(void **state)
{
    Fixture *fixture = *state;
    fixture->spec.command = fixture->spec.system = true;
    Collector *collector = start(fixture);
    run_command(collector);
    SCOPED(frame_unref) Frame *last = collector_end_command(collector, &(CommandUsage){.wall_ns = 5});
    const Target *command = last->roster->targets[last->roster->count - 1];
    assert_true(command->kind == TARGET_MACHINE && !columns_have(&command->columns, FAULTS));
    assert_true(last->roster->targets[0]->kind == TARGET_CPU);
    assert_int_equal(value_of(last, "wall-clock"), 5);
}

static void expect_hardware(Collector *collector, Quality quality)
{
    touch_pages();
    SCOPED(frame_unref) Frame *frame = collector_read(collector);
    assert_true(columns_have(&frame->roster->targets[0]->columns, HARDWARE));
    assert_int_equal(frame->samples.items[0].column, HARDWARE);
    assert_int_equal(sample_of(frame, HARDWARE).quality, quality);
    assert_int_equal(sample_of(frame, HARDWARE).value >= PAGES, quality == QUALITY_EXACT);
    assert_in_range(sample_of(frame, FAULTS).value, PAGES, 3 * PAGES / 2);
}

static void suspended_counters_are_unknown_until_they_come_back(void **state)
{
    Fixture *fixture = *state;
    ARRAY_PUSH(fixture->spec.pids, getpid());
    Collector *collector = start(fixture);
    assert_true(collector_uses_hardware(collector));
    expect_hardware(collector, QUALITY_EXACT);

    assert_int_equal(collector_suspend_hardware(collector, true, NULL), 0);
    expect_hardware(collector, QUALITY_UNKNOWN);
    expect_hardware(collector, QUALITY_UNKNOWN);
    collector_pause(collector);
    assert_int_equal(collector_resume(collector, NULL), 0);
    expect_hardware(collector, QUALITY_UNKNOWN);

    assert_int_equal(collector_suspend_hardware(collector, false, NULL), 0);
    expect_hardware(collector, QUALITY_EXACT);
}

#define WITH_FIXTURE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_FIXTURE(a_command_is_counted_from_its_exec_at_each_run),
        WITH_FIXTURE(a_command_that_lost_its_counters_is_partial),
        WITH_FIXTURE(with_the_machine_a_command_has_only_its_usage),
        WITH_FIXTURE(suspended_counters_are_unknown_until_they_come_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

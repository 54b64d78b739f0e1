#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>

#include "api/prometheus/totals.h"

#define PAGE_BYTES (1 << 20)
#define DEADLOCK_S 60

/* A scrape that writes to memory without permission, and so stands still in the signal handler until it is let go. */
static struct {
    Totals *totals;
    Buffer page;
    sem_t stalled, may_go_on;
} scrape;

static void stall(int signal)
{
    (void)signal;
    sem_post(&scrape.stalled);
    sem_wait(&scrape.may_go_on); /* NOLINT(bugprone-signal-handler): the fault comes from a plain store. */
}

static void *run_scrape(void *unused)
{
    totals_write(scrape.totals, (PageReader){0}, &scrape.page);
    return unused;
}

static Frame *frame_with_count(uint64_t count)
{
    SCOPED(layout_unref) Layout *layout = layout_new();
    ARRAY_PUSH(layout->columns, (Column){.name = xstrdup("cs"), .unit = xstrdup(""), .scale = 1});
    SCOPED(target_unref) Target *target = target_new(TARGET_CGROUP, "/a");
    columns_add(&target->columns, 0);
    SCOPED(roster_unref) Roster *roster = roster_new(&target, 1);
    Frame *frame = frame_new(layout, roster);
    ARRAY_PUSH(frame->samples, (Sample){.target = target->id, .coverage = COVERAGE_FULL, .value = count});
    return frame;
}

static bool has(const Buffer *page, const char *text)
{
    return memmem(page->items, page->count, text, strlen(text));
}

static void sessions_tick_start_and_end_while_a_scrape_stands_still(void **state)
{
    (void)state;
    alarm(DEADLOCK_S);
    scrape.totals = totals_new(100, /* with_commands */ false);
    FrameObserver observer = totals_observer(scrape.totals);
    SessionRecord steady = {.name = "steady"}, ending = {.name = "ending"}, starting = {.name = "starting"};
    SCOPED(frame_unref) Frame *frame = frame_with_count(7);
    observer.on_frame(observer.context, &steady, frame, 0);
    observer.on_frame(observer.context, &ending, frame, 0);

    scrape.page.items = mmap(NULL, PAGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    scrape.page.capacity = PAGE_BYTES;
    sem_init(&scrape.stalled, 0, 0);
    sem_init(&scrape.may_go_on, 0, 0);
    signal(SIGSEGV, stall);
    pthread_t scraper;
    assert_int_equal(pthread_create(&scraper, NULL, run_scrape, NULL), 0);
    sem_wait(&scrape.stalled);

    for (int i = 0; i < 3; i++)
        observer.on_frame(observer.context, &steady, frame, 0);
    observer.on_frame(observer.context, &starting, frame, 0);
    observer.on_halt(observer.context, &ending);

    assert_int_equal(mprotect(scrape.page.items, PAGE_BYTES, PROT_READ | PROT_WRITE), 0);
    sem_post(&scrape.may_go_on);
    pthread_join(scraper, NULL);
    assert_true(has(&scrape.page, "{session=\"steady\",cgroup=\"/a\",workload=\"/a\",event=\"cs\"} 7\n"));
    assert_true(has(&scrape.page, "{session=\"ending\",cgroup=\"/a\",workload=\"/a\",event=\"cs\"} 7\n"));

    SCOPED(buffer_done) Buffer next = {0};
    totals_write(scrape.totals, (PageReader){0}, &next);
    assert_true(has(&next, "{session=\"steady\",cgroup=\"/a\",workload=\"/a\",event=\"cs\"} 28\n"));
    assert_true(has(&next, "{session=\"starting\",cgroup=\"/a\",workload=\"/a\",event=\"cs\"} 7\n"));
    assert_false(has(&next, "ending"));

    observer.on_halt(observer.context, &steady);
    observer.on_halt(observer.context, &starting);
    totals_free(scrape.totals);
    munmap(scrape.page.items, PAGE_BYTES);
}

static void a_count_of_only_some_intervals_stays_and_has_its_own_family(void **state)
{
    (void)state;
    Totals *totals = totals_new(100, /* with_commands */ false);
    FrameObserver observer = totals_observer(totals);
    SessionRecord record = {.name = "s"};
    SCOPED(frame_unref) Frame *counted = frame_with_count(7);
    counted->layout->columns.items[0].budgeted = true;
    SCOPED(frame_unref) Frame *muted = frame_new(counted->layout, counted->roster);
    ARRAY_PUSH(muted->samples, (Sample){.target = counted->samples.items[0].target, .quality = QUALITY_UNKNOWN});

    SCOPED(buffer_done) Buffer before = {0};
    observer.on_frame(observer.context, &record, muted, 0);
    totals_write(totals, (PageReader){0}, &before);
    assert_false(has(&before, "pmud_cgroup_"));

    SCOPED(buffer_done) Buffer after = {0};
    for (int i = 0; i < 4; i++)
        observer.on_frame(observer.context, &record, i % 2 ? muted : counted, 0);
    totals_write(totals, (PageReader){0}, &after);
    assert_true(
        has(&after, "pmud_cgroup_partial_events_total{session=\"s\",cgroup=\"/a\",workload=\"/a\",event=\"cs\"} 14\n"));
    assert_false(has(&after, "pmud_cgroup_events_total"));

    observer.on_halt(observer.context, &record);
    totals_free(totals);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sessions_tick_start_and_end_while_a_scrape_stands_still),
        cmocka_unit_test(a_count_of_only_some_intervals_stays_and_has_its_own_family),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

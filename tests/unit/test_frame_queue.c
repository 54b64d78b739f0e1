/* A live reader's backlog, which must stay within the memory budget when the reader stalls. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "session/frame_queue.h"

#define MIB ((size_t)1 << 20)
#define READER 1000

/* A user who is alone may hold 4 MiB of it. */
static MemoryBudget *small_budget(void)
{
    return memory_budget_new((MemoryLimits){.total_bytes = 8 * MIB});
}

static Frame *frame_of_size(size_t bytes)
{
    SCOPED(layout_unref) Layout *layout = layout_new();
    SCOPED(target_unref) Target *target = target_new(TARGET_CGROUP, "/a");
    SCOPED(roster_unref) Roster *roster = roster_new(&target, 1);
    Frame *frame = frame_new(layout, roster);
    ARRAY_RESERVE(frame->samples, bytes / sizeof(Sample));
    return frame;
}

static int take(FrameQueue *queue)
{
    SCOPED(frame_unref) Frame *frame = NULL;
    return frame_queue_next(queue, /* socket */ -1, &frame, NULL);
}

static void a_backlog_is_charged_until_it_is_read_or_its_reader_leaves(void **state)
{
    (void)state;
    MemoryBudget *budget = small_budget();
    SCOPED(frame_unref) Frame *frame = frame_of_size(MIB);
    FrameQueue *queue = frame_queue_new(frame->layout, budget, READER), *of_session = frame_queue_ref(queue);
    for (int i = 0; i < 3; i++)
        assert_true(frame_queue_push(of_session, frame));
    assert_int_equal(memory_budget_used(budget) / MIB, 3);
    assert_int_equal(take(queue), 1);
    assert_int_equal(memory_budget_used(budget) / MIB, 2);

    frame_queue_close(queue);
    frame_queue_unref(queue);
    assert_int_equal(memory_budget_used(budget), 0);
    frame_queue_unref(of_session);
    memory_budget_free(budget);
}

static void only_a_reader_that_falls_behind_is_cut_off_by_the_budget(void **state)
{
    (void)state;
    MemoryBudget *budget = small_budget();
    SCOPED(frame_unref) Frame *frame = frame_of_size(5 * MIB);
    FrameQueue *queue = frame_queue_new(frame->layout, budget, READER), *of_session = frame_queue_ref(queue);
    assert_true(frame_queue_push(of_session, frame));
    assert_int_equal(take(queue), 1);

    assert_true(frame_queue_push(of_session, frame));
    assert_false(frame_queue_push(of_session, frame));
    assert_int_equal(memory_budget_used(budget), 0);
    assert_int_equal(take(queue), ERROR_LIMIT);
    frame_queue_unref(queue);
    frame_queue_unref(of_session);
    memory_budget_free(budget);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_backlog_is_charged_until_it_is_read_or_its_reader_leaves),
        cmocka_unit_test(only_a_reader_that_falls_behind_is_cut_off_by_the_budget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Nothing that a caller adds, or fails to read, takes the store past its cap. */
#include "store/file_lock.h"
#include "store/profiles.h"
#include "store/queue.h"
#include "tests/unit/recording.h"

#define CAP RETENTION_MIN_BYTES

static const Retention capped = {400 * NS_PER_DAY, 400 * NS_PER_DAY, CAP};

static char *text_of(size_t length)
{
    return memset(xcalloc(length + 1, 1), 'x', length);
}

/* Only commits are awaited, so maintenance must come by itself. */
static void assert_within_cap(Store *store, const char *path)
{
    assert_ok(store_sync(store, &error));
    assert_in_range(file_bytes(path), 1, CAP);
}

/* Just over 480 bytes, a row takes a page of its own. */
static void marks_of_any_length_fill_the_users_half(void **state)
{
    SCOPED(store_close) Store *store = open_store(*state, STORE_SERVICE, capped);
    for (const size_t *length = (const size_t[]){1, 300, 500, 2600, 0}; *length; length++) {
        SCOPED(free) char *text = text_of(*length);
        int64_t session = start_session(store, "mine", false);
        while (!store_users_full(store)) {
            for (size_t bytes = 0; bytes < 2000; bytes += 30 + *length)
                store_add_mark(store, session, START_NS, START_NS, text);
            assert_within_cap(store, *state);
        }
        assert_ok(store_delete_session(store, session, &error));
    }
}

static void sessions_with_no_intervals_fill_the_users_half(void **state)
{
    SCOPED(store_close) Store *store = open_store(*state, STORE_SERVICE, capped);
    SCOPED(free) char *command = text_of(1100);
    SCOPED(json_decref) json_t *details = json_pack("{ss}", "command", command);
    for (int number = 0; !store_users_full(store); number++) {
        SCOPED(free) char *name = xasprintf("session-%d", number);
        store_save_session(store, &(SessionRecord){.name = name, .state = SESSION_STOPPED, .details = details});
        assert_within_cap(store, *state);
    }
}

static void phases_fill_the_users_half(void **state)
{
    SCOPED(store_close) Store *store = open_store(*state, STORE_SERVICE, capped);
    SCOPED(recording_done) Recording recording = recording_new(1, NS_PER_MS);
    int64_t session = start_session(store, "mine", false);
    for (int number = 1; !store_users_full(store); number++) {
        char label[201] = {0};
        for (size_t i = 0; i + 1 < sizeof(label); i++)
            label[i] = '!' + random_below(&recording.random, 90);
        SCOPED(frame_unref) Frame *frame = recording_next(&recording);
        free(EXCHANGE(frame->phase, xstrdup(label)));
        store_add_frame(store, session, frame);
        if (number % 5 == 0)
            assert_within_cap(store, *state);
    }
}

static void the_marks_of_a_standing_session_that_records_nothing_expire(void **state)
{
    SCOPED(store_close) Store *store = open_store(*state, STORE_SERVICE, capped);
    SCOPED(free) char *text = text_of(1000);
    int64_t session = start_session(store, "system", true);
    for (int number = 1; number <= 1500; number++) {
        store_add_mark(store, session, number, 0, text);
        if (number % 4 == 0)
            assert_within_cap(store, *state);
    }
    assert_int_equal(ask(*state, "SELECT max(wall_ns) FROM marks"), 1500);
    assert_int_equal(ask(*state, "SELECT max(wall_ns) - min(wall_ns) + 1 - count(*) FROM marks"), 0);
    assert_true(ask(*state, "SELECT count(*) FROM marks") > 200);
}

typedef struct {
    Store *store;
    const char *path;
    int visits;
} Stall;

/* A checkpoint can cut the WAL only if no reader is in a transaction. */
static int stall(Stall *reader)
{
    if (reader->visits++ % 100 == 0) {
        store_add_mark(reader->store, 1, 0, 0, "meanwhile");
        assert_ok(store_settle(reader->store, &error));
        assert_int_equal(ask(reader->path, "PRAGMA wal_checkpoint(TRUNCATE)"), 0);
    }
    return 0;
}

static int stall_at_frame(void *reader, const Frame *frame)
{
    (void)frame;
    return stall(reader);
}

static int stall_at_target(void *reader, Target *target)
{
    (void)target;
    return stall(reader);
}

static int stall_at_block(void *reader, const ProfileBlock *block)
{
    (void)block;
    return stall(reader);
}

static void no_reader_holds_a_transaction_while_its_caller_waits(void **state)
{
    SCOPED(store_close) Store *store = open_store(*state, STORE_SERVICE, RETENTION_DEFAULT);
    SCOPED(recording_done) Recording recording = recording_new(1, NS_PER_S);
    Scan scan = whole_session(start_session(store, "mine", false));
    SCOPED(profile_block_unref) ProfileBlock *block = xcalloc(1, sizeof(*block));
    *block = (ProfileBlock){.references = 1, .segment = 1};
    bytes_append(&block->samples, "x", 1);
    store_add_profile(store, scan.session, block);
    record(store, scan.session, &recording, 450, NULL);
    assert_ok(store_settle(store, &error));

    Stall frames = {store, *state, 0}, targets = frames, blocks = frames;
    scan.visit = stall_at_frame;
    scan.context = &frames;
    assert_ok(store_scan(store, &scan, &error));
    TargetSearch search = targets_of_session(scan.session, stall_at_target, &targets);
    assert_ok(store_visit_targets(store, &search, &error));
    assert_ok(store_scan_profile(store, &(ProfileScan){scan.session, 0, INT64_MAX, stall_at_block, &blocks}, &error));
    assert_true(frames.visits == 450 && targets.visits > 0 && blocks.visits == 1);
}

/* Idle cgroups have no samples, so here all of a frame's memory is in its roster. */
static void the_queue_counts_rosters_and_the_targets_that_only_it_keeps(void **state)
{
    (void)state;
    SCOPED(recording_done) Recording recording = recording_new(1, NS_PER_S);
    add_idle_cgroups(&recording, 1000);
    SCOPED(free) char *name = text_of(4000);
    SCOPED(queue_done) Queue queue = {0};
    Losses losses = {0};
    while (losses.frames == 0) {
        uint32_t id = builder_add_target(recording.builder, target_new(TARGET_CGROUP, name));
        queue_push(&queue, (Item){ITEM_FRAME, 1, .frame = builder_finish(recording.builder)}, &losses);
        builder_retire_target(recording.builder, id);
    }
    free(losses.by_session.items);
    size_t fitting = QUEUE_MAX_BYTES / (1000 * sizeof(Target *) + 4000);
    assert_in_range(queue.items.count, fitting * 9 / 10, fitting);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        store_test(marks_of_any_length_fill_the_users_half),
        store_test(sessions_with_no_intervals_fill_the_users_half),
        store_test(phases_fill_the_users_half),
        store_test(the_marks_of_a_standing_session_that_records_nothing_expire),
        store_test(no_reader_holds_a_transaction_while_its_caller_waits),
        cmocka_unit_test(the_queue_counts_rosters_and_the_targets_that_only_it_keeps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The power is cut after each change that a recording store makes to its files. Once the store is made, it tries every
 * 7th for speed; `test_store_power 1` tries them all. */
#include <sqlite3.h>

#include "tests/unit/faulty_disk.h"
#include "tests/unit/recording.h"

#define INTERVAL_NS (5 * NS_PER_S)
#define FRAMES 30
/* The period of syncs, the interval that ends it, and one more that the test's clock may pass during the sync. */
#define MAX_LOST_NS (30 * NS_PER_S + 2 * INTERVAL_NS)

static size_t stride = 7;

static void assert_survived(const char *path, int64_t cut_ns, const Frames *recorded)
{
    SCOPED(store_close) Store *store = open_store(path, STORE_SERVICE, RETENTION_DEFAULT);
    SCOPED(json_decref) json_t *status = store_status(store);
    assert_null(json_get_string(status, "set_aside"));
    assert_intact(path);
    SCOPED(frames_done) Frames held = scan_frames(store, whole_session(1));
    int64_t intervals = 0;
    ARRAY_FOREACH (frame, held)
        intervals += (*frame)->intervals;
    assert_rolled_up(&held, recorded->items, intervals);
    assert_true(cut_ns - (intervals ? recorded->items[intervals - 1]->wall_ns : START_NS) <= MAX_LOST_NS + NS_PER_MS);
}

/* `other` is what another program does to the store meanwhile. */
static void cut_at_each_change(const char *path, Retention retention, const char *other)
{
    SCOPED(frames_done) Frames recorded = {0};
    SCOPED(recording_done) Recording recording = recording_new(1, INTERVAL_NS);
    disk_trace(path);
    Store *store = open_store(path, STORE_SERVICE, retention);
    int64_t session = start_session(store, "system", true);
    assert_ok(store_settle(store, &error));
    sqlite3 *shell;
    assert_int_equal(sqlite3_open(path, &shell) ?: sqlite3_exec(shell, other, NULL, NULL, NULL), SQLITE_OK);
    while (recorded.count < FRAMES)
        record(store, session, &recording, 1, &recorded);
    sqlite3_close(shell);
    stop_session(store, "system");
    store_close(store);
    disk_trace(NULL);

    SCOPED(free) char *copy = xasprintf("%s.cut", path);
    uint64_t random = 1;
    assert_true(disk_changes() > 4 * FRAMES);
    for (size_t changes = 1; changes <= disk_changes(); changes += changes < 40 ? 1 : stride)
        for (int by_chance = 0; by_chance < 2; by_chance++)
            assert_survived(copy, disk_cut_power(changes, by_chance ? &random : NULL, copy), &recorded);

    disk_cut_power(disk_changes(), NULL, copy);
    assert_int_equal(ask(copy, "SELECT max(end_ns) FROM chunks"), recorded.items[FRAMES - 1]->wall_ns);
    disk_forget_trace();
}

static void half_a_minute_is_lost_at_most(void **state)
{
    cut_at_each_change(*state, RETENTION_DEFAULT, "");
}

static void also_while_it_packs_and_expires(void **state)
{
    cut_at_each_change(*state, (Retention){NS_PER_MINUTE, NS_PER_DAY, INT64_C(1) << 30}, "");
    assert_true(ask(*state, "SELECT count(*) FROM chunks WHERE full_bytes = 0") > 0);
}

static void also_while_a_reader_holds_checkpoints_up(void **state)
{
    cut_at_each_change(*state, RETENTION_DEFAULT, "BEGIN; SELECT * FROM sessions");
}

int main(int argc, char **argv)
{
    if (argc > 1)
        stride = MAX(strtol(argv[1], NULL, 10), 1);
    disk_install();
    const struct CMUnitTest tests[] = {
        store_test(half_a_minute_is_lost_at_most),
        store_test(also_while_it_packs_and_expires),
        store_test(also_while_a_reader_holds_checkpoints_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The power is cut after each change that a recording store makes to its files. Once the store is made, it tries every
 * 11th for speed; `test_store_power 1` tries them all. */
#include <sqlite3.h>

#include "tests/unit/faulty_disk.h"
#include "tests/unit/recording.h"

#define FRAMES 30

typedef struct {
    int64_t interval_ns;
    int64_t max_lost_ns;
    Retention retention;
    const char *other;   /* What another program does to the store meanwhile. */
    const char *stalled; /* The resource for which tasks wait a fifth of the time, or NULL. */
} Scenario;

#define USUAL ((Scenario){NS_PER_S, 5 * NS_PER_S, RETENTION_DEFAULT, "", NULL})

static size_t stride = 11;

/* Returns how much time was lost. */
static int64_t check_survivor(const char *path, int64_t cut_ns, const Frames *recorded)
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
    return cut_ns - (intervals ? recorded->items[intervals - 1]->wall_ns : START_NS);
}

static void write_pressure(const char *folder, const char *resource, int64_t stall_ns)
{
    SCOPED(free) char *path = xasprintf("%s/%s", folder, resource);
    SCOPED(fclose) FILE *file = fopen(path, "we");
    assert_non_null(file);
    fprintf(file, "some avg10=0.00 avg60=0.00 avg300=0.00 total=%lld\n", (long long)(stall_ns / NS_PER_US));
}

/* The clock stands still until the writer has done all that it wants to, as a real disk is quick beside a second. */
static void record_scenario(const char *path, Scenario scenario, Frames *recorded)
{
    SCOPED(recording_done) Recording recording = recording_new(1, scenario.interval_ns);
    SCOPED(free) char *folder = xasprintf("%.*s", (int)(strrchr(path, '/') - path), path);
    write_pressure(folder, "memory", 0);
    write_pressure(folder, "io", 0);
    SCOPED(store_close) Store *store = open_store(path, STORE_SERVICE, scenario.retention);
    store_watch_pressure(store, folder);
    int64_t session = start_session(store, "system", true);
    assert_ok(store_settle(store, &error));
    sqlite3 *shell;
    assert_int_equal(sqlite3_open(path, &shell) ?: sqlite3_exec(shell, scenario.other, NULL, NULL, NULL), SQLITE_OK);
    while (recorded->count < FRAMES) {
        if (scenario.stalled)
            write_pressure(folder, scenario.stalled, (recorded->count + 1) * scenario.interval_ns / 5);
        record(store, session, &recording, 1, recorded);
        assert_ok(store_settle(store, &error));
    }
    sqlite3_close(shell);
    stop_session(store, "system");
}

/* Returns the most time that a cut lost. */
static int64_t cut_at_each_change(const char *path, Scenario scenario)
{
    SCOPED(frames_done) Frames recorded = {0};
    disk_trace(path);
    record_scenario(path, scenario, &recorded);
    disk_trace(NULL);

    SCOPED(free) char *copy = xasprintf("%s.cut", path);
    uint64_t random = 1;
    int64_t most_ns = 0;
    assert_true(disk_changes() > 4 * FRAMES);
    for (size_t changes = 1; changes <= disk_changes(); changes += changes < 40 ? 1 : stride) {
        for (int by_chance = 0; by_chance < 2; by_chance++) {
            int64_t cut_ns = disk_cut_power(changes, by_chance ? &random : NULL, copy);
            int64_t lost_ns = check_survivor(copy, cut_ns, &recorded);
            most_ns = MAX(most_ns, lost_ns);
        }
    }
    assert_in_range(most_ns, 0, scenario.max_lost_ns);

    disk_cut_power(disk_changes(), NULL, copy);
    assert_int_equal(ask(copy, "SELECT max(end_ns) FROM chunks"), recorded.items[FRAMES - 1]->wall_ns);
    disk_forget_trace();
    return most_ns;
}

/* It would lose less if it synced more often than it must. */
static void five_seconds_are_lost_at_most(void **state)
{
    assert_true(cut_at_each_change(*state, USUAL) > 3 * NS_PER_S);
}

static void a_long_interval_is_synced_at_once(void **state)
{
    Scenario scenario = USUAL;
    scenario.interval_ns = 20 * NS_PER_S;
    scenario.max_lost_ns = scenario.interval_ns + NS_PER_MS;
    cut_at_each_change(*state, scenario);
}

static void also_while_it_packs_and_expires(void **state)
{
    Scenario scenario = USUAL;
    scenario.retention.full_ns = 10 * NS_PER_S;
    cut_at_each_change(*state, scenario);
    assert_true(ask(*state, "SELECT count(*) FROM chunks WHERE full_bytes = 0") > 0);
}

static void also_while_a_reader_holds_checkpoints_up(void **state)
{
    Scenario scenario = USUAL;
    scenario.other = "BEGIN; SELECT * FROM sessions";
    cut_at_each_change(*state, scenario);
}

static void cut_under_pressure(const char *path, const char *resource)
{
    Scenario scenario = USUAL;
    scenario.stalled = resource;
    scenario.max_lost_ns = scenario.interval_ns + NS_PER_MS;
    cut_at_each_change(path, scenario);
}

static void under_memory_pressure_one_interval_is_lost_at_most(void **state)
{
    cut_under_pressure(*state, "memory");
}

static void so_it_is_under_io_pressure(void **state)
{
    cut_under_pressure(*state, "io");
}

int main(int argc, char **argv)
{
    if (argc > 1)
        stride = MAX(strtol(argv[1], NULL, 10), 1);
    disk_install();
    const struct CMUnitTest tests[] = {
        store_test(five_seconds_are_lost_at_most),
        store_test(a_long_interval_is_synced_at_once),
        store_test(also_while_it_packs_and_expires),
        store_test(also_while_a_reader_holds_checkpoints_up),
        store_test(under_memory_pressure_one_interval_is_lost_at_most),
        store_test(so_it_is_under_io_pressure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

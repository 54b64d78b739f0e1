/* Stores that are damaged in one place, or that somebody has edited. An argument says how many to scramble. */
#include <fcntl.h>
#include <sqlite3.h>
#include <sys/stat.h>

#include "lib/log.h"
#include "lib/timestamp.h"
#include "store/profiles.h"
#include "tests/unit/recording.h"

#define NOBODY 65534

static const Retention retention = {NS_PER_DAY, NS_PER_DAY, INT64_C(1) << 30};

static void edit(const char *path, const char *script)
{
    sqlite3 *sql;
    assert_int_equal(sqlite3_open(path, &sql) ?: sqlite3_busy_timeout(sql, 10000), SQLITE_OK);
    if (sqlite3_exec(sql, script, NULL, NULL, NULL) != SQLITE_OK)
        fail_msg("%s: %s", script, sqlite3_errmsg(sql));
    sqlite3_close(sql);
}

static int count_all(Store *store, int64_t session, Error *error)
{
    Scan scan = whole_session(session);
    scan.visit = count_intervals;
    scan.context = &(int64_t){0};
    return store_scan(store, &scan, error);
}

static void assert_all_but(Store *store, int64_t session, const Frames *recorded, int64_t first_ns, int64_t last_ns)
{
    Error error;
    assert_int_equal(count_all(store, session, &error), ERROR_BAD_BLOCK);
    assert_non_null(strstr(error.message, timestamp_format(first_ns).text));

    size_t before = 0, after = 0;
    ARRAY_FOREACH (frame, *recorded) {
        before += frame_midpoint(*frame) < first_ns;
        after += frame_midpoint(*frame) > last_ns;
    }
    assert_true(before > 0 && after > 0);
    SCOPED(frames_done)
    Frames earlier = scan_frames(store, (Scan){.session = session, .until_ns = first_ns}),
           later = scan_frames(store, (Scan){.session = session, .since_ns = last_ns + 1, .until_ns = INT64_MAX});
    assert_same_frames(&earlier, recorded->items, before);
    assert_same_frames(&later, recorded->items + recorded->count - after, after);
}

#define SECOND_OF(table) "position = (SELECT position FROM " table " ORDER BY position LIMIT 1 OFFSET 1)"

static void a_bad_block_costs_only_its_own_intervals(void **state)
{
    SCOPED(store_close) Store *store = open_store(*state, STORE_SERVICE, retention);
    SCOPED(recording_done) Recording recording = recording_new(1, NS_PER_S);
    SCOPED(frames_done) Frames recorded = {0};
    Scan scan = whole_session(start_session(store, "system", true));
    record(store, scan.session, &recording, 1000, &recorded);
    stop_session(store, "system");
    edit(*state,
         "UPDATE full_blocks SET block = substr(block, 1, 99) || 'x' || substr(block, 101) WHERE " SECOND_OF("chunks"));
    assert_all_but(store, scan.session, &recorded,
                   ask(*state, "SELECT first_ns FROM chunks WHERE " SECOND_OF("chunks")),
                   ask(*state, "SELECT last_ns FROM chunks WHERE " SECOND_OF("chunks")));
    scan.rollups = true;
    SCOPED(frames_done) Frames rollups = scan_frames(store, scan);
    assert_rolled_up(&rollups, recorded.items, recorded.count);
}

static void a_bad_batch_holds_up_neither_packing_nor_expiry(void **state)
{
    SCOPED(store_close) Store *store = open_store(*state, STORE_SERVICE, retention);
    for (const char *const *bytes =
             (const char *[]){"zeroblob(length(block))",
                              "CAST(substr(block, 1, 19) || 'x' || substr(block, 21) AS BLOB)", NULL};
         *bytes; bytes++) {
        SCOPED(recording_done) Recording recording = recording_new(1, NS_PER_S);
        SCOPED(frames_done) Frames recorded = {0};
        int64_t session = start_session(store, "system", true);
        record(store, session, &recording, 100, &recorded);
        SCOPED(free) char *damage = xasprintf("UPDATE batches SET block = %s WHERE " SECOND_OF("batches"), *bytes);
        edit(*state, damage);
        int64_t first_ns = ask(*state, "SELECT first_ns FROM batches WHERE " SECOND_OF("batches")),
                last_ns = ask(*state, "SELECT last_ns FROM batches WHERE " SECOND_OF("batches"));
        assert_all_but(store, session, &recorded, first_ns, last_ns);

        stop_session(store, "system");
        assert_int_equal(ask(*state, "SELECT count(*) FROM batches"), 0);
        assert_all_but(store, session, &recorded, first_ns, last_ns);
        time_pass(2 * NS_PER_DAY);
        assert_ok(store_settle(store, &error) ?: count_all(store, session, &error));
        assert_ok(store_delete_session(store, session, &error));
    }
}

static int pass_block(void *context, const ProfileBlock *block)
{
    (void)context, (void)block;
    return 0;
}

/* Reads all of it, and then deletes its session. */
static bool use_fails(const char *path)
{
    bool failed = false;
    for (StoreMode mode = STORE_READ_ONLY; mode >= STORE_PRIVATE; mode--) {
        SCOPED(store_close) Store *store = NULL;
        if (store_open(path, mode, retention, &store, NULL) < 0) {
            failed = true;
            continue;
        }
        SCOPED(marks_done) Marks marks = {0};
        int r = store_scan_profile(store, &(ProfileScan){1, INT64_MIN, INT64_MAX, pass_block, NULL}, NULL);
        failed |= (r < 0 && r != -ENODATA) || count_all(store, 1, NULL) < 0;
        failed |= store_list_marks(store, 1, &marks, NULL) < 0;
        failed |= mode == STORE_PRIVATE && (store_settle(store, NULL) | store_delete_session(store, 1, NULL)) < 0;
    }
    return failed;
}

static long scrambled_stores = 100;

/* Mostly at the two ends of a page, where its header and its first rows are. */
static void scrambled_pages_give_an_answer_or_an_error(void **state)
{
    uint64_t random = 1;
    long failures = 0;
    for (long round = 0; round < scrambled_stores; round++) {
        copy_file(round % 2 ? SRCDIR "/tests/stores/format-1.db" : SRCDIR "/tests/stores/format-2.db", *state);
        SCOPED(close) int fd = open(*state, O_WRONLY | O_CLOEXEC);
        uint64_t pages = lseek(fd, 0, SEEK_END) / 2048;
        for (int i = 0; i < 3; i++) {
            off_t page = random_below(&random, pages), place = (2048 + 16 - random_below(&random, 96)) % 2048;
            assert_int_equal(pwrite(fd, &(uint8_t){random_next(&random)}, 1, 2048 * page + place), 1);
        }
        alarm(120);
        failures += use_fails(*state);
        SCOPED(free) char *wal = xasprintf("%s-wal", (char *)*state);
        unlink(wal);
    }
    alarm(0);
    assert_in_range(failures, 1, scrambled_stores - 1);
}

#define ENDLESS "(WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n)"

/* Each of these could make a reader or the writer go on for ever, overflow, or run code that is not pmud's. */
static void an_edited_store_gives_an_answer_or_an_error(void **state)
{
    static const struct {
        const char *script;
        bool fails;
    } edits[] = {
        {"DROP TABLE sessions; CREATE VIEW sessions (id, name, owner, standing, state, reason, started_ns, ended_ns, "
         "details) AS SELECT 1, " ENDLESS ", 0, 0, 'stopped', 0, 0, 0, 0",
         true},
        {"CREATE TRIGGER trap BEFORE DELETE ON chunks BEGIN SELECT " ENDLESS "; END", false},
        {"DROP TABLE marks; CREATE VIRTUAL TABLE marks USING fts4(session, position, wall_ns, monotonic_ns, text)",
         true},
        {"UPDATE chunks SET position = position + 0.5", true},
        {"INSERT INTO profile_segments VALUES (1, 1.5, 0, 0, 0)", true},
        {"UPDATE state SET position = 9223372036854775807, clock_ns = 9223372036854775807", true},
        {"UPDATE state SET last_session = 9223372036854775807", true},
    };
    alarm(120);
    for (size_t i = 0; i < LENGTH_OF(edits); i++) {
        SCOPED(free) char *path = xasprintf("%s-%zu", (char *)*state, i);
        copy_file(SRCDIR "/tests/stores/format-1.db", path);
        edit(path, edits[i].script);
        if (use_fails(path) != edits[i].fails)
            fail_msg("%s", edits[i].script);
    }
    alarm(0);
}

static int touch_store(void *path, const Frame *frame)
{
    (void)frame;
    struct stat before, after;
    assert_int_equal(stat(path, &before), 0);
    do
        assert_int_equal(utimensat(AT_FDCWD, path, NULL, 0) | stat(path, &after), 0);
    while (memcmp(&before.st_ctim, &after.st_ctim, sizeof(after.st_ctim)) == 0);
    return 0;
}

static void a_store_that_changes_while_it_is_read_without_locks_gives_an_error(void **state)
{
    SCOPED(store_close) Store *store = open_store(*state, STORE_PRIVATE, retention);
    SCOPED(recording_done) Recording recording = recording_new(1, NS_PER_S);
    Scan scan = whole_session(start_session(store, "one", false));
    record(store, scan.session, &recording, 1, NULL);
    store_close(STEAL(store));
    scan.visit = touch_store;
    scan.context = *state;

    SCOPED(free) char *folder = xstrdup(*state);
    *strrchr(folder, '/') = '\0';
    uid_t user = geteuid();
    assert_int_equal(chmod(*state, 0666) | chmod(folder, 0555) | seteuid(user ?: NOBODY), 0);
    int r = store_open(*state, STORE_READ_ONLY, retention, &store, NULL) ?: store_scan(store, &scan, NULL);
    assert_int_equal(seteuid(user) | chmod(folder, 0755), 0);
    assert_non_null(store);
    assert_int_equal(r, -EBUSY);
}

int main(int argc, char **argv)
{
    log_set_threshold(LOG_CRIT);
    if (argc > 1)
        scrambled_stores = strtol(argv[1], NULL, 10);
    const struct CMUnitTest tests[] = {
        store_test(a_bad_block_costs_only_its_own_intervals),
        store_test(a_bad_batch_holds_up_neither_packing_nor_expiry),
        store_test(a_store_that_changes_while_it_is_read_without_locks_gives_an_error),
        store_test(an_edited_store_gives_an_answer_or_an_error),
        store_test(scrambled_pages_give_an_answer_or_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include <fcntl.h>
#include <sqlite3.h>
#include <sys/stat.h>

#include "store/bits.h"
#include "store/file_lock.h"
#include "store/health.h"
#include "tests/unit/recording.h"

#define NOBODY 65534

static Bytes contents(const char *path)
{
    Bytes bytes = {0};
    SCOPED(fclose) FILE *file = fopen(path, "re");
    assert_non_null(file);
    char buffer[4096];
    for (size_t size; (size = fread(buffer, 1, sizeof(buffer), file)) > 0;)
        bytes_append(&bytes, buffer, size);
    return bytes;
}

static void overwrite(const char *path, off_t offset, const void *data, size_t size)
{
    SCOPED(close) int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    assert_int_equal(pwrite(fd, data, size, offset), size);
}

static void assert_contents(const char *path, const Bytes *expected)
{
    SCOPED(bytes_done) Bytes actual = contents(path);
    assert_int_equal(actual.count, expected->count);
    assert_memory_equal(actual.items, expected->items, actual.count);
}

static void assert_refused(const char *path, StoreMode mode, int code, const char *words)
{
    Store *store;
    Error error;
    assert_int_equal(store_open(path, mode, RETENTION_DEFAULT, &store, &error), code);
    assert_non_null(strstr(error.message, path));
    assert_non_null(strstr(error.message, words));
}

/* Leaves a closed store with one stopped session. */
static void make_store(const char *path, size_t frames)
{
    SCOPED(store_close) Store *store = open_store(path, STORE_SERVICE, RETENTION_DEFAULT);
    SCOPED(recording_done) Recording recording = recording_new(1, NS_PER_S);
    record(store, start_session(store, "old", false), &recording, frames, NULL);
    stop_session(store, "old");
}

static void assert_session(Store *store, const char *name, SessionState state, const Frames *recorded)
{
    SCOPED(session_record_done) SessionRecord session = {0};
    assert_true(store_find_session(store, name, &session));
    assert_int_equal(session.state, state);
    assert_int_equal(session.owner, 1000);
    assert_string_equal(json_get_string(session.details, "kept"), "as it is");
    if (state == SESSION_INTERRUPTED)
        assert_int_equal(session.ended_ns, recorded->items[recorded->count - 1]->wall_ns);
    SCOPED(frames_done) Frames held = scan_frames(store, whole_session(session.id));
    assert_same_frames(&held, recorded->items, recorded->count);
}

static void only_its_owner_reads_it_and_only_one_writes(void **state)
{
    overwrite(*state, 0, "", 0);
    SCOPED(store_close) Store *store = open_store(*state, STORE_SERVICE, RETENTION_DEFAULT);
    for (const char *const *suffix = (const char *[]){"", "-wal", "-shm", NULL}; *suffix; suffix++) {
        SCOPED(free) char *path = xasprintf("%s%s", (char *)*state, *suffix);
        struct stat status;
        assert_int_equal(stat(path, &status), 0);
        assert_int_equal(status.st_mode & 0777, 0600);
    }
    assert_refused(*state, STORE_SERVICE, -EBUSY, "another pmud");
    assert_refused(*state, STORE_PRIVATE, -EBUSY, "another pmud");
}

static void assert_refused_untouched(const char *path, int code, const char *words)
{
    SCOPED(bytes_done) Bytes before = contents(path);
    int64_t bytes = file_bytes(path);
    for (StoreMode mode = STORE_SERVICE; mode <= STORE_READ_ONLY; mode++)
        assert_refused(path, mode, code, words);
    assert_contents(path, &before);
    assert_int_equal(file_bytes(path), bytes);
}

static void a_newer_store_is_refused_untouched(void **state)
{
    make_store(*state, 10);
    ask(*state, "PRAGMA user_version = 99");
    assert_refused_untouched(*state, -EPROTO, "newer pmud"); /* Only its WAL says so. */
    ask(*state, "PRAGMA journal_mode = DELETE");
    assert_refused_untouched(*state, -EPROTO, "format 99");
}

static void another_programs_database_is_refused_untouched(void **state)
{
    ask(*state, "CREATE TABLE recipes (name)");
    assert_refused_untouched(*state, -EINVAL, "another program");
    assert_refused("/dev/null", STORE_SERVICE, -EINVAL, "not a regular file");
}

static void ids_are_never_used_again(void **state)
{
    for (int64_t expected = 1; expected <= 3; expected++) {
        SCOPED(store_close) Store *store = open_store(*state, STORE_PRIVATE, RETENTION_DEFAULT);
        assert_int_equal(start_session(store, "one", false), expected);
        assert_ok(store_delete_session(store, expected, &error));
        SCOPED(session_records_done) SessionRecords left = {0};
        store_list_sessions(store, &left);
        assert_int_equal(left.count, 0);
    }
}

static void a_reader_follows_a_writer_and_notices_its_end(void **state)
{
    SCOPED(store_close) Store *writer = open_store(*state, STORE_SERVICE, RETENTION_DEFAULT);
    SCOPED(store_close) Store *reader = open_store(*state, STORE_READ_ONLY, RETENTION_DEFAULT);
    SCOPED(recording_done) Recording recording = recording_new(1, NS_PER_S);
    SCOPED(frames_done) Frames recorded = {0};
    int64_t session = start_session(writer, "one", false);
    record(writer, session, &recording, 400, &recorded);
    assert_session(reader, "one", SESSION_RUNNING, &recorded);
    assert_int_equal(store_delete_session(reader, session, NULL), -EROFS);
    store_close(STEAL(writer));
    assert_session(reader, "one", SESSION_INTERRUPTED, &recorded);

    writer = open_store(*state, STORE_SERVICE, RETENTION_DEFAULT);
    assert_session(writer, "one", SESSION_INTERRUPTED, &recorded);
    assert_ok(store_sync(writer, &error));
    assert_session(reader, "one", SESSION_INTERRUPTED, &recorded);
}

static void copy_to_folder(const char *path, const char *folder, const char *suffix)
{
    SCOPED(free) char *from = xasprintf("%s%s", path, suffix), *to = xasprintf("%s/copy%s", folder, suffix);
    copy_file(from, to);
}

static void read_in_read_only_folder(const char *path, const char *name, bool with_wal, const Frames *recorded)
{
    SCOPED(free) char *parent = xstrdup(path);
    *strrchr(parent, '/') = '\0';
    SCOPED(free) char *folder = xasprintf("%s/%s", parent, name), *copy = xasprintf("%s/copy", folder);
    assert_int_equal(chmod(parent, 0755) | mkdir(folder, 0755), 0);
    copy_to_folder(path, folder, "");
    if (with_wal)
        copy_to_folder(path, folder, "-wal");

    uid_t user = geteuid();
    assert_int_equal(chmod(folder, 0555) | seteuid(user ?: NOBODY), 0);
    SCOPED(store_close) Store *store = NULL;
    Error error = {0};
    if (store_open(copy, STORE_READ_ONLY, RETENTION_DEFAULT, &store, &error) == 0)
        assert_session(store, "one", SESSION_INTERRUPTED, recorded);
    assert_int_equal(seteuid(user) | chmod(folder, 0755), 0);
    assert_string_equal(error.message, "");
}

static void a_copy_is_read_in_a_folder_that_cannot_be_written(void **state)
{
    SCOPED(store_close) Store *store = open_store(*state, STORE_SERVICE, RETENTION_DEFAULT);
    SCOPED(recording_done) Recording recording = recording_new(1, NS_PER_MS * 10);
    SCOPED(frames_done) Frames recorded = {0};
    int64_t session = start_session(store, "one", false);
    assert_ok(store_settle(store, &error));
    record(store, session, &recording, 100, &recorded);
    read_in_read_only_folder(*state, "live", /* with_wal */ true, &recorded);
    store_close(STEAL(store));
    read_in_read_only_folder(*state, "closed", /* with_wal */ false, &recorded);
}

static char *set_aside(Store *store)
{
    SCOPED(json_decref) json_t *status = store_status(store);
    assert_null(json_get_string(status, "problem"));
    return xstrdup(json_get_string(status, "set_aside"));
}

static void a_corrupt_store_is_set_aside_at_the_start(void **state)
{
    char junk[6000];
    memset(junk, 0x55, sizeof(junk));
    for (int damage = 0; damage < 4; damage++) {
        make_store(*state, 2000);
        if (damage == 3)
            assert_int_equal(truncate(*state, 30000), 0);
        else
            overwrite(*state, (off_t[]){0, 100, 60000}[damage], junk, sizeof(junk));
        SCOPED(bytes_done) Bytes before = contents(*state);
        if (damage < 2)
            assert_refused(*state, STORE_PRIVATE, -EBADMSG, "corrupt");

        SCOPED(store_close) Store *store = open_store(*state, STORE_SERVICE, RETENTION_DEFAULT);
        SCOPED(free) char *aside = set_aside(store);
        assert_non_null(aside);
        assert_contents(aside, &before);
        SCOPED(recording_done) Recording recording = recording_new(2, NS_PER_S);
        SCOPED(frames_done) Frames recorded = {0};
        int64_t session = start_session(store, "new", false);
        record(store, session, &recording, 50, &recorded);
        assert_session(store, "new", SESSION_RUNNING, &recorded);
        assert_ok(store_delete_session(store, session, &error));
    }
}

static void a_store_that_goes_bad_is_set_aside_and_recording_goes_on(void **state)
{
    static const char *const damage[] = {
        "DELETE FROM full_blocks",
        "DELETE FROM names",
        "UPDATE layouts SET layout = '{'",
        "UPDATE batches SET layout = 0", /* Met while packing. */
        "DROP TABLE batches",            /* Met while writing. */
    };
    SCOPED(store_close) Store *store = open_store(*state, STORE_SERVICE, RETENTION_DEFAULT);
    SCOPED(recording_done) Recording recording = recording_new(3, NS_PER_S);
    Scan scan = whole_session(start_session(store, "system", true));
    scan.visit = count_intervals;
    scan.context = &(int64_t){0};
    start_session(store, "finished", false);
    stop_session(store, "finished");
    SCOPED(free) char *aside = NULL;
    for (size_t i = 0; i < LENGTH_OF(damage); i++) {
        scan.since_ns = clock_ns(CLOCK_REALTIME);
        record(store, scan.session, &recording, 400, NULL);
        assert_ok(store_settle(store, &error));
        ask(*state, damage[i]);
        if (i < 3) {
            assert_int_equal(store_scan(store, &scan, NULL), ERROR_BAD_BLOCK);
        } else if (i == 3) {
            time_pass(NS_PER_DAY);
            store_settle(store, NULL);
        }

        SCOPED(frames_done) Frames recorded = {0};
        Scan later = {.session = scan.session, .since_ns = clock_ns(CLOCK_REALTIME), .until_ns = INT64_MAX};
        record(store, scan.session, &recording, 30, &recorded);
        assert_ok(store_settle(store, &error));
        SCOPED(frames_done) Frames held = scan_frames(store, later);
        assert_same_frames(&held, recorded.items, recorded.count);
        assert_int_equal(store_scan(store, &scan, NULL), ERROR_BAD_BLOCK);
        assert_session(store, "finished", SESSION_STOPPED, &(Frames){0});
        SCOPED(free) char *before = EXCHANGE(aside, set_aside(store));
        assert_string_not_equal(aside, before ?: "");
        assert_int_equal(ask(aside, "SELECT count(*) FROM sessions"), 2);
    }
    assert_int_equal(status_number(store, "dropped_frames"), 0);
}

static void a_store_that_is_removed_is_made_again(void **state)
{
    SCOPED(store_close) Store *store = open_store(*state, STORE_SERVICE, RETENTION_DEFAULT);
    SCOPED(recording_done) Recording recording = recording_new(3, NS_PER_S);
    int64_t session = start_session(store, "system", true);
    record(store, session, &recording, 10, NULL);
    assert_int_equal(unlink(*state), 0);
    store_settle(store, NULL);
    SCOPED(frames_done) Frames recorded = {0};
    record(store, session, &recording, 10, &recorded);
    assert_session(store, "system", SESSION_RUNNING, &recorded);
}

static void another_programs_transaction_cannot_grow_the_wal_for_ever(void **state)
{
    Retention retention = RETENTION_DEFAULT;
    retention.max_bytes = 4 << 20;
    SCOPED(store_close) Store *store = open_store(*state, STORE_SERVICE, retention);
    SCOPED(recording_done) Recording recording = recording_new(4, NS_PER_MS * 10);
    int64_t session = start_session(store, "system", true);
    record(store, session, &recording, 1, NULL);
    sqlite3 *shell;
    sqlite3_open(*state, &shell);
    assert_int_equal(sqlite3_exec(shell, "BEGIN; SELECT * FROM sessions", NULL, NULL, NULL), SQLITE_OK);

    Error error;
    int64_t added = 1;
    do {
        SCOPED(frame_unref) Frame *frame = recording_next(&recording);
        store_add_frame(store, session, frame);
        assert_in_range(added++, 1, 1000);
    } while (store_sync(store, &error) == 0);
    assert_non_null(strstr(error.message, "keeps a transaction open"));
    assert_in_range(file_bytes(*state), 1, retention.max_bytes / 8);
    StoreHealth health = store_health(store);
    assert_true(health.problem && health.dropped_frames == 1 && health.max_bytes == retention.max_bytes);

    int64_t bystander = start_session(store, "bystander", false);
    store_add_mark(store, session, START_NS, 0, "kept for later");
    assert_int_equal(store_sync(store, NULL), -EBUSY);
    sqlite3_close(shell);
    record(store, session, &recording, 100, NULL);
    assert_int_equal(store_settle(store, NULL), 0);
    assert_false(store_health(store).problem);
    assert_int_equal(store_sync_whole(store, session, /* dropped_before */ 0, NULL), -EIO);
    assert_int_equal(store_sync_whole(store, session, store_dropped_frames(store, session), NULL), 0);
    assert_int_equal(store_sync_whole(store, bystander, /* dropped_before */ 0, NULL), 0);
    SCOPED(frames_done) Frames held = scan_frames(store, whole_session(session));
    assert_int_equal(held.count, added - 1 + 100);
    assert_int_equal(ask(*state, "SELECT count(*) FROM marks"), 1);
}

static void frames_that_find_the_queue_full_are_counted(void **state)
{
    SCOPED(store_close) Store *store = open_store(*state, STORE_SERVICE, RETENTION_DEFAULT);
    SCOPED(recording_done) Recording recording = recording_new(5, NS_PER_S);
    int64_t session = start_session(store, "system", true);
    builder_add_exact(recording.builder, 0, 0, 1);
    SCOPED(frame_unref) Frame *frame = builder_finish(recording.builder);
    frame->wall_ns = START_NS;
    int64_t added = 0;
    while (status_number(store, "dropped_frames") == 0)
        for (int i = 0; i < 50000; i++, added++)
            store_add_frame(store, session, frame);
    assert_ok(store_sync(store, &error));
    int64_t held = 0;
    Scan scan = whole_session(session);
    scan.visit = count_intervals;
    scan.context = &held;
    assert_ok(store_scan(store, &scan, &error));
    assert_int_equal(status_number(store, "dropped_frames"), added - held);
}

typedef struct {
    Store *store;
    int pipe[2];
    int result;
} Backup;

static void *back_up(void *context)
{
    Backup *backup = context;
    backup->result = store_backup(backup->store, backup->pipe[1], NULL);
    close(backup->pipe[1]);
    return NULL;
}

static void a_backup_is_consistent_and_its_slow_reader_holds_nothing(void **state)
{
    SCOPED(store_close) Store *store = open_store(*state, STORE_SERVICE, RETENTION_DEFAULT);
    SCOPED(recording_done) Recording recording = recording_new(6, NS_PER_S);
    SCOPED(frames_done) Frames recorded = {0};
    int64_t session = start_session(store, "one", false);
    record(store, session, &recording, 3000, &recorded);

    Backup backup = {.store = store};
    pthread_t thread;
    assert_int_equal(pipe2(backup.pipe, O_CLOEXEC) | pthread_create(&thread, NULL, back_up, &backup), 0);
    char buffer[4096];
    ssize_t size = read(backup.pipe[0], buffer, sizeof(buffer));
    record(store, session, &recording, 500, NULL);
    assert_ok(store_settle(store, &error));
    assert_int_equal(ask(*state, "PRAGMA wal_checkpoint(TRUNCATE)"), 0);

    SCOPED(free) char *path = xasprintf("%s.copy", (char *)*state);
    for (off_t offset = 0; size > 0; size = read(backup.pipe[0], buffer, sizeof(buffer)))
        overwrite(path, EXCHANGE(offset, offset + size), buffer, size);
    close(backup.pipe[0]);
    assert_int_equal(pthread_join(thread, NULL) | backup.result, 0);
    assert_int_equal(ask(path, "PRAGMA freelist_count"), 0);

    for (StoreMode mode = STORE_READ_ONLY; mode + 1 > STORE_SERVICE; mode--) {
        SCOPED(store_close) Store *copy = open_store(path, mode, RETENTION_DEFAULT);
        assert_session(copy, "one", SESSION_INTERRUPTED, &recorded);
        SCOPED(close) int full = open("/dev/full", O_WRONLY | O_CLOEXEC);
        assert_int_equal(store_backup(copy, full, NULL), -ENOSPC);
    }
    assert_int_equal(ask(path, "PRAGMA auto_vacuum"), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        store_test(only_its_owner_reads_it_and_only_one_writes),
        store_test(a_newer_store_is_refused_untouched),
        store_test(another_programs_database_is_refused_untouched),
        store_test(ids_are_never_used_again),
        store_test(a_reader_follows_a_writer_and_notices_its_end),
        store_test(a_copy_is_read_in_a_folder_that_cannot_be_written),
        store_test(a_corrupt_store_is_set_aside_at_the_start),
        store_test(a_store_that_goes_bad_is_set_aside_and_recording_goes_on),
        store_test(a_store_that_is_removed_is_made_again),
        store_test(another_programs_transaction_cannot_grow_the_wal_for_ever),
        store_test(frames_that_find_the_queue_full_are_counted),
        store_test(a_backup_is_consistent_and_its_slow_reader_holds_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

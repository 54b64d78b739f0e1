/* One life of a store, lived again and again with its first, second, third... call to the disk failing. For speed it
 * tries every 23rd call; `test_store_faults 1` tries them all. */
#include <fcntl.h>
#include <glob.h>
#include <sqlite3.h>

#include "lib/log.h"
#include "store/health.h"
#include "store/profiles.h"
#include "tests/unit/faulty_disk.h"
#include "tests/unit/recording.h"

#define INTERVAL_NS (40 * NS_PER_S)

static const Retention retention = {NS_PER_MINUTE, 3 * NS_PER_MINUTE, INT64_C(1) << 30};
static int64_t stride = 23;

typedef struct {
    int64_t id;
    Recording recording;
    Frames stored; /* Those that were not counted as dropped. */
} Session;

/* Marks and the parts of a profile wait for the disk, so they come in order and with no gap. */
typedef struct {
    int64_t added, acknowledged;
} Notes;

typedef struct {
    const char *path;
    Store *store;
    Session standing, user, doomed;
    Notes notes;
    bool must_work;
} Life;

static bool worked(const Life *life, int result, const Error *error)
{
    if (result < 0 && (life->must_work || !disk_has_failed() || result == -EBADMSG))
        fail_msg("%s", error->message);
    return result >= 0;
}

static void settle(Life *life)
{
    Error error;
    if (worked(life, store_sync(life->store, &error), &error))
        life->notes.acknowledged = life->notes.added;
    worked(life, store_settle(life->store, &error), &error);
}

static void add_frame(Life *life, Session *session)
{
    int64_t dropped = store_health(life->store).dropped_frames;
    SCOPED(frame_unref) Frame *frame = recording_next(&session->recording);
    store_add_frame(life->store, session->id, frame);
    settle(life);
    if (store_health(life->store).dropped_frames == dropped)
        ARRAY_PUSH(session->stored, STEAL(frame));
    else
        assert_true(disk_has_failed() && !life->must_work);
}

static void add_notes(Life *life)
{
    int64_t number = life->notes.added++;
    store_add_mark(life->store, life->user.id, START_NS + number, number, "a mark");
    SCOPED(profile_block_unref) ProfileBlock *block = xcalloc(1, sizeof(*block));
    *block = (ProfileBlock){.references = 1, .segment = 1, .part = number, .first_ns = START_NS, .last_ns = START_NS};
    for (int i = 0; i < 400; i++)
        bytes_append(&block->samples, &number, sizeof(number));
    assert_true(store_add_profile(life->store, life->user.id, block));
}

/* What is held is the end of what was stored, and all that is not old enough to expire. */
static void check_frames(const Life *life, Store *store, const Session *session, bool rollups)
{
    SCOPED(frames_done) Frames held = {0};
    Scan scan = whole_session(session->id);
    scan.rollups = rollups;
    scan.visit = keep_frame;
    scan.context = &held;
    Error error;
    if (!worked(life, store_scan(store, &scan, &error), &error))
        return;
    int64_t intervals = 0;
    ARRAY_FOREACH (frame, held)
        intervals += (*frame)->intervals;
    assert_in_range(intervals, 0, session->stored.count);
    size_t gone = session->stored.count - intervals;
    if (gone > 0)
        assert_true(session == &life->standing &&
                    session->stored.items[gone - 1]->wall_ns < clock_ns(CLOCK_REALTIME) - retention.rollup_ns);
    if (intervals > 0)
        assert_rolled_up(&held, session->stored.items + gone, intervals);
}

static int check_part(void *parts, const ProfileBlock *block)
{
    int64_t number = (*(int64_t *)parts)++;
    assert_int_equal(block->samples.count, 400 * sizeof(number));
    for (size_t i = 0; i < block->samples.count; i += sizeof(number))
        assert_memory_equal(block->samples.items + i, &number, sizeof(number));
    return 0;
}

static int count_target(void *count, Target *target)
{
    (void)target;
    ++*(size_t *)count;
    return 0;
}

static void check_reads(const Life *life, Store *store)
{
    check_frames(life, store, &life->standing, /* rollups */ true);
    check_frames(life, store, &life->user, /* rollups */ false);

    Error error;
    SCOPED(marks_done) Marks marks = {0};
    if (worked(life, store_list_marks(store, life->user.id, &marks, &error), &error))
        assert_in_range(marks.count, life->notes.acknowledged, life->notes.added);
    ARRAY_FOREACH (mark, marks)
        assert_int_equal(mark->wall_ns, START_NS + (mark - marks.items));

    int64_t parts = 0;
    int r = store_scan_profile(store, &(ProfileScan){life->user.id, INT64_MIN, INT64_MAX, check_part, &parts}, &error);
    if (r == -ENODATA || worked(life, r, &error))
        assert_in_range(parts, life->notes.acknowledged, life->notes.added);

    size_t targets = 0;
    TargetSearch search = targets_of_session(life->user.id, count_target, &targets);
    if (worked(life, store_visit_targets(store, &search, &error), &error) && life->user.stored.count > 0)
        assert_true(targets >= life->user.stored.items[0]->roster->count);
}

/* Ends a fault that has begun. One that is still to come stays so. */
static void recover(Life *life)
{
    if (!disk_has_failed() || life->must_work)
        return;
    disk_mend();
    life->must_work = true;
}

static void begin(Life *life, StoreMode mode)
{
    Error error;
    if (worked(life, store_open(life->path, mode, retention, &life->store, &error), &error))
        return;
    recover(life);
    life->store = open_store(life->path, mode, retention);
}

static bool back_up(Life *life, const char *path)
{
    SCOPED(close) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    Error error;
    return worked(life, store_backup(life->store, fd, &error), &error);
}

static void record_and_read(Life *life)
{
    life->standing.id = start_session(life->store, "system", true);
    life->user.id = start_session(life->store, "mine", false);
    life->doomed.id = start_session(life->store, "doomed", false);
    add_frame(life, &life->standing);
    add_frame(life, &life->doomed);
    for (int i = 0; i < 3; i++) {
        add_notes(life);
        add_frame(life, &life->user);
        add_frame(life, &life->standing);
        add_frame(life, &life->standing);
    }
    Error error;
    worked(life, store_delete_session(life->store, life->doomed.id, &error), &error);
    check_reads(life, life->store);
}

/* Returns whether there is a backup. */
static bool live(Life *life, const char *copy)
{
    begin(life, STORE_SERVICE);
    record_and_read(life);
    recover(life);
    add_frame(life, &life->standing);
    recover(life);
    settle(life);
    if (life->must_work) {
        assert_false(store_health(life->store).problem);
        check_reads(life, life->store);
    }
    store_close(life->store);

    /* A lasting fault that begins from here on is still there when the store is closed. */
    begin(life, STORE_SERVICE);
    add_notes(life);
    add_frame(life, &life->user);
    bool copied = back_up(life, copy);
    store_close(life->store);
    begin(life, STORE_READ_ONLY);
    check_frames(life, life->store, &life->user, /* rollups */ false);
    store_close(life->store);
    return copied;
}

static void check_what_is_left(Life *life, const char *path)
{
    assert_intact(path);
    SCOPED(store_close) Store *store = open_store(path, STORE_SERVICE, retention);
    assert_ok(store_settle(store, &error));
    assert_true(sqlite3_memory_used() > 0);
    check_reads(life, store);
    SCOPED(session_records_done) SessionRecords sessions = {0};
    store_list_sessions(store, &sessions);
    assert_int_equal(sessions.count, 2);
    assert_int_equal(ask(path, "SELECT (SELECT total(full_bytes + rollup_bytes) FROM sessions) - "
                               "(SELECT total(full_bytes + rollup_bytes + names_bytes) FROM chunks) - "
                               "(SELECT total(length(block)) FROM base_names) - "
                               "(SELECT total(64 + length(samples)) FROM profile_blocks) + "
                               "(SELECT count(*) FROM batches)"),
                     0);
}

/* Returns how many there were. */
static size_t remove_files(const char *path, const char *pattern)
{
    SCOPED(free) char *all = xasprintf("%.*s/%s", (int)(strrchr(path, '/') - path), path, pattern);
    glob_t found = {0};
    glob(all, 0, NULL, &found);
    size_t count = found.gl_pathc;
    for (size_t i = 0; i < count; i++)
        assert_int_equal(unlink(found.gl_pathv[i]), 0);
    globfree(&found);
    return count;
}

static int count_descriptors(void)
{
    int count = 0;
    SCOPED(closedir) DIR *listing = opendir("/proc/self/fd");
    while (listing && readdir(listing))
        count++;
    return count;
}

static void life_done(Life *life)
{
    for (Session *const *session = (Session *[]){&life->standing, &life->user, &life->doomed, NULL}; *session;
         session++) {
        recording_done(&(*session)->recording);
        frames_done(&(*session)->stored);
    }
}
DEFINE_SCOPED_VALUE(Life, life_done)

/* Returns whether the fault was met. */
static bool live_with(const char *path, Fault fault, int64_t calls)
{
    time_set(START_NS, NS_PER_HOUR);
    SCOPED(life_done)
    Life life = {.path = path,
                 .standing.recording = recording_new(1, INTERVAL_NS),
                 .user.recording = recording_new(2, NS_PER_S),
                 .doomed.recording = recording_new(3, NS_PER_S)};
    SCOPED(free) char *copy = xasprintf("%s.copy", path);
    disk_break(fault, calls);
    bool copied = live(&life, copy);
    disk_mend();
    life.must_work = true;
    if (!disk_has_failed()) {
        assert_true(ask(path, "SELECT min(first_ns) FROM chunks WHERE session = 1") > START_NS + INTERVAL_NS);
        assert_true(ask(path, "SELECT min(full_bytes) = 0 AND max(full_bytes) > 0 FROM chunks WHERE session = 1"));
    }
    check_what_is_left(&life, path);
    if (copied)
        check_what_is_left(&life, copy);
    return disk_has_failed();
}

static int64_t failing_call;

static void fail_each_call(const char *path, Fault fault)
{
    int descriptors = count_descriptors();
    int64_t memory = sqlite3_memory_used();
    bool met = true;
    for (failing_call = 0; met; failing_call += stride) {
        met = live_with(path, fault, failing_call);
        assert_int_equal(count_descriptors(), descriptors);
        assert_int_equal(sqlite3_memory_used(), memory);
        assert_int_equal(remove_files(path, "*corrupt*") + remove_files(path, "*unfinished*"), 0);
        remove_files(path, "*");
    }
    assert_true(failing_call > 300);
}

static int say_how_far(void **state)
{
    print_message("it ended at call %lld\n", (long long)failing_call);
    disk_mend();
    return store_teardown(state);
}

static void each_call_fails_once(void **state)
{
    fail_each_call(*state, FAULT_ONCE);
}

static void the_disk_fails_from_each_call_on(void **state)
{
    fail_each_call(*state, FAULT_LASTING);
}

static void the_disk_is_full_from_each_call_on(void **state)
{
    fail_each_call(*state, FAULT_FULL);
}

/* Its check of every page is where a failed read looks most like damage. */
static void no_fault_at_the_start_sets_a_good_store_aside(void **state)
{
    store_close(open_store(*state, STORE_SERVICE, retention));
    bool met = true;
    for (failing_call = 0; met; failing_call++) {
        disk_break(FAULT_ONCE, failing_call);
        Store *store = NULL;
        if (store_open(*state, STORE_SERVICE, retention, &store, NULL) == 0) {
            start_session(store, "one", false);
            store_sync(store, NULL);
            disk_mend();
            store_sync(store, NULL);
            stop_session(store, "one");
            assert_ok(store_delete_session(store, ask(*state, "SELECT id FROM sessions"), &error));
        }
        met = disk_has_failed();
        store_close(store);
        assert_int_equal(remove_files(*state, "*corrupt*"), 0);
    }
}

int main(int argc, char **argv)
{
    if (argc > 1)
        stride = MAX(strtol(argv[1], NULL, 10), 1);
    disk_install();
    log_set_threshold(LOG_CRIT);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(each_call_fails_once, store_setup, say_how_far),
        cmocka_unit_test_setup_teardown(the_disk_fails_from_each_call_on, store_setup, say_how_far),
        cmocka_unit_test_setup_teardown(the_disk_is_full_from_each_call_on, store_setup, say_how_far),
        cmocka_unit_test_setup_teardown(no_fault_at_the_start_sets_a_good_store_aside, store_setup, say_how_far),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

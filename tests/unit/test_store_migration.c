/* A store of format 1 is opened again and again, with the disk failing or full from its first, second, third... call
 * on. A disk that fails for good leaves what a kill at that point does. For speed it tries every 11th call;
 * `test_store_migration 1` tries them all. */
#include "lib/log.h"
#include "store/file_lock.h"
#include "store/profiles.h"
#include "tests/unit/faulty_disk.h"
#include "tests/unit/format_1.h"
#include "tests/unit/recording.h"

/* The small cap makes for many small steps. */
static const Retention retention = {NS_PER_DAY, NS_PER_DAY, RETENTION_MIN_BYTES};
static int64_t stride = 11;

static void add_text(Bytes *answers, const char *text)
{
    bytes_append(answers, text ?: "(none)", strlen(text ?: "(none)") + 1);
}

#define ADD_VALUE(answers, value) bytes_append(answers, &(int64_t){value}, sizeof(int64_t))

static void add_target(Bytes *answers, const Target *target)
{
    add_text(answers, target->name);
    add_text(answers, target->label);
    ARRAY_FOREACH (alias, target->aliases)
        add_text(answers, *alias);
    ADD_VALUE(answers, target->kind << 1 | target->intermittent);
    ADD_VALUE(answers, target->key);
    ADD_VALUE(answers, target->columns.words[0]);
    bytes_append(answers, &target->place, sizeof(target->place));
}

static int add_frame(void *answers, const Frame *frame)
{
    ADD_VALUE(answers, frame->wall_ns);
    ADD_VALUE(answers, frame->length_ns);
    add_text(answers, frame->phase);
    for (size_t i = 0; i < frame->roster->count; i++)
        add_target(answers, frame->roster->targets[i]);
    ARRAY_FOREACH (sample, frame->samples) {
        ADD_VALUE(answers, (int64_t)sample->target << 32 | sample->column << 8 | sample->quality);
        ADD_VALUE(answers, sample->value);
    }
    return 0;
}

static int add_block(void *answers, const ProfileBlock *block)
{
    ADD_VALUE(answers, block->first_ns);
    bytes_append(answers, block->names.items, block->names.count);
    bytes_append(answers, block->samples.items, block->samples.count);
    return 0;
}

static Bytes answers_of(Store *store)
{
    Bytes answers = {0};
    SCOPED(session_records_done) SessionRecords sessions = {0};
    store_list_sessions(store, &sessions);
    ARRAY_FOREACH (session, sessions) {
        add_text(&answers, session->name);
        ADD_VALUE(&answers, session->state);
        ADD_VALUE(&answers, session->ended_ns);
        Scan scan = whole_session(session->id);
        scan.visit = add_frame;
        scan.context = &answers;
        assert_ok(store_scan(store, &scan, &error));
        SCOPED(marks_done) Marks marks = {0};
        assert_ok(store_list_marks(store, session->id, &marks, &error));
        ARRAY_FOREACH (mark, marks)
            add_text(&answers, mark->text);
        SCOPED(layouts_done) Layouts layouts = {0};
        assert_ok(store_list_layouts(store, session->id, &layouts, &error));
        ADD_VALUE(&answers, layouts.count);
        KindSet kinds;
        assert_ok(store_find_kinds(store, session->id, INT64_MIN, INT64_MAX, &kinds, &error));
        ADD_VALUE(&answers, kinds);
        int r = store_scan_profile(store, &(ProfileScan){session->id, INT64_MIN, INT64_MAX, add_block, &answers}, NULL);
        ADD_VALUE(&answers, r);
    }
    return answers;
}

static void assert_answers(const char *path, StoreMode mode, const Bytes *expected)
{
    SCOPED(store_close) Store *store = open_store(path, mode, retention);
    assert_ok(store_settle(store, &error));
    SCOPED(bytes_done) Bytes actual = answers_of(store);
    assert_int_equal(actual.count, expected->count);
    assert_true(actual.items && expected->items && memcmp(actual.items, expected->items, actual.count) == 0);
}

static Bytes read_answers(const char *path)
{
    SCOPED(store_close) Store *store = open_store(path, STORE_READ_ONLY, retention);
    return answers_of(store);
}

static void assert_converted(const char *path)
{
    assert_intact(path);
    assert_int_equal(ask(path, "SELECT count(*) FROM sqlite_schema WHERE name = 'targets'"), 0);
    assert_int_equal(ask(path, "SELECT count(*) FROM events"), 5 * ask(path, "SELECT count(*) FROM layouts"));
}

static void migrate_with_each_call_failing(const char *original, const char *folder, Fault fault)
{
    SCOPED(free) char *path = xasprintf("%s.copy", folder), *wal = xasprintf("%s-wal", path);
    copy_file(original, path);
    SCOPED(bytes_done) Bytes expected = read_answers(path);
    assert_true(expected.count > 100000);
    assert_int_equal(ask(path, "PRAGMA user_version"), 1);

    int half_converted = 0;
    bool met = true;
    for (int64_t call = 0; met; call += stride) {
        unlink(wal);
        copy_file(original, path);
        ask(path, "PRAGMA journal_mode = WAL");
        disk_break(fault, call);
        Store *store = NULL;
        int r = store_open(path, STORE_SERVICE, retention, &store, NULL);
        if (r == 0)
            store_settle(store, NULL);
        store_close(store);
        met = disk_has_failed();
        disk_mend();

        half_converted += ask(path, "SELECT count(*) = 2 FROM sqlite_schema WHERE name IN ('targets', 'names')");
        assert_answers(path, STORE_READ_ONLY, &expected);
        assert_answers(path, STORE_SERVICE, &expected);
        assert_converted(path);
    }
    assert_true(half_converted > 2);
}

static void a_kill_at_any_point_changes_no_answer(void **state)
{
    migrate_with_each_call_failing(SRCDIR "/tests/stores/format-1.db", *state, FAULT_LASTING);
}

static void a_full_disk_at_any_point_changes_no_answer(void **state)
{
    migrate_with_each_call_failing(SRCDIR "/tests/stores/format-1.db", *state, FAULT_FULL);
}

static void add_profile(Store *store, int64_t session, int64_t segment)
{
    for (int64_t part = 0; part < 10; part++) {
        SCOPED(profile_block_unref) ProfileBlock *block = xcalloc(1, sizeof(*block));
        *block = (ProfileBlock){1, segment, part, .first_ns = START_NS + part, .last_ns = START_NS + part};
        bytes_append(&block->samples, &(int64_t){100 * segment + part}, sizeof(int64_t));
        bytes_append(&block->names, "names", 5 * (part % 2));
        assert_true(store_add_profile(store, session, block));
    }
}

/* Two sessions with marks and profiles, and with names enough for a base. */
static char *make_old_store(const char *path, size_t frames)
{
    SCOPED(store_close) Store *store = open_store(path, STORE_SERVICE, RETENTION_DEFAULT);
    for (int number = 1; number <= 2; number++) {
        const char *name = number == 1 ? "system" : "mine";
        SCOPED(recording_done) Recording recording = recording_new(number, NS_PER_S);
        add_idle_cgroups(&recording, 8);
        int64_t session = start_session(store, name, number == 1);
        for (int64_t segment = 1; segment <= 3; segment++) {
            store_add_mark(store, session, clock_ns(CLOCK_REALTIME), 0, name);
            add_profile(store, session, segment);
            record(store, session, &recording, frames / 3, NULL);
        }
        stop_session(store, name);
    }
    store_close(STEAL(store));
    char *old = xasprintf("%s.old", path);
    write_as_format_1(path, old);
    return old;
}

static void so_it_is_with_several_sessions_and_profiles(void **state)
{
    SCOPED(free) char *old = make_old_store(*state, 900);
    SCOPED(bytes_done) Bytes expected = read_answers(*state);
    assert_answers(old, STORE_READ_ONLY, &expected);
    stride *= 3;
    migrate_with_each_call_failing(old, *state, FAULT_LASTING);
    stride /= 3;
}

static void a_damaged_store_of_format_1_is_salvaged_and_converted(void **state)
{
    SCOPED(free) char *old = make_old_store(*state, 900);
    SCOPED(bytes_done) Bytes expected = read_answers(old);
    zero_root_page(old, "targets_by_name");
    assert_answers(old, STORE_SERVICE, &expected);
    assert_converted(old);
    assert_true(ask(old, "SELECT set_aside != '' AND to_salvage = 0 FROM state"));
}

static void converted_data_expires_and_is_deleted(void **state)
{
    SCOPED(free) char *old = make_old_store(*state, 2400);
    SCOPED(store_close) Store *store = open_store(old, STORE_SERVICE, retention);
    assert_ok(store_delete_session(store, 2, &error) ?: store_settle(store, &error));
    assert_true(ask(old, "SELECT count(*) FROM base_names") > 0);
    time_pass(2 * NS_PER_DAY);
    assert_ok(store_settle(store, &error));
    assert_int_equal(count_data_rows(old), 0);
    assert_int_equal(ask(old, "SELECT abs(full_bytes) + abs(rollup_bytes) + layouts + marks + segments FROM sessions"),
                     0);
}

int main(int argc, char **argv)
{
    if (argc > 1)
        stride = MAX(strtol(argv[1], NULL, 10), 1);
    disk_install();
    log_set_threshold(LOG_CRIT);
    const struct CMUnitTest tests[] = {
        store_test(a_kill_at_any_point_changes_no_answer),
        store_test(a_full_disk_at_any_point_changes_no_answer),
        store_test(so_it_is_with_several_sessions_and_profiles),
        store_test(a_damaged_store_of_format_1_is_salvaged_and_converted),
        store_test(converted_data_expires_and_is_deleted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

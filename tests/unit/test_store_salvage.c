/* Damage costs what was damaged, and is never silent. An argument says how many seeded damages to try on each format;
 * `make bench` tries 500. A second one is a pattern for the names of the tests to run. */
#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>

#include "lib/log.h"
#include "lib/text.h"
#include "store/profiles.h"
#include "tests/unit/faulty_disk.h"
#include "tests/unit/format_1.h"
#include "tests/unit/recording.h"

#define SESSION 1
#define MARKS 3
#define PARTS 40
#define SECTOR 4096

static long seeds = 16;

static ProfileBlock *profile_part(int64_t part)
{
    ProfileBlock block = {.references = 1, .segment = 1, .part = part};
    block.first_ns = block.last_ns = START_NS + part * NS_PER_S;
    for (int i = 0; i < 40; i++)
        bytes_append(&block.samples, &part, sizeof(part));
    return xmemdup(&block, sizeof(block));
}

/* One session, which has batches too unless it is `stopped`. */
static Frames make_store(const char *path, size_t frames, bool stopped)
{
    SCOPED(store_close) Store *store = open_store(path, STORE_SERVICE, RETENTION_DEFAULT);
    SCOPED(recording_done) Recording recording = recording_new(1, NS_PER_S);
    add_idle_cgroups(&recording, 6);
    Frames recorded = {0};
    assert_int_equal(start_session(store, "system", true), SESSION);
    for (int64_t part = 0; part < PARTS; part++) {
        SCOPED(profile_block_unref) ProfileBlock *block = profile_part(part);
        store_add_profile(store, SESSION, block);
    }
    for (int i = 0; i < MARKS; i++) {
        store_add_mark(store, SESSION, START_NS + i, 0, "a mark");
        record(store, SESSION, &recording, frames / MARKS, &recorded);
    }
    if (stopped)
        stop_session(store, "system");
    return recorded;
}

/* Follows a scan, in which each interval must come right, or be said to be lost. */
typedef struct {
    const Frames *recorded;
    bool takes_rollups;
    size_t next, served;
    int64_t lost_since_ns, lost_until_ns; /* What has been called lost since the last frame. */
} Audit;

static uint64_t sum_of(const Frame *frame)
{
    uint64_t sum = frame->length_ns;
    ARRAY_FOREACH (sample, frame->samples)
        sum += sample->column < COLUMN_CPUS_USED ? sample->value * (8 * sample->target + sample->column + 1) : 0;
    return sum;
}

static void assert_lost_up_to(Audit *audit, size_t end)
{
    assert_true(audit->next <= end);
    for (; audit->next < end; audit->next++) {
        int64_t midpoint = frame_midpoint(audit->recorded->items[audit->next]);
        assert_true(midpoint >= audit->lost_since_ns && midpoint < audit->lost_until_ns);
    }
    audit->lost_since_ns = audit->lost_until_ns = 0;
}

static int audit_frame(void *context, const Frame *frame)
{
    Audit *audit = context;
    Frame *const *recorded = audit->recorded->items;
    size_t last = audit->next;
    while (last < audit->recorded->count && recorded[last]->wall_ns != frame->wall_ns)
        last++;
    assert_true(last < audit->recorded->count && last + 1 >= frame->intervals);
    assert_lost_up_to(audit, last + 1 - frame->intervals);
    /* Nothing here is old enough to expire. */
    assert_true(audit->takes_rollups || !frame->spreads);
    if (!frame->spreads)
        assert_same_frame(frame, recorded[last]);
    uint64_t sum = 0;
    for (; audit->next <= last; audit->next++)
        sum += sum_of(recorded[audit->next]);
    assert_int_equal(sum_of(frame), sum);
    audit->served += frame->intervals;
    return 0;
}

static int audit_loss(void *context, int64_t since_ns, int64_t until_ns)
{
    Audit *audit = context;
    audit->lost_since_ns = audit->lost_since_ns ?: since_ns;
    audit->lost_until_ns = until_ns;
    return 0;
}

/* Returns how many intervals are served. An error is not a wrong answer, but serves none. */
static size_t audit_scan(Store *store, const Frames *recorded, size_t from, bool rollups)
{
    Audit audit = {.recorded = recorded, .takes_rollups = rollups, .next = from};
    Scan scan = {SESSION,
                 from ? frame_midpoint(recorded->items[from]) : INT64_MIN,
                 INT64_MAX,
                 rollups,
                 .visit = audit_frame,
                 .lost = audit_loss,
                 .context = &audit};
    /* Callers look the session up first, and say so if there is none. */
    SCOPED(session_record_done) SessionRecord session = {0};
    if (!store_get_session(store, SESSION, &session) || store_scan(store, &scan, NULL) < 0)
        return 0;
    assert_lost_up_to(&audit, recorded->count);
    return audit.served;
}

static void audit_marks(Store *store)
{
    SCOPED(marks_done) Marks marks = {0};
    SCOPED(session_record_done) SessionRecord session = {0};
    if (!store_get_session(store, SESSION, &session) || store_list_marks(store, SESSION, &marks, NULL) < 0)
        return;
    ARRAY_FOREACH (mark, marks) {
        assert_string_equal(mark->text, "a mark");
        assert_in_range(mark->wall_ns, START_NS, START_NS + MARKS - 1);
    }
    assert_true(marks.count == MARKS || status_number(store, "lost_records") > 0);
}

/* Returns how many intervals are served in full. */
static size_t audit(Store *store, const Frames *recorded, uint64_t *random)
{
    audit_scan(store, recorded, random_below(random, recorded->count), /* rollups */ true);
    audit_scan(store, recorded, 0, /* rollups */ true);
    audit_marks(store);
    return audit_scan(store, recorded, 0, /* rollups */ false);
}

/* A flipped bit or a zeroed sector, anywhere in the first `bytes` of the file. */
static void damage(int fd, off_t bytes, bool sector, uint64_t *random)
{
    static const char zeros[SECTOR];
    off_t offset = random_below(random, bytes);
    uint8_t byte;
    assert_int_equal(pread(fd, &byte, 1, offset), 1);
    byte ^= 1 << random_below(random, 8);
    if (sector)
        assert_true(pwrite(fd, zeros, MIN(SECTOR, bytes - offset / SECTOR * SECTOR), offset / SECTOR * SECTOR) > 0);
    else
        assert_int_equal(pwrite(fd, &byte, 1, offset), 1);
}

static void remove_with_siblings(const char *path)
{
    SCOPED(free) char *pattern = xasprintf("%s*", path);
    glob_t found = {0};
    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        assert_int_equal(unlink(found.gl_pathv[i]), 0);
    globfree(&found);
}

static char *path_beside(const char *path)
{
    return xasprintf("%.*s/damaged.db", (int)(strrchr(path, '/') - path), path);
}

/* Half of the damage comes while the service runs, when its check at the start cannot find it. Returns how many
 * intervals are served in the end, with no step but asking. */
static size_t serve_damaged(const char *sound, const Frames *recorded, uint64_t seed, off_t within)
{
    SCOPED(free) char *path = path_beside(sound);
    remove_with_siblings(path);
    copy_file(sound, path);
    SCOPED(close) int fd = open(path, O_RDWR | O_CLOEXEC);
    uint64_t random = seed;
    bool running = seed % 4 >= 2;
    SCOPED(store_close) Store *store = NULL;
    if (running) {
        store = open_store(path, STORE_SERVICE, RETENTION_DEFAULT);
        assert_ok(store_settle(store, &error));
    }
    damage(fd, within ?: lseek(fd, 0, SEEK_END), /* sector */ seed % 2, &random);
    if (!running && store_open(path, STORE_READ_ONLY, RETENTION_DEFAULT, &store, NULL) == 0) {
        audit(store, recorded, &random);
        store_close(STEAL(store));
    }
    if (!running && store_open(path, STORE_SERVICE, RETENTION_DEFAULT, &store, NULL) < 0)
        return 0;
    audit(store, recorded, &random);
    store_settle(store, NULL);
    size_t served = audit(store, recorded, &random);
    SCOPED(json_decref) json_t *status = store_status(store);
    if (served < recorded->count)
        assert_true(json_array_size(json_object_get(status, "lost")) > 0 || json_get_string(status, "problem") ||
                    json_get_integer(status, "lost_records") > 0 || json_get_integer(status, "lost_before_ns") > 0);
    return served;
}

static uint64_t current_seed;

static int say_which_seed(void **state)
{
    print_message("it ended at seed %llu\n", (unsigned long long)current_seed);
    disk_mend();
    return store_teardown(state);
}

static void try_seeds(const char *path, const Frames *recorded, const char *title)
{
    long mostly_served = 0, whole = 0;
    for (current_seed = 0; current_seed < (uint64_t)seeds; current_seed++) {
        size_t served = serve_damaged(path, recorded, current_seed, 0);
        mostly_served += served >= 0.95 * recorded->count;
        whole += served == recorded->count;
    }
    print_message("%s: %ld of %ld kept 95%%\n", title, mostly_served, seeds);
    assert_true(whole < seeds && mostly_served >= 0.7 * seeds);
}

#define LONG_HISTORY 24000

static void seeded_damage_is_never_silent_and_costs_little(void **state)
{
    SCOPED(frames_done) Frames recorded = make_store(*state, LONG_HISTORY, /* stopped */ false);
    try_seeds(*state, &recorded, "format 2");
}

static void seeded_damage_after_a_migration_is_no_worse(void **state)
{
    SCOPED(frames_done) Frames recorded = make_store(*state, LONG_HISTORY, /* stopped */ true);
    SCOPED(free) char *old = xasprintf("%s.old", (char *)*state);
    write_as_format_1(*state, old);
    Store *store = open_store(old, STORE_SERVICE, RETENTION_DEFAULT);
    assert_ok(store_settle(store, &error));
    store_close(store);
    try_seeds(old, &recorded, "migrated");
}

/* The first pages have the schema and each table's root, and in so small a store most of the small rows. */
static void damage_to_the_small_tables_is_never_silent(void **state)
{
    SCOPED(frames_done) Frames recorded = make_store(*state, 900, /* stopped */ false);
    off_t within = 2048 * (1 + ask(*state, "SELECT max(rootpage) FROM sqlite_schema"));
    for (current_seed = 0; current_seed < 8 * (uint64_t)seeds; current_seed++)
        serve_damaged(*state, &recorded, current_seed, within);
}

static void assert_whole(Store *store, const Frames *recorded)
{
    assert_int_equal(audit(store, recorded, &(uint64_t){1}), recorded->count);
}

static void a_changed_value_deletes_nothing(void **state)
{
    static const char *const edits[] = {
        "UPDATE state SET clock_ns = clock_ns + (1 << 58)",
        "UPDATE batches SET clock_ns = clock_ns + (1 << 58) WHERE position = (SELECT max(position) FROM batches)",
        "UPDATE sessions SET name = NULL",
        "UPDATE chunks SET clock_ns = clock_ns - (1 << 58) WHERE position = (SELECT min(position) FROM chunks)",
        "UPDATE profile_segments SET clock_ns = clock_ns - (1 << 58)",
    };
    SCOPED(frames_done) Frames recorded = make_store(*state, 3000, /* stopped */ false);
    SCOPED(free) char *path = path_beside(*state);
    for (size_t i = 0; i < LENGTH_OF(edits); i++) {
        remove_with_siblings(path);
        copy_file(*state, path);
        ask(path, edits[i]);
        SCOPED(store_close) Store *store = open_store(path, STORE_SERVICE, RETENTION_DEFAULT);
        store_settle(store, NULL);
        assert_ok(store_settle(store, &error));
        assert_true(audit(store, &recorded, &(uint64_t){1}) >= recorded.count - 300);
        SCOPED(json_decref) json_t *status = store_status(store);
        assert_non_null(json_get_string(status, "set_aside"));
    }
}

static void a_session_whose_record_is_lost_keeps_its_data(void **state)
{
    SCOPED(frames_done) Frames recorded = make_store(*state, 900, /* stopped */ false);
    zero_root_page(*state, "sessions");
    SCOPED(store_close) Store *store = open_store(*state, STORE_SERVICE, RETENTION_DEFAULT);
    SCOPED(session_record_done) SessionRecord session = {0};
    assert_true(store_find_session(store, "salvaged-1", &session));
    assert_true(session.owner == 0 && !session.standing);
    assert_whole(store, &recorded);
    assert_int_equal(start_session(store, "system", true), SESSION + 1);
}

typedef struct {
    int64_t sound, unsound;
} PartCounts;

static int count_part(void *context, const ProfileBlock *block)
{
    PartCounts *counts = context;
    SCOPED(profile_block_unref) ProfileBlock *expected = profile_part(block->part);
    bool sound = block->samples.count == expected->samples.count &&
                 memcmp(block->samples.items, expected->samples.items, block->samples.count) == 0;
    counts->sound += sound;
    counts->unsound += !sound && block->samples.count > 0;
    return 0;
}

static PartCounts count_parts(Store *store, int64_t until_ns)
{
    PartCounts counts = {0};
    assert_ok(store_scan_profile(store, &(ProfileScan){SESSION, INT64_MIN, until_ns, count_part, &counts}, &error));
    return counts;
}

static void a_lost_part_of_a_profile_leaves_one_that_cannot_be_read(void **state)
{
    SCOPED(frames_done) Frames recorded = make_store(*state, 30, /* stopped */ true);
    ask(*state, "DELETE FROM profile_blocks WHERE part = 30");
    SCOPED(store_close) Store *store = open_store(*state, STORE_SERVICE, RETENTION_DEFAULT);
    ProfileScan scan = {SESSION, INT64_MIN, INT64_MAX, count_part, &(PartCounts){0}};
    assert_int_equal(store_scan_profile(store, &scan, NULL), -EBADMSG);
    assert_ok(store_settle(store, &error));
    PartCounts all = count_parts(store, INT64_MAX), early = count_parts(store, START_NS + 20 * NS_PER_S);
    assert_true(all.sound == PARTS - 1 && all.unsound == 1 && early.sound == 20 && early.unsound == 0);
    assert_int_equal(status_number(store, "lost_records"), 1);
}

/* A disk that fails for good leaves what a crash at that point does. The damaged index costs nothing. */
static void a_salvage_that_is_cut_short_goes_on_at_the_next_start(void **state)
{
    const Retention small_steps = {NS_PER_DAY, NS_PER_DAY, 4 * RETENTION_MIN_BYTES};
    SCOPED(frames_done) Frames recorded = make_store(*state, 1500, /* stopped */ false);
    zero_root_page(*state, "layouts_by_session");
    SCOPED(free) char *path = path_beside(*state), *copy = xasprintf("%s.copy", path);
    int unfinished = 0;
    bool met = true;
    for (current_seed = 0; met; current_seed += seeds >= 500 ? 1 : 29) {
        remove_with_siblings(path);
        copy_file(*state, path);
        disk_break(current_seed % 2 ? FAULT_LASTING : FAULT_ONCE, current_seed);
        Store *store = NULL;
        int r = store_open(path, STORE_SERVICE, small_steps, &store, NULL);
        if (r == 0)
            store_settle(store, NULL);
        store_close(STEAL(store));
        met = disk_has_failed();
        disk_mend();

        r = store_open(path, STORE_READ_ONLY, small_steps, &store, NULL);
        SCOPED(json_decref) json_t *status = r == 0 ? store_status(store) : NULL;
        if (json_get_bool(status, "salvaging")) {
            unfinished++;
            assert_whole(store, &recorded);
            SCOPED(close) int fd = open(copy, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
            assert_ok(store_backup(store, fd, &error));
            SCOPED(store_close) Store *backup = open_store(copy, STORE_READ_ONLY, small_steps);
            assert_whole(backup, &recorded);
            assert_int_equal(count_parts(backup, INT64_MAX).sound, PARTS);
        }
        store_close(store);
        store = open_store(path, STORE_SERVICE, small_steps);
        assert_ok(store_settle(store, &error));
        assert_whole(store, &recorded);
        assert_int_equal(count_parts(store, INT64_MAX).sound, PARTS);
        store_close(store);
        assert_true(ask(path, "SELECT set_aside != '' AND to_salvage = 0 FROM state"));
    }
    assert_true(unfinished > 2);
}

int main(int argc, char **argv)
{
    if (argc > 1)
        seeds = MAX(strtol(argv[1], NULL, 10), 1);
    if (argc > 2)
        cmocka_set_test_filter(argv[2]);
    disk_install();
    log_set_threshold(getenv("VERBOSE") ? LOG_DEBUG : LOG_CRIT);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(seeded_damage_is_never_silent_and_costs_little, store_setup, say_which_seed),
        cmocka_unit_test_setup_teardown(seeded_damage_after_a_migration_is_no_worse, store_setup, say_which_seed),
        cmocka_unit_test_setup_teardown(damage_to_the_small_tables_is_never_silent, store_setup, say_which_seed),
        cmocka_unit_test_setup_teardown(a_salvage_that_is_cut_short_goes_on_at_the_next_start, store_setup,
                                        say_which_seed),
        store_test(a_changed_value_deletes_nothing),
        store_test(a_session_whose_record_is_lost_keeps_its_data),
        store_test(a_lost_part_of_a_profile_leaves_one_that_cannot_be_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "tests/unit/recording.h"

#include <fcntl.h>
#include <ftw.h>
#include <sqlite3.h>
#include <sys/sendfile.h>

#include "lib/text.h"

enum {
    CYCLES,
    FAULTS,
    RARE,
    GAUGE,
    WILD,
    COLUMN_COUNT
};

void frames_done(Frames *frames)
{
    ARRAY_FOREACH (frame, *frames)
        frame_unref(*frame);
    free(frames->items);
    *frames = (Frames){0};
}

static uint32_t add_target(Recording *recording, Target *target)
{
    for (int column = 0; column < COLUMN_COUNT; column++)
        columns_add(&target->columns, column);
    return builder_add_target(recording->builder, target);
}

static uint32_t add_cgroup(Recording *recording)
{
    SCOPED(free) char *name = xasprintf("/pods/pod-%u", recording->named++);
    Target *target = target_new(TARGET_CGROUP, name);
    target->key = UINT64_MAX - recording->named;
    target->intermittent = recording->named % 3 == 0;
    if (recording->named % 2)
        strings_add(&target->aliases, "an \"alias\" \xc3\xa9");
    return add_target(recording, target);
}

Recording recording_new(uint64_t seed, int64_t interval_ns)
{
    static const char *const names[] = {"cycles", "page-faults", "major-faults", "memory.current", "wild"};
    Recording recording = {.random = seed, .layout = layout_new()};
    recording.layout->interval_ns = interval_ns;
    recording.layout->boot_id = xstrdup("a-boot");
    for (int i = 0; i < COLUMN_COUNT; i++)
        ARRAY_PUSH(recording.layout->columns,
                   (Column){.name = xstrdup(names[i]), .unit = xstrdup(""), .scale = 1, .gauge = i == GAUGE});
    recording.builder = builder_new(recording.layout);

    Target *cpu = target_new(TARGET_CPU, "7");
    cpu->place = (CpuPlace){.cpu = 7, .core = 3, .die = 2, .socket = 1, .node = -1};
    add_target(&recording, cpu);
    for (int i = 0; i < 6; i++)
        ARRAY_PUSH(recording.cgroups, add_cgroup(&recording));
    return recording;
}

void add_idle_cgroups(Recording *recording, int count)
{
    for (int i = 0; i < count; i++) {
        SCOPED(free) char *name = xasprintf("/system.slice/a-service-that-does-nothing-%d.service", i);
        Target *target = target_new(TARGET_CGROUP, name);
        target->label = xstrdup(strrchr(name, '/') + 1);
        add_target(recording, target);
    }
}

void recording_done(Recording *recording)
{
    builder_free(recording->builder);
    layout_unref(recording->layout);
    free(recording->cgroups.items);
}

static bool chance(Recording *recording, unsigned one_in)
{
    return random_below(&recording->random, one_in) == 0;
}

static void add_samples(Recording *recording, uint32_t target)
{
    uint64_t *random = &recording->random;
    uint64_t cycles = 1000000000 + random_below(random, 1 << 24);
    Tally tally = {0};
    tally_add(&tally, cycles, 1000000, chance(recording, 3) ? 250000 * random_below(random, 4) : 1000000);
    tally.missing |= chance(recording, 40);
    builder_add_tally(recording->builder, target, CYCLES, &tally);
    builder_add_exact(recording->builder, target, FAULTS, random_below(random, 30));
    if (chance(recording, 100))
        builder_add_unknown(recording->builder, target, RARE);
    if (chance(recording, 10))
        builder_add_exact(recording->builder, target, GAUGE, 4096 * random_below(random, 3));
    if (chance(recording, 20)) {
        uint64_t wild = random_next(random);
        builder_add_exact(recording->builder, target, WILD, wild >> random_below(random, 64));
    }
    if (target != 0)
        builder_add_cpus_used(recording->builder, target, (uint64_t[]){0, UINT64_C(1) << random_below(random, 64)}, 2);
}

Frame *recording_next(Recording *recording)
{
    static const char *const phases[] = {NULL, "load", "", "'; DROP TABLE marks; \xe2\x82\xac"};
    uint64_t *random = &recording->random;
    if (chance(recording, 15)) {
        uint32_t *place = &recording->cgroups.items[random_below(random, recording->cgroups.count)];
        builder_retire_target(recording->builder, *place);
        *place = add_cgroup(recording);
    }
    if (chance(recording, 90))
        recording->phase = phases[random_below(random, LENGTH_OF(phases))];
    recording->repeat += chance(recording, 300);
    add_samples(recording, 0);
    ARRAY_FOREACH (cgroup, recording->cgroups)
        if (*cgroup % 4 != 0)
            add_samples(recording, *cgroup);

    Frame *frame = builder_finish(recording->builder);
    frame->length_ns = recording->layout->interval_ns - 50000 + random_below(random, 100000);
    time_pass(frame->length_ns);
    frame->monotonic_ns = clock_ns(CLOCK_MONOTONIC);
    frame->wall_ns = clock_ns(CLOCK_REALTIME) + random_below(random, 200);
    frame->phase = xstrdup(recording->phase);
    frame->repeat = recording->repeat;
    return frame;
}

int64_t start_session(Store *store, const char *name, bool standing)
{
    SCOPED(session_record_done)
    SessionRecord session = {.name = xstrdup(name),
                             .owner = 1000,
                             .standing = standing,
                             .started_ns = clock_ns(CLOCK_REALTIME),
                             .details = json_pack("{ss}", "kept", "as it is")};
    store_save_session(store, &session);
    return session.id;
}

void stop_session(Store *store, const char *name)
{
    SCOPED(session_record_done) SessionRecord session = {0};
    assert_true(store_find_session(store, name, &session));
    session.state = SESSION_STOPPED;
    session.ended_ns = clock_ns(CLOCK_REALTIME);
    store_save_session(store, &session);
    assert_ok(store_settle(store, &error));
}

void record(Store *store, int64_t session, Recording *recording, size_t count, Frames *kept)
{
    for (size_t i = 1; i <= count; i++) {
        SCOPED(frame_unref) Frame *frame = recording_next(recording);
        store_add_frame(store, session, frame);
        if (kept)
            ARRAY_PUSH(*kept, STEAL(frame));
        if (i % 23 == 0 || i == count)
            assert_ok(store_sync(store, &error));
    }
}

int keep_frame(void *context, const Frame *frame)
{
    Frame *copy = *ARRAY_PUSH(*(Frames *)context, frame_new(frame->layout, frame->roster));
    copy->wall_ns = frame->wall_ns;
    copy->monotonic_ns = frame->monotonic_ns;
    copy->length_ns = frame->length_ns;
    copy->phase = xstrdup(frame->phase);
    copy->repeat = frame->repeat;
    copy->intervals = frame->intervals;
    ARRAY_FOREACH (sample, frame->samples)
        ARRAY_PUSH(copy->samples, *sample);
    if (frame->spreads)
        copy->spreads = xmemdup(frame->spreads, frame->samples.count * sizeof(Spread));
    if (frame->present_ns)
        copy->present_ns = xmemdup(frame->present_ns, frame->roster->count * sizeof(int64_t));
    return 0;
}

Frames scan_frames(Store *store, Scan scan)
{
    Frames frames = {0};
    scan.visit = keep_frame;
    scan.context = &frames;
    assert_ok(store_scan(store, &scan, &error));
    return frames;
}

int count_intervals(void *context, const Frame *frame)
{
    *(int64_t *)context += frame->intervals;
    return 0;
}

Scan whole_session(int64_t session)
{
    return (Scan){.session = session, .since_ns = INT64_MIN, .until_ns = INT64_MAX};
}

static void assert_same_target(const Target *actual, const Target *expected)
{
    assert_int_equal(actual->id, expected->id);
    assert_int_equal(actual->kind, expected->kind);
    assert_string_equal(actual->name, expected->name);
    assert_int_equal(actual->key, expected->key);
    assert_int_equal(actual->parent, expected->parent);
    assert_int_equal(actual->intermittent, expected->intermittent);
    assert_int_equal(actual->aliases.count, expected->aliases.count);
    for (size_t i = 0; i < expected->aliases.count; i++)
        assert_string_equal(actual->aliases.items[i], expected->aliases.items[i]);
    assert_memory_equal(&actual->place, &expected->place, sizeof(CpuPlace));
    assert_memory_equal(&actual->columns, &expected->columns, sizeof(ColumnSet));
}

static void assert_same_sample(const Sample *actual, const Sample *expected)
{
    assert_int_equal(actual->target, expected->target);
    assert_int_equal(actual->column, expected->column);
    assert_int_equal(actual->quality, expected->quality);
    assert_int_equal(actual->coverage, expected->coverage);
    assert_int_equal(actual->count, expected->count);
    assert_int_equal(actual->value, expected->value);
}

static void assert_same_end(const Frame *actual, const Frame *expected)
{
    assert_int_equal(actual->wall_ns, expected->wall_ns);
    assert_int_equal(actual->monotonic_ns, expected->monotonic_ns);
    assert_int_equal(actual->repeat, expected->repeat);
    assert_true(text_equal(actual->phase, expected->phase));
    assert_int_equal(actual->layout->interval_ns, expected->layout->interval_ns);
}

void assert_same_frame(const Frame *actual, const Frame *expected)
{
    assert_same_end(actual, expected);
    assert_int_equal(actual->length_ns, expected->length_ns);
    assert_int_equal(actual->intervals, 1);
    assert_null(actual->spreads);
    assert_null(actual->present_ns);
    assert_int_equal(actual->roster->count, expected->roster->count);
    for (size_t i = 0; i < expected->roster->count; i++)
        assert_same_target(actual->roster->targets[i], expected->roster->targets[i]);
    assert_int_equal(actual->samples.count, expected->samples.count);
    for (size_t i = 0; i < expected->samples.count; i++)
        assert_same_sample(&actual->samples.items[i], &expected->samples.items[i]);
}

void assert_same_frames(const Frames *actual, Frame *const *expected, size_t count)
{
    assert_int_equal(actual->count, count);
    for (size_t i = 0; i < count; i++)
        assert_same_frame(actual->items[i], expected[i]);
}

static bool in_roster(const Frame *frame, uint32_t target)
{
    for (size_t i = 0; i < frame->roster->count; i++)
        if (frame->roster->targets[i]->id == target)
            return true;
    return false;
}

static const Sample *find_sample(const Frame *frame, const Sample *like)
{
    ARRAY_FOREACH (sample, frame->samples)
        if (sample->target == like->target && sample->column == like->column)
            return sample;
    return NULL;
}

/* Works one series of a rollup out the slow way. */
static void assert_sum(const Sample *actual, const Spread *spread, Frame *const *frames, size_t count)
{
    const Sample zero = {.coverage = COVERAGE_FULL};
    Sample sum = {.target = actual->target, .column = actual->column};
    unsigned __int128 coverage = 0;
    uint64_t sampled_ns = 0, lowest = UINT64_MAX, highest = 0, samples = 0, seen = 0;
    for (size_t i = 0; i < count; i++) {
        const Sample *found = find_sample(frames[i], actual), *sample = found ?: &zero;
        if (!in_roster(frames[i], actual->target) || (!found && actual->column == GAUGE))
            continue;
        sum.quality = seen++ ? quality_of_sum(sum.quality, sample->quality) : sample->quality;
        sum.count = actual->column >= COLUMN_CPUS_USED ? sum.count | sample->count : sum.count + sample->count;
        sum.value = actual->column >= COLUMN_CPUS_USED ? sum.value | sample->value : sum.value + sample->value;
        samples += found != NULL;
        sampled_ns += found ? frames[i]->length_ns : 0;
        coverage += found ? (unsigned __int128)found->coverage * frames[i]->length_ns : 0;
        if (sample->quality != QUALITY_UNKNOWN) {
            lowest = MIN(lowest, sample->value);
            highest = MAX(highest, sample->value);
        }
    }
    assert_int_equal(spread->samples, samples);
    sum.coverage = coverage / MAX(sampled_ns, 1);
    assert_same_sample(actual, &sum);
    assert_int_equal(spread->lowest, MIN(lowest, highest));
    assert_int_equal(spread->highest, highest);
}

static void assert_rollup(const Frame *rollup, Frame *const *frames)
{
    size_t count = rollup->intervals;
    assert_same_end(rollup, frames[count - 1]);
    int64_t length_ns = 0;
    for (size_t i = 0; i < count; i++) {
        length_ns += frames[i]->length_ns;
        assert_int_equal(frame_midpoint(frames[i]) / NS_PER_MINUTE, frame_midpoint(rollup) / NS_PER_MINUTE);
        assert_true(text_equal(frames[i]->phase, rollup->phase) && frames[i]->repeat == rollup->repeat);
        ARRAY_FOREACH (sample, frames[i]->samples)
            assert_non_null(find_sample(rollup, sample));
        for (size_t j = 0; j < frames[i]->roster->count; j++)
            assert_true(in_roster(rollup, frames[i]->roster->targets[j]->id));
    }
    assert_int_equal(rollup->length_ns, length_ns);
    for (size_t j = 0; j < rollup->roster->count; j++) {
        int64_t present_ns = 0;
        for (size_t i = 0; i < count; i++)
            present_ns += in_roster(frames[i], rollup->roster->targets[j]->id) ? frames[i]->length_ns : 0;
        assert_int_equal(rollup->present_ns ? rollup->present_ns[j] : length_ns, present_ns);
    }
    for (size_t i = 0; i < rollup->samples.count; i++)
        assert_sum(&rollup->samples.items[i], &rollup->spreads[i], frames, count);
}

void assert_rolled_up(const Frames *actual, Frame *const *expected, size_t count)
{
    size_t next = 0;
    ARRAY_FOREACH (frame, *actual) {
        assert_in_range((*frame)->intervals, 1, count - next);
        if ((*frame)->spreads)
            assert_rollup(*frame, expected + next);
        else
            assert_same_frame(*frame, expected[next]);
        next += (*frame)->intervals;
    }
    assert_int_equal(next, count);
}

int store_setup(void **state)
{
    time_set(START_NS, NS_PER_HOUR);
    /* Days pass in a moment here, and a disk would be synced for each half minute of them. */
    SCOPED(free) char *folder = xasprintf("%s/pmud-test-XXXXXX", access("/dev/shm", W_OK) == 0 ? "/dev/shm" : "/tmp");
    if (!mkdtemp(folder))
        return -1;
    *state = xasprintf("%s/a ?#%%20.db", folder);
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status;
    (void)type;
    (void)place;
    return remove(path);
}

int store_teardown(void **state)
{
    SCOPED(free) char *folder = *state;
    *strrchr(folder, '/') = '\0';
    return nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

Store *open_store(const char *path, StoreMode mode, Retention retention)
{
    Store *store = NULL;
    assert_ok(store_open(path, mode, retention, &store, &error));
    return store;
}

int64_t ask(const char *path, const char *sql)
{
    sqlite3 *db;
    sqlite3_stmt *statement;
    assert_int_equal(sqlite3_open_v2(path, &db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, NULL), SQLITE_OK);
    sqlite3_busy_timeout(db, 10000);
    sqlite3_db_config(db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    if (sqlite3_prepare_v2(db, sql, -1, &statement, NULL) != SQLITE_OK)
        fail_msg("%s: %s", sql, sqlite3_errmsg(db));
    int result = sqlite3_step(statement);
    assert_true(result == SQLITE_ROW || result == SQLITE_DONE);
    int64_t value = sqlite3_column_int64(statement, 0);
    sqlite3_finalize(statement);
    sqlite3_close(db);
    return value;
}

void assert_intact(const char *path)
{
    assert_int_equal(ask(path, "SELECT group_concat(integrity_check) = 'ok' FROM pragma_integrity_check"), 1);
}

int64_t count_data_rows(const char *path)
{
    static const char *const tables[] = {"layouts",          "marks",          "batches",      "chunks",
                                         "full_blocks",      "names",          "full_names",   "base_names",
                                         "profile_segments", "profile_blocks", "rollup_blocks"};
    int64_t rows = 0;
    for (size_t i = 0; i < LENGTH_OF(tables); i++) {
        SCOPED(free) char *sql = xasprintf("SELECT count(*) FROM %s", tables[i]);
        rows += ask(path, sql);
    }
    return rows;
}

void zero_root_page(const char *path, const char *table)
{
    SCOPED(free) char *sql = xasprintf("SELECT rootpage FROM sqlite_schema WHERE name = '%s'", table);
    static const char zeros[2048];
    off_t offset = (ask(path, sql) - 1) * (off_t)sizeof(zeros);
    SCOPED(close) int fd = open(path, O_WRONLY | O_CLOEXEC);
    assert_int_equal(pwrite(fd, zeros, sizeof(zeros), offset), sizeof(zeros));
}

void copy_file(const char *from, const char *to)
{
    SCOPED(close)
    int source = open(from, O_RDONLY | O_CLOEXEC), copy = open(to, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    assert_true(sendfile(copy, source, NULL, 1 << 30) >= 0);
}

int64_t status_number(Store *store, const char *name)
{
    SCOPED(json_decref) json_t *status = store_status(store);
    assert_non_null(json_object_get(status, name));
    return json_get_integer(status, name);
}

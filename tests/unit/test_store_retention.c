/* What leaves the store. It stays within its cap, and a shutdown does not wait for expiry. */
#include <sys/mman.h>

#include "store/file_lock.h"
#include "tests/unit/recording.h"

#define CAP RETENTION_MIN_BYTES

static const Retention short_lived = {2 * NS_PER_HOUR, 6 * NS_PER_HOUR, INT64_C(1) << 30};
static const Retention capped = {400 * NS_PER_DAY, 400 * NS_PER_DAY, CAP};

/* The status has the midpoint of the oldest interval, and these last 10 s. */
static int64_t age_of(Store *store, const char *oldest)
{
    return clock_ns(CLOCK_REALTIME) - status_number(store, oldest) + 5 * NS_PER_S;
}

/* What is held must be the end of what was recorded, with no hole. Returns how many intervals that is. */
static size_t assert_holds_the_end(Store *store, int64_t session, const Frames *recorded)
{
    SCOPED(frames_done) Frames held = scan_frames(store, whole_session(session));
    size_t intervals = 0;
    ARRAY_FOREACH (frame, held)
        intervals += (*frame)->intervals;
    assert_in_range(intervals, 1, recorded->count);
    assert_rolled_up(&held, recorded->items + recorded->count - intervals, intervals);
    return intervals;
}

static int count_target(void *count, Target *target)
{
    (void)target;
    ++*(int64_t *)count;
    return 0;
}

static int64_t count_targets(Store *store, int64_t session)
{
    int64_t count = 0;
    TargetSearch search = targets_of_session(session, count_target, &count);
    assert_ok(store_visit_targets(store, &search, &error));
    return count;
}

static void frames_expire_first_and_rollups_later(void **state)
{
    SCOPED(store_close) Store *store = open_store(*state, STORE_SERVICE, short_lived);
    SCOPED(recording_done) Recording recording = recording_new(1, 10 * NS_PER_S), own = recording_new(2, NS_PER_S);
    SCOPED(frames_done) Frames recorded = {0}, owned = {0};
    int64_t standing = start_session(store, "system", true), user = start_session(store, "mine", false);
    record(store, standing, &recording, 4 * 360, &recorded);
    assert_ok(store_settle(store, &error));
    assert_in_range(age_of(store, "oldest_full_ns"), 2 * NS_PER_HOUR, 3 * NS_PER_HOUR);
    assert_int_equal(assert_holds_the_end(store, standing, &recorded), recorded.count);

    record(store, standing, &recording, 6 * 360, &recorded);
    assert_ok(store_settle(store, &error));
    assert_in_range(age_of(store, "oldest_rollup_ns"), 6 * NS_PER_HOUR, 7 * NS_PER_HOUR);
    assert_in_range(assert_holds_the_end(store, standing, &recorded), 6 * 360, 7 * 360);

    record(store, user, &own, 100, &owned);
    stop_session(store, "mine");
    time_pass(1000 * NS_PER_DAY);
    assert_ok(store_settle(store, &error));
    SCOPED(frames_done)
    Frames none = scan_frames(store, whole_session(standing)), all = scan_frames(store, whole_session(user));
    assert_int_equal(none.count, 0);
    assert_same_frames(&all, owned.items, owned.count);
}

static void targets_layouts_and_marks_go_with_their_data(void **state)
{
    SCOPED(store_close) Store *store = open_store(*state, STORE_SERVICE, short_lived);
    SCOPED(recording_done) Recording old = recording_new(1, 10 * NS_PER_S), new = recording_new(2, 10 * NS_PER_S);
    SCOPED(frames_done) Frames recorded = {0};
    int64_t session = start_session(store, "system", true);
    store_add_mark(store, session, clock_ns(CLOCK_REALTIME), 0, "old");
    add_idle_cgroups(&old, 20);
    record(store, session, &old, 360, &recorded);
    record(store, session, &new, 20 * 360, &recorded);
    store_add_mark(store, session, clock_ns(CLOCK_REALTIME), 0, "new");
    assert_ok(store_settle(store, &error));

    size_t held = assert_holds_the_end(store, session, &recorded);
    const Roster *first = recorded.items[recorded.count - held]->roster;
    int64_t joined_later = new.named - first->targets[first->count - 1]->id;
    assert_in_range(count_targets(store, session) - joined_later, first->count, first->count + 2);
    assert_int_equal(ask(*state, "SELECT count(*) FROM layouts"), 1);
    SCOPED(marks_done) Marks marks = {0};
    assert_ok(store_list_marks(store, session, &marks, &error));
    assert_int_equal(marks.count, 1);
    assert_string_equal(marks.items[0].text, "new");

    record(store, session, &new, 1, NULL);
    stop_session(store, "system");
    time_pass(NS_PER_DAY);
    assert_ok(store_settle(store, &error));
    assert_int_equal(count_data_rows(*state), 0);
    assert_int_equal(ask(*state, "SELECT abs(full_bytes) + abs(rollup_bytes) FROM sessions"), 0);
}

static void a_clock_far_in_the_future_expires_nothing(void **state)
{
    SCOPED(recording_done) Recording recording = recording_new(3, NS_PER_MINUTE);
    SCOPED(frames_done) Frames recorded = {0};
    int64_t session = 0;
    for (int start = 0; start < 3; start++) {
        SCOPED(store_close) Store *store = open_store(*state, STORE_SERVICE, RETENTION_DEFAULT);
        session = session ?: start_session(store, "system", true);
        record(store, session, &recording, 300, &recorded);
        time_step_wall(3650 * NS_PER_DAY);
        record(store, session, &recording, 300, &recorded);
        assert_ok(store_settle(store, &error));
        SCOPED(frames_done) Frames held = scan_frames(store, whole_session(session));
        assert_same_frames(&held, recorded.items, recorded.count);
        store_close(STEAL(store));
        time_set(clock_ns(CLOCK_REALTIME) + 3650 * NS_PER_DAY, 0);
    }
}

static void data_ages_across_restarts_and_whatever_its_dates(void **state)
{
    SCOPED(recording_done) Recording recording = recording_new(4, NS_PER_MINUTE);
    SCOPED(frames_done) Frames recorded = {0};
    int64_t session = 0;
    for (int start = 0; start < 8; start++) {
        time_set(start == 0 ? START_NS + 3650 * NS_PER_DAY : START_NS + 2 * start * NS_PER_HOUR, 0);
        SCOPED(store_close) Store *store = open_store(*state, STORE_SERVICE, short_lived);
        session = session ?: start_session(store, "system", true);
        record(store, session, &recording, 60, &recorded);
    }
    /* Each start recorded for an hour and was away for the next. */
    SCOPED(store_close) Store *store = open_store(*state, STORE_READ_ONLY, short_lived);
    assert_in_range(assert_holds_the_end(store, session, &recorded), 3 * 60, 4 * 60);
}

static void record_within_cap(Store *store, const char *path, int64_t session, Recording *recording, size_t count,
                              Frames *kept)
{
    for (size_t i = 0; i < count; i += 20) {
        record(store, session, recording, 20, kept);
        assert_in_range(file_bytes(path), 1, CAP);
    }
    assert_ok(store_settle(store, &error));
}

static void at_the_cap_frames_go_first_and_rollups_only_past_half(void **state)
{
    SCOPED(store_close) Store *store = open_store(*state, STORE_SERVICE, capped);
    SCOPED(recording_done) Recording recording = recording_new(5, NS_PER_S);
    SCOPED(frames_done) Frames recorded = {0};
    int64_t session = start_session(store, "system", true);
    record_within_cap(store, *state, session, &recording, 16000, &recorded);
    assert_true(status_number(store, "oldest_full_ns") > START_NS + NS_PER_HOUR);
    assert_in_range(ask(*state, "SELECT rollup_bytes FROM sessions"), 1, CAP / 2);
    assert_int_equal(assert_holds_the_end(store, session, &recorded), recorded.count);

    record_within_cap(store, *state, session, &recording, 50000, &recorded);
    assert_true(assert_holds_the_end(store, session, &recorded) < recorded.count);
    assert_in_range(ask(*state, "SELECT (SELECT * FROM pragma_page_count) * (SELECT * FROM pragma_page_size)"
                                " - full_bytes FROM sessions"),
                    CAP / 2 - CAP / 16, CAP / 2 + CAP / 16);
    assert_in_range(ask(*state, "SELECT rollup_bytes FROM sessions"), CAP / 4, CAP / 2);
    assert_int_equal(ask(*state, "SELECT full_bytes + rollup_bytes FROM sessions"),
                     ask(*state, "SELECT (SELECT total(length(block)) FROM full_blocks)"
                                 " + (SELECT total(length(block)) FROM rollup_blocks)"
                                 " + (SELECT total(length(block)) FROM names)"
                                 " + (SELECT total(length(block)) FROM base_names)"));
    assert_false(store_users_full(store));
}

static void the_names_of_dead_cgroups_do_not_crowd_out_the_frames(void **state)
{
    SCOPED(store_close) Store *store = open_store(*state, STORE_SERVICE, capped);
    SCOPED(recording_done) Recording recording = recording_new(5, NS_PER_S);
    int64_t session = start_session(store, "system", true);
    ARRAY(uint32_t) dying = {0};
    for (int i = 0; i < 900; i++) {
        while (dying.count > 0)
            builder_retire_target(recording.builder, dying.items[--dying.count]);
        for (int j = 0; j < 5; j++) {
            char name[201] = "/kubepods/";
            for (size_t place = strlen(name); place + 1 < sizeof(name); place++)
                name[place] = '0' + random_below(&recording.random, 75);
            ARRAY_PUSH(dying, builder_add_target(recording.builder, target_new(TARGET_CGROUP, name)));
        }
        record(store, session, &recording, 20, NULL);
        assert_in_range(file_bytes(*state), 1, CAP);
    }
    assert_ok(store_settle(store, &error));
    free(dying.items);
    assert_in_range(count_targets(store, session), 1000, 4000);
    assert_true(age_of(store, "oldest_full_ns") > 20 * NS_PER_MINUTE);
}

static void users_sessions_fill_half_and_never_expire(void **state)
{
    SCOPED(store_close) Store *store = open_store(*state, STORE_SERVICE, capped);
    SCOPED(recording_done) Recording own = recording_new(6, NS_PER_S), recording = recording_new(7, NS_PER_S);
    SCOPED(frames_done) Frames owned = {0};
    int64_t user = start_session(store, "mine", false), standing = start_session(store, "system", true);
    while (!store_users_full(store))
        record_within_cap(store, *state, user, &own, 20, &owned);
    assert_in_range(status_number(store, "user_bytes"), CAP / 2, CAP / 2 + CAP / 16);
    stop_session(store, "mine");

    record_within_cap(store, *state, standing, &recording, 30000, NULL);
    SCOPED(frames_done) Frames held = scan_frames(store, whole_session(user));
    assert_same_frames(&held, owned.items, owned.count);
    assert_ok(store_delete_session(store, user, &error));
    assert_false(store_users_full(store));
}

static void space_returns_when_a_session_is_deleted_or_the_cap_is_lowered(void **state)
{
    SCOPED(store_close) Store *store = open_store(*state, STORE_SERVICE, RETENTION_DEFAULT);
    SCOPED(recording_done) Recording own = recording_new(8, NS_PER_S), recording = recording_new(9, NS_PER_S);
    int64_t user = start_session(store, "mine", false);
    store_add_mark(store, user, START_NS, 0, "a mark");
    record(store, user, &own, 20000, NULL);
    assert_true(file_bytes(*state) > CAP);
    assert_ok(store_delete_session(store, user, &error));
    assert_in_range(file_bytes(*state), 1, 64 << 10);
    record(store, user, &own, 5, NULL);
    assert_int_equal(ask(*state, "SELECT count(*) FROM sessions") + count_data_rows(*state), 0);

    record(store, start_session(store, "system", true), &recording, 20000, NULL);
    assert_true(file_bytes(*state) > CAP);
    store_set_retention(store, capped);
    assert_ok(store_settle(store, &error));
    assert_in_range(file_bytes(*state), CAP / 2, CAP);
}

static void a_private_store_expires_nothing(void **state)
{
    SCOPED(store_close) Store *store = open_store(*state, STORE_PRIVATE, short_lived);
    SCOPED(recording_done) Recording recording = recording_new(10, NS_PER_MINUTE);
    SCOPED(frames_done) Frames recorded = {0};
    int64_t session = start_session(store, "system", true);
    record(store, session, &recording, 100, &recorded);
    time_pass(1000 * NS_PER_DAY);
    stop_session(store, "system");
    SCOPED(frames_done) Frames held = scan_frames(store, whole_session(session));
    assert_same_frames(&held, recorded.items, recorded.count);
}

/* No kind is kept so yet, and the table is constant. */
static void set_retention_of_cpus(KindRetention kept)
{
    KindRetention *field = (KindRetention *)&kind_infos[TARGET_CPU].kept;
    char *page = (char *)field - (uintptr_t)field % getpagesize();
    assert_int_equal(mprotect(page, getpagesize(), PROT_READ | PROT_WRITE), 0);
    *field = kept;
}

static size_t count_with_cpu(Store *store, Scan scan)
{
    SCOPED(frames_done) Frames frames = scan_frames(store, scan);
    size_t intervals = 0;
    ARRAY_FOREACH (frame, frames)
        if ((*frame)->roster->count > 0 && (*frame)->roster->targets[0]->kind == TARGET_CPU)
            intervals += (*frame)->intervals;
    return intervals;
}

static void a_kind_that_rollups_leave_out_goes_with_the_intervals(void **state)
{
    set_retention_of_cpus(KEPT_WITH_INTERVALS);
    SCOPED(store_close) Store *store = open_store(*state, STORE_SERVICE, short_lived);
    SCOPED(recording_done) Recording recording = recording_new(11, NS_PER_S);
    SCOPED(frames_done) Frames recorded = {0};
    Scan scan = whole_session(start_session(store, "system", true));
    record(store, scan.session, &recording, 700, &recorded);
    stop_session(store, "system");
    SCOPED(frames_done) Frames held = scan_frames(store, scan);
    assert_same_frames(&held, recorded.items, recorded.count);
    scan.rollups = true;
    assert_int_equal(count_with_cpu(store, scan), 0);
    scan.kinds = KIND_BIT(TARGET_CPU);
    assert_int_equal(count_with_cpu(store, scan), recorded.count);

    time_pass(3 * NS_PER_HOUR);
    assert_ok(store_settle(store, &error));
    assert_int_equal(count_with_cpu(store, scan), 0);
    assert_int_equal(ask(*state, "SELECT count(*) FROM full_names"), 0);
    assert_int_equal(count_targets(store, scan.session), recording.named);
    store_close(STEAL(store));
    set_retention_of_cpus(KEPT_WITH_ROLLUPS);
}

static void a_shutdown_does_not_wait_for_expiry(void **state)
{
    Store *store = open_store(*state, STORE_SERVICE, capped);
    SCOPED(recording_done) Recording recording = recording_new(12, NS_PER_MINUTE);
    record(store, start_session(store, "system", true), &recording, 1000, NULL);
    stop_session(store, "system");
    int64_t chunks = ask(*state, "SELECT count(*) FROM chunks");
    time_pass(1000 * NS_PER_DAY);
    store_close(store);
    assert_true(chunks > 10);
    assert_int_equal(ask(*state, "SELECT count(*) FROM chunks"), chunks);

    store = open_store(*state, STORE_SERVICE, capped);
    time_pass(1000 * NS_PER_DAY);
    assert_ok(store_settle(store, &error));
    store_close(store);
    assert_int_equal(ask(*state, "SELECT count(*) FROM chunks"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        store_test(frames_expire_first_and_rollups_later),
        store_test(targets_layouts_and_marks_go_with_their_data),
        store_test(a_clock_far_in_the_future_expires_nothing),
        store_test(data_ages_across_restarts_and_whatever_its_dates),
        store_test(at_the_cap_frames_go_first_and_rollups_only_past_half),
        store_test(the_names_of_dead_cgroups_do_not_crowd_out_the_frames),
        store_test(users_sessions_fill_half_and_never_expire),
        store_test(space_returns_when_a_session_is_deleted_or_the_cap_is_lowered),
        store_test(a_private_store_expires_nothing),
        store_test(a_kind_that_rollups_leave_out_goes_with_the_intervals),
        store_test(a_shutdown_does_not_wait_for_expiry),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

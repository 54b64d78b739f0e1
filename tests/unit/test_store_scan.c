#include "lib/text.h"
#include "tests/unit/recording.h"

static void assert_range(Store *store, Scan scan, const Frames *recorded)
{
    ARRAY(Frame *) wanted = {0};
    ARRAY_FOREACH (frame, *recorded)
        if (frame_midpoint(*frame) >= scan.since_ns && frame_midpoint(*frame) < scan.until_ns)
            ARRAY_PUSH(wanted, *frame);
    SCOPED(frames_done) Frames full = scan_frames(store, scan);
    assert_same_frames(&full, wanted.items, wanted.count);
    scan.rollups = true;
    SCOPED(frames_done) Frames mixed = scan_frames(store, scan);
    assert_rolled_up(&mixed, wanted.items, wanted.count);
    free(wanted.items);
}

/* Edges fall on frames' midpoints, just beside them, and on minutes. */
static int64_t random_edge(uint64_t *random, const Frames *recorded)
{
    int64_t edge = frame_midpoint(recorded->items[random_below(random, recorded->count)]);
    return random_below(random, 3) ? edge + (int64_t)random_below(random, 3) - 1 : edge / NS_PER_MINUTE * NS_PER_MINUTE;
}

static void assert_any_range(Store *store, int64_t session, const Frames *recorded)
{
    assert_range(store, whole_session(session), recorded);
    uint64_t random = 7;
    for (int i = 0; i < 25; i++) {
        int64_t a = random_edge(&random, recorded), b = random_edge(&random, recorded);
        assert_range(store, (Scan){.session = session, .since_ns = MIN(a, b), .until_ns = MAX(a, b)}, recorded);
    }
}

static void any_range_is_the_same_before_and_after_packing(void **state)
{
    SCOPED(store_close) Store *store = open_store(*state, STORE_SERVICE, RETENTION_DEFAULT);
    SCOPED(recording_done) Recording recording = recording_new(1, NS_PER_S);
    SCOPED(frames_done) Frames recorded = {0};
    int64_t session = start_session(store, "one", false);
    record(store, session, &recording, 200, &recorded);
    assert_int_equal(ask(*state, "SELECT count(*) FROM chunks"), 0);
    assert_any_range(store, session, &recorded);

    record(store, session, &recording, 800, &recorded);
    assert_ok(store_settle(store, &error));
    assert_int_equal(ask(*state, "SELECT count(*) FROM chunks"), 3);
    assert_any_range(store, session, &recorded);

    stop_session(store, "one");
    assert_int_equal(ask(*state, "SELECT count(*) FROM batches"), 0);
    assert_any_range(store, session, &recorded);
    Scan scan = whole_session(session);
    scan.rollups = true;
    SCOPED(frames_done) Frames rollups = scan_frames(store, scan);
    assert_in_range(rollups.count, 17, 40);
}

static void clock_steps_and_suspend_neither_lose_nor_double_a_frame(void **state)
{
    static const int64_t steps_ns[] = {-300 * NS_PER_MS, -5 * NS_PER_S,     -3 * NS_PER_MINUTE, 90 * NS_PER_S,
                                       -NS_PER_HOUR,     3650 * NS_PER_DAY, -3650 * NS_PER_DAY, NS_PER_HOUR};
    SCOPED(store_close) Store *store = open_store(*state, STORE_SERVICE, RETENTION_DEFAULT);
    SCOPED(recording_done) Recording recording = recording_new(2, NS_PER_S);
    SCOPED(frames_done) Frames recorded = {0};
    int64_t session = start_session(store, "system", true);
    for (size_t i = 0; i < LENGTH_OF(steps_ns); i++) {
        record(store, session, &recording, 130, &recorded);
        assert_ok(store_settle(store, &error));
        time_step_wall(steps_ns[i]);
    }
    record(store, session, &recording, 10, &recorded);
    time_suspend(8 * NS_PER_HOUR);
    record(store, session, &recording, 70, &recorded);
    assert_any_range(store, session, &recorded);
    stop_session(store, "system");
    assert_any_range(store, session, &recorded);
}

static void a_session_goes_on_after_a_reboot(void **state)
{
    SCOPED(frames_done) Frames recorded = {0};
    int64_t session = 0;
    for (int boot = 1; boot <= 3; boot++) {
        time_set(clock_ns(CLOCK_REALTIME) + (boot == 3 ? -100 : 20) * NS_PER_S, 5 * NS_PER_S);
        SCOPED(store_close) Store *store = open_store(*state, STORE_SERVICE, RETENTION_DEFAULT);
        SCOPED(recording_done) Recording recording = recording_new(boot, boot * NS_PER_S);
        session = session ?: start_session(store, "system", true);
        record(store, session, &recording, 100, &recorded);
    }
    SCOPED(store_close) Store *store = open_store(*state, STORE_READ_ONLY, RETENTION_DEFAULT);
    assert_any_range(store, session, &recorded);
    SCOPED(layouts_done) Layouts layouts = {0};
    assert_ok(store_list_layouts(store, session, &layouts, &error));
    assert_int_equal(layouts.count, 3);
    assert_int_equal(layouts.items[2]->interval_ns, 3 * NS_PER_S);
    assert_int_equal(ask(*state, "SELECT count(*) FROM events WHERE name = 'cycles'"), 3);
}

static void sessions_and_layouts_that_take_turns_keep_their_order(void **state)
{
    SCOPED(store_close) Store *store = open_store(*state, STORE_PRIVATE, RETENTION_DEFAULT);
    SCOPED(recording_done)
    Recording first = recording_new(1, NS_PER_S), second = recording_new(2, 2 * NS_PER_S),
              other = recording_new(3, NS_PER_S);
    SCOPED(frames_done) Frames passes = {0}, others = {0};
    int64_t a = start_session(store, "passes", false), b = start_session(store, "other", false);
    for (int i = 0; i < 300; i++) {
        store_add_frame(store, a, *ARRAY_PUSH(passes, recording_next(i % 7 < 4 ? &first : &second)));
        store_add_frame(store, b, *ARRAY_PUSH(others, recording_next(&other)));
    }
    stop_session(store, "passes");
    assert_any_range(store, a, &passes);
    assert_any_range(store, b, &others);
    SCOPED(frames_done) Frames held = scan_frames(store, whole_session(a));
    assert_ptr_equal(held.items[0]->layout, held.items[7]->layout);
    assert_ptr_not_equal(held.items[0]->layout, held.items[4]->layout);
    assert_int_equal(ask(*state, "SELECT count(*) FROM layouts"), 3);
}

typedef struct {
    Store *store;
    int64_t session;
    Recording *recording;
    const Frames *recorded;
    size_t visited;
} Meddler;

static int record_and_pack_meanwhile(void *context, const Frame *frame)
{
    Meddler *meddler = context;
    assert_same_frame(frame, meddler->recorded->items[meddler->visited++]);
    if (meddler->visited % 100 == 1) {
        record(meddler->store, meddler->session, meddler->recording, 200, NULL);
        assert_ok(store_settle(meddler->store, &error));
    }
    return 0;
}

static void packing_during_a_scan_changes_nothing(void **state)
{
    SCOPED(store_close) Store *store = open_store(*state, STORE_SERVICE, RETENTION_DEFAULT);
    SCOPED(recording_done) Recording recording = recording_new(5, NS_PER_S);
    SCOPED(frames_done) Frames recorded = {0};
    Meddler meddler = {store, start_session(store, "one", false), &recording, &recorded, 0};
    record(store, meddler.session, &recording, 500, &recorded);
    Scan scan = whole_session(meddler.session);
    scan.visit = record_and_pack_meanwhile;
    scan.context = &meddler;
    assert_ok(store_scan(store, &scan, &error));
    assert_int_equal(meddler.visited, 500);
}

static bool wants_faults(void *context, const Column *column)
{
    (void)context;
    return text_equal(column->name, "page-faults");
}

static uint64_t sum_faults(const Frames *frames, uint32_t target, size_t *others)
{
    uint64_t sum = 0;
    ARRAY_FOREACH (frame, *frames) {
        ARRAY_FOREACH (sample, (*frame)->samples) {
            bool wanted = sample->target == target && sample->column == 1;
            sum += wanted ? sample->value : 0;
            *others += !wanted && sample->column < COLUMN_CPUS_USED;
        }
    }
    return sum;
}

static void a_target_is_found_by_name_without_reading_other_times(void **state)
{
    SCOPED(store_close) Store *store = open_store(*state, STORE_SERVICE, RETENTION_DEFAULT);
    SCOPED(recording_done) Recording recording = recording_new(6, NS_PER_S);
    SCOPED(frames_done) Frames recorded = {0};
    Scan scan = whole_session(start_session(store, "one", false));
    record(store, scan.session, &recording, 2000, &recorded);
    assert_ok(store_settle(store, &error));

    scan.wants_column = wants_faults;
    for (unsigned pod = 0; pod <= recording.named; pod++) {
        SCOPED(free) char *name = xasprintf("/pods/pod-%u", pod);
        scan.target_name = name;
        SCOPED(frames_done) Frames found = scan_frames(store, scan);
        size_t others = 0, ignored = 0;
        assert_int_equal(sum_faults(&found, pod + 1, &others), sum_faults(&recorded, pod + 1, &ignored));
        assert_int_equal(others, 0);
        assert_in_range(found.count, pod < recording.named, pod < recording.named ? 1200 : 0);
    }
}

static int count_targets(void *context, Target *target)
{
    assert_int_equal(target->id, (*(uint32_t *)context)++);
    assert_true(target->id != 600 || text_equal(target->label, "named late"));
    return 0;
}

static void every_target_is_listed_with_its_last_label(void **state)
{
    SCOPED(store_close) Store *store = open_store(*state, STORE_SERVICE, RETENTION_DEFAULT);
    SCOPED(recording_done) Recording recording = recording_new(7, NS_PER_S);
    int64_t session = start_session(store, "one", false);
    while (builder_add_target(recording.builder, target_new(TARGET_PID, "1")) < 600)
        ;
    record(store, session, &recording, 1, NULL);
    Target *renamed = target_copy(builder_target(recording.builder, 600));
    renamed->label = xstrdup("named late");
    builder_replace_target(recording.builder, renamed);
    record(store, session, &recording, 1, NULL);
    uint32_t count = 0;
    TargetSearch search = targets_of_session(session, count_targets, &count);
    assert_ok(store_visit_targets(store, &search, &error));
    assert_int_equal(count, 601 + recording.named - 6);
}

/* A later release may have kinds that this one does not know. A target's key and parent are kept with its name. */
static void targets_of_an_unknown_kind_are_kept_and_skipped(void **state)
{
    SCOPED(store_close) Store *store = open_store(*state, STORE_SERVICE, RETENTION_DEFAULT);
    SCOPED(recording_done) Recording recording = recording_new(9, NS_PER_S);
    int64_t session = start_session(store, "one", false);
    Target *targets[] = {target_new(TARGET_KIND_COUNT, "next"), target_new(TARGET_DISK, "vda"), target_new(200, "far")};
    for (uint32_t id = 0; id < LENGTH_OF(targets); id++) {
        targets[id]->id = id;
        targets[id]->key = UINT64_MAX - id;
        targets[id]->parent = UINT64_C(1) << 63;
        columns_add(&targets[id]->columns, 1);
    }
    SCOPED(roster_unref) Roster *all = roster_new(targets, 3), *known = roster_new(targets + 1, 1);
    SCOPED(frames_done) Frames expected = {0};
    for (uint64_t value = 1; value <= 700; value++) {
        time_pass(NS_PER_S);
        SCOPED(frame_unref) Frame *frame = frame_new(recording.layout, all);
        Frame *rest = *ARRAY_PUSH(expected, frame_new(recording.layout, known));
        frame->wall_ns = rest->wall_ns = clock_ns(CLOCK_REALTIME);
        frame->length_ns = rest->length_ns = NS_PER_S;
        for (uint32_t id = 0; id < LENGTH_OF(targets); id++)
            ARRAY_PUSH(frame->samples, (Sample){id, 1, QUALITY_EXACT, COVERAGE_FULL, value + id, value + id});
        ARRAY_PUSH(rest->samples, frame->samples.items[1]);
        store_add_frame(store, session, frame);
    }
    assert_ok(store_settle(store, &error));
    assert_any_range(store, session, &expected);
    KindSet kinds;
    assert_ok(store_find_kinds(store, session, INT64_MIN, INT64_MAX, &kinds, &error));
    assert_int_equal(kinds, KIND_BIT(TARGET_DISK));
    assert_int_equal(ask(*state, "SELECT min(kinds) FROM chunks"), kinds | KIND_BIT(TARGET_KIND_COUNT));
    for (size_t i = 0; i < LENGTH_OF(targets); i++)
        target_unref(targets[i]);
}

static void names_that_chunks_share_are_stored_once_for_many(void **state)
{
    SCOPED(store_close) Store *store = open_store(*state, STORE_SERVICE, RETENTION_DEFAULT);
    SCOPED(recording_done) Recording recording = recording_new(10, 10 * NS_PER_S);
    SCOPED(frames_done) Frames recorded = {0};
    add_idle_cgroups(&recording, 20);
    int64_t session = start_session(store, "one", false);
    for (int i = 0; i < 20; i++) {
        record(store, session, &recording, 30, &recorded);
        time_suspend(NS_PER_HOUR);
    }
    stop_session(store, "one");
    assert_int_equal(ask(*state, "SELECT count(*) FROM chunks WHERE base != 0"), 19);
    assert_int_equal(ask(*state, "SELECT count(*) FROM base_names"), 2);
    assert_range(store, whole_session(session), &recorded);
}

static int refuse(void *context, const Frame *frame)
{
    (void)frame;
    ++*(int *)context;
    return -EBADMSG;
}

static void a_visitors_failure_ends_the_scan_and_blames_nobody(void **state)
{
    SCOPED(store_close) Store *store = open_store(*state, STORE_SERVICE, RETENTION_DEFAULT);
    SCOPED(recording_done) Recording recording = recording_new(8, NS_PER_S);
    Scan scan = whole_session(start_session(store, "one", false));
    record(store, scan.session, &recording, 5, NULL);
    int visits = 0;
    scan.visit = refuse;
    scan.context = &visits;
    assert_int_equal(store_scan(store, &scan, NULL), -EBADMSG);
    assert_int_equal(visits, 1);
    SCOPED(frames_done) Frames frames = scan_frames(store, scan);
    assert_int_equal(frames.count, 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        store_test(any_range_is_the_same_before_and_after_packing),
        store_test(clock_steps_and_suspend_neither_lose_nor_double_a_frame),
        store_test(a_session_goes_on_after_a_reboot),
        store_test(sessions_and_layouts_that_take_turns_keep_their_order),
        store_test(packing_during_a_scan_changes_nothing),
        store_test(a_target_is_found_by_name_without_reading_other_times),
        store_test(every_target_is_listed_with_its_last_label),
        store_test(targets_of_an_unknown_kind_are_kept_and_skipped),
        store_test(names_that_chunks_share_are_stored_once_for_many),
        store_test(a_visitors_failure_ends_the_scan_and_blames_nobody),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

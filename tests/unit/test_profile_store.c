#include <zstd.h>

#include "profile/codec.h"
#include "tests/unit/recording.h"

#define CAP RETENTION_MIN_BYTES

static const StoredProfileSource source = {"cpu-clock", "ns", 99};

static uint64_t next_random(void)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return state >> 24;
}

static uint32_t stack_of(SegmentEncoder *encoder, uint32_t line)
{
    StoredProfileFrame outer = {FRAME_NATIVE, "main", "main.c", 7, "/bin/a", "beef"};
    StoredProfileFrame inner = {FRAME_KERNEL, "read \"\xc3\xa9\"", NULL, line, NULL, NULL};
    uint32_t caller = segment_encoder_call(encoder, STACK_EMPTY, segment_encoder_frame(encoder, &outer));
    return segment_encoder_call(encoder, caller, segment_encoder_frame(encoder, &inner));
}

/* `kept` may be NULL. */
static ProfileBlock *next_block(SegmentEncoder *encoder, size_t count, ProfileRow *kept)
{
    for (size_t i = 0; i < count; i++) {
        ProfileRow row = {.kind = next_random() % ROW_KINDS,
                          .thread =
                              segment_encoder_thread(encoder, &(StoredProfileThread){1, 1 + i % 3, "a", NULL, NULL}),
                          .monotonic_ns = clock_ns(CLOCK_MONOTONIC) + next_random() % NS_PER_S,
                          .weight = next_random() % NS_PER_S,
                          .stack = stack_of(encoder, i % 5)};
        row.count = row_is_state(&row) ? 0 : 1 + i;
        segment_encoder_add(encoder, &row);
        if (kept)
            kept[i] = row;
    }
    return segment_encoder_flush(encoder, /* lost */ count / 2);
}

static void blocks_read_back_and_store_each_name_once(void **state)
{
    (void)state;
    SCOPED(segment_encoder_free) SegmentEncoder *encoder = segment_encoder_new(&source);
    SegmentDecoder decoder = {0};
    for (int part = 0; part < 3; part++) {
        ProfileRow rows[100];
        SCOPED(profile_block_unref) ProfileBlock *block = next_block(encoder, LENGTH_OF(rows), rows);
        assert_int_equal(block->names.count > 0, part == 0);
        assert_ok(segment_decoder_load(&decoder, block, &error));
        assert_int_equal(decoder.rows.count, LENGTH_OF(rows));
        assert_int_equal(decoder.lost, 50);
        assert_memory_equal(decoder.rows.items, rows, sizeof(rows));
    }
    assert_int_equal(decoder.stacks.count, 1 + 1 + 5);
    assert_string_equal(decoder.frames.items[decoder.stacks.items[2].frame].function, "read \"\xc3\xa9\"");
    assert_string_equal(decoder.source.name, source.name);
    segment_decoder_done(&decoder);
}

/* Under a sound checksum, as only a faulty writer could do it. */
static void flip_bit(Bytes *blob)
{
    uint8_t plain[4096];
    size_t size = ZSTD_decompress(plain, sizeof(plain), blob->items, blob->count);
    assert_false(ZSTD_isError(size));
    plain[next_random() % size] ^= 1 << next_random() % 8;
    ARRAY_RESERVE(*blob, ZSTD_compressBound(size));
    blob->count = ZSTD_compress(blob->items, blob->capacity, plain, size, 1);
}

static void damaged_blocks_never_give_a_row_that_points_nowhere(void **state)
{
    (void)state;
    int refused = 0;
    for (int i = 0; i < 2000; i++) {
        SCOPED(segment_encoder_free) SegmentEncoder *encoder = segment_encoder_new(&source);
        SCOPED(profile_block_unref) ProfileBlock *block = next_block(encoder, 10, NULL);
        flip_bit(i % 2 ? &block->names : &block->samples);
        SegmentDecoder decoder = {0};
        bool sound = segment_decoder_load(&decoder, block, NULL) == 0;
        refused += !sound;
        ARRAY_FOREACH (row, decoder.rows)
            assert_true(!sound || (row->thread < decoder.threads.count &&
                                   (row_is_state(row) || row->stack < decoder.stacks.count)));
        segment_decoder_done(&decoder);
    }
    assert_in_range(refused, 500, 1999);
}

static void add_segment(Store *store, int64_t session, size_t blocks, size_t rows, int64_t period_ns)
{
    SCOPED(segment_encoder_free) SegmentEncoder *encoder = segment_encoder_new(&source);
    for (size_t i = 0; i < blocks; i++) {
        time_pass(period_ns);
        SCOPED(profile_block_unref) ProfileBlock *block = next_block(encoder, rows, NULL);
        assert_true(store_add_profile(store, session, block));
        assert_ok(store_settle(store, &error));
    }
}

static int count_block(void *context, const ProfileBlock *block)
{
    *(int *)context += block->samples.count > 0;
    return 0;
}

static int blocks_since(Store *store, int64_t session, int64_t since_ns)
{
    int count = 0;
    int r = store_scan_profile(store, &(ProfileScan){session, since_ns, INT64_MAX, count_block, &count}, NULL);
    assert_true(r == 0 || r == -ENODATA);
    return count;
}

static void a_standing_profile_expires_and_a_users_does_not(void **state)
{
    SCOPED(store_close)
    Store *store = open_store(*state, STORE_SERVICE, (Retention){150 * NS_PER_MINUTE, NS_PER_DAY, INT64_C(1) << 30});
    int64_t standing = start_session(store, "system", true), user = start_session(store, "mine", false);
    add_segment(store, user, 4, 10, NS_PER_S);
    for (int hour = 0; hour < 6; hour++)
        add_segment(store, standing, 4, 10, 15 * NS_PER_MINUTE);
    assert_int_equal(blocks_since(store, standing, 0), 3 * 4);
    assert_int_equal(blocks_since(store, standing, clock_ns(CLOCK_REALTIME) - 20 * NS_PER_MINUTE), 2);

    time_pass(NS_PER_DAY);
    assert_ok(store_settle(store, &error));
    assert_int_equal(blocks_since(store, standing, 0), 0);
    assert_int_equal(ask(*state, "SELECT full_bytes FROM sessions WHERE standing"), 0);
    assert_int_equal(blocks_since(store, user, 0), 4);
}

static void profiles_keep_to_the_size_cap(void **state)
{
    SCOPED(store_close) Store *store = open_store(*state, STORE_SERVICE, (Retention){NS_PER_DAY, NS_PER_DAY, CAP});
    int64_t standing = start_session(store, "system", true), user = start_session(store, "mine", false);
    for (int i = 0; i < 40; i++) {
        add_segment(store, standing, 5, 1000, NS_PER_S);
        assert_in_range(status_number(store, "bytes"), 1, CAP);
    }
    assert_in_range(blocks_since(store, standing, 0), 40, 120);
    assert_false(store_users_full(store));
    add_segment(store, user, 70, 1000, NS_PER_S);
    assert_true(store_users_full(store));
}

typedef struct {
    Store *store;
    int64_t session;
    int blocks, delete_after;
} Overtaker;

static int delete_meanwhile(void *context, const ProfileBlock *block)
{
    (void)block;
    Overtaker *overtaker = context;
    overtaker->blocks++;
    if (overtaker->blocks == overtaker->delete_after)
        assert_ok(store_delete_session(overtaker->store, overtaker->session, &error));
    return 0;
}

/* Within a segment, and between two. */
static void a_scan_that_is_overtaken_fails(void **state)
{
    SCOPED(store_close) Store *store = open_store(*state, STORE_SERVICE, RETENTION_DEFAULT);
    for (int delete_after = 1; delete_after <= 2; delete_after++) {
        Overtaker overtaker = {store, start_session(store, "mine", false), .delete_after = delete_after};
        add_segment(store, overtaker.session, 2, 10, NS_PER_S);
        add_segment(store, overtaker.session, 2, 10, NS_PER_S);
        stop_session(store, "mine");
        Error error;
        ProfileScan scan = {overtaker.session, 0, INT64_MAX, delete_meanwhile, &overtaker};
        assert_int_equal(store_scan_profile(store, &scan, &error), -ENOENT);
        assert_non_null(strstr(error.message, "not whole"));
        assert_int_equal(overtaker.blocks, delete_after);
    }
}

static void a_block_without_the_one_before_it_is_refused(void **state)
{
    SCOPED(store_close) Store *store = open_store(*state, STORE_SERVICE, RETENTION_DEFAULT);
    int64_t session = start_session(store, "mine", false);
    SCOPED(segment_encoder_free) SegmentEncoder *encoder = segment_encoder_new(&source);
    SCOPED(profile_block_unref)
    ProfileBlock *first = next_block(encoder, 1, NULL), *second = next_block(encoder, 1, NULL);
    store_add_profile(store, session, second);
    assert_ok(store_sync(store, &error));
    assert_true(second->refused);
    assert_int_equal(ask(*state, "SELECT count(*) FROM profile_blocks"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        store_test(blocks_read_back_and_store_each_name_once),
        store_test(damaged_blocks_never_give_a_row_that_points_nowhere),
        store_test(a_standing_profile_expires_and_a_users_does_not),
        store_test(profiles_keep_to_the_size_cap),
        store_test(a_scan_that_is_overtaken_fails),
        store_test(a_block_without_the_one_before_it_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Packing loses nothing: seeded random frames, rollups and profiles go through blocks and back. */
#include <zstd.h>

#include "tests/unit/wild_chunks.h"

static void numbers_of_every_width_come_back(void **state)
{
    (void)state;
    enum {
        COUNT = 100000
    };
    BitWriter writer = {0};
    Predictor writing = {0}, reading = {0};
    uint64_t random = 1, value = 0;
    for (int i = 0; i < COUNT; i++) {
        value = i % 100 < 50 ? random_of_any_width(&random) : value; /* A calm spell makes the next miss the widest. */
        number_put(&writer, value);
        golomb_put(&writer, value, i % 64);
        predicted_put(&writer, &writing, value);
    }
    SCOPED(bytes_done) Bytes bytes = {0};
    bits_copy(&writer, &bytes);
    BitReader reader = {.end = 8 * bytes.count};
    bytes_append(&bytes, (uint8_t[BITS_PADDING]){0}, BITS_PADDING);
    bytes_done(&writer.bytes);

    reader.data = bytes.items;
    random = 1;
    for (int i = 0; i < COUNT; i++) {
        value = i % 100 < 50 ? random_of_any_width(&random) : value;
        assert_int_equal(number_get(&reader), value);
        assert_int_equal(golomb_get(&reader, i % 64), value);
        assert_int_equal(predicted_get(&reader, &reading), value);
    }
    assert_in_range(reader.end - reader.position, 0, 7);
}

static Frames make_frames(Recording *recording, size_t count)
{
    Frames frames = {0};
    while (frames.count < count)
        ARRAY_PUSH(frames, recording_next(recording));
    return frames;
}

static void frames_come_back_bit_for_bit(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 60; seed++) {
        SCOPED(recording_done) Recording recording = recording_new(seed, 10 * NS_PER_MS << seed % 16);
        SCOPED(frames_done) Frames frames = make_frames(&recording, 1 + seed * seed / 8);
        SCOPED(bytes_done) Bytes block = encode_frames(&frames);
        SCOPED(decoder_free) Decoder *decoder = decoder_for(&frames);
        assert_ok(decoder_load(decoder, block.items, block.count, &error));
        assert_decodes_to(decoder, &frames);
    }
}

static void extreme_frames_and_their_rollups_come_back(void **state)
{
    (void)state;
    SCOPED(layout_unref) Layout *layout = wild_layout();
    for (uint64_t seed = 0; seed < 400; seed++) {
        SCOPED(frames_done) Frames frames = wild_frames(layout, seed, 1 + seed % 80), rollups = roll_up(&frames);
        assert_round_trip(&frames);
        assert_round_trip(&rollups);
        assert_same_totals(&rollups, &frames);
    }
}

static void extreme_profiles_come_back(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 200; seed++) {
        SCOPED(segment_decoder_done) SegmentDecoder profile = wild_profile(seed, seed);
        assert_profile_round_trip(&profile);
    }
}

static size_t size_with_idle_targets(int idle)
{
    time_set(START_NS, 0);
    SCOPED(recording_done) Recording recording = recording_new(1, NS_PER_S);
    for (int i = 0; i < idle; i++)
        builder_add_target(recording.builder, target_new(TARGET_CGROUP, "/idle"));
    SCOPED(frames_done) Frames frames = {0};
    for (int i = 0; i < 300; i++) {
        builder_add_exact(recording.builder, 1, 0, 1000 + i);
        ARRAY_PUSH(frames, builder_finish(recording.builder));
    }
    SCOPED(bytes_done) Bytes block = encode_frames(&frames);
    return block.count;
}

static void idle_targets_cost_nothing(void **state)
{
    (void)state;
    assert_in_range(size_with_idle_targets(5000), 1, size_with_idle_targets(0) + 8);
}

static void a_gauges_mean_leaves_out_what_was_not_read(void **state)
{
    (void)state;
    time_set(START_NS, 0);
    SCOPED(recording_done) Recording recording = recording_new(1, NS_PER_S);
    size_t gauge = layout_find_column(recording.layout, "memory.current");
    SCOPED(frames_done) Frames frames = {0};
    builder_add_exact(recording.builder, 1, gauge, 500);
    ARRAY_PUSH(frames, builder_finish(recording.builder));
    builder_add_unknown(recording.builder, 1, gauge);
    ARRAY_PUSH(frames, builder_finish(recording.builder));
    ARRAY_PUSH(frames, builder_finish(recording.builder));

    SCOPED(frames_done) Frames rollups = roll_up(&frames);
    const Frame *rollup = rollups.items[0];
    assert_int_equal(rollup->intervals, 3);
    assert_int_equal(rollup->samples.items[0].value / rollup->spreads[0].samples, 500);
    assert_int_equal(rollup->samples.items[0].quality, QUALITY_PARTIAL);
    assert_int_equal(rollup->spreads[0].lowest, 500);
}

static int decode_all(Decoder *decoder, const void *block, size_t size)
{
    const Frame *frame;
    int r = decoder_load(decoder, block, size, NULL);
    while (r >= 0 && (r = decoder_next(decoder, &frame, NULL)) > 0)
        assert_well_formed(frame);
    return r;
}

static void no_flipped_bit_or_cut_gives_a_wrong_number(void **state)
{
    (void)state;
    SCOPED(recording_done) Recording recording = recording_new(2, NS_PER_S);
    SCOPED(frames_done) Frames frames = make_frames(&recording, 10);
    SCOPED(bytes_done) Bytes block = encode_frames(&frames);
    SCOPED(decoder_free) Decoder *decoder = decoder_for(&frames);
    for (size_t size = 0; size < block.count; size++)
        assert_int_equal(decode_all(decoder, block.items, size), -EBADMSG);
    for (size_t bit = 0; bit < 8 * block.count; bit++) {
        block.items[bit / 8] ^= 1 << bit % 8;
        /* A few bits mean nothing to zstd. */
        if (decoder_load(decoder, block.items, block.count, NULL) == 0)
            assert_decodes_to(decoder, &frames);
        block.items[bit / 8] ^= 1 << bit % 8;
    }
    assert_int_equal(decode_all(decoder, block.items, block.count), 0);
}

static void mangle_and_decode(Decoder *decoder, const Bytes *block)
{
    static uint8_t payload[1 << 16], mangled[sizeof(payload)], packed[2 * sizeof(payload)];
    size_t size = ZSTD_decompress(payload, sizeof(payload), block->items, block->count);
    assert_false(ZSTD_isError(size));
    uint64_t random = 3;
    int refused = 0;
    for (int round = 0; round < 3000; round++) {
        memcpy(mangled, payload, size);
        for (int changes = 1 + round % 4; changes > 0; changes--) {
            size_t at = random_below(&random, 1 + random_below(&random, size));
            mangled[at] = round % 3 ? random_next(&random) : 0;
        }
        refused += decode_all(decoder, packed, ZSTD_compress(packed, sizeof(packed), mangled, size, -5)) < 0;
    }
    assert_in_range(refused, 1, 2999);
}

static void damage_behind_a_good_checksum_is_harmless(void **state)
{
    (void)state;
    SCOPED(recording_done) Recording recording = recording_new(4, 5 * NS_PER_S);
    SCOPED(frames_done) Frames frames = make_frames(&recording, 50), rollups = roll_up(&frames);
    SCOPED(bytes_done) Bytes full = encode_frames(&frames), summed = encode_frames(&rollups);
    SCOPED(decoder_free) Decoder *decoder = decoder_for(&frames);
    mangle_and_decode(decoder, &full);
    mangle_and_decode(decoder, &summed);
    assert_int_equal(decode_all(decoder, full.items, full.count), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_of_every_width_come_back),
        cmocka_unit_test(frames_come_back_bit_for_bit),
        cmocka_unit_test(extreme_frames_and_their_rollups_come_back),
        cmocka_unit_test(extreme_profiles_come_back),
        cmocka_unit_test(idle_targets_cost_nothing),
        cmocka_unit_test(a_gauges_mean_leaves_out_what_was_not_read),
        cmocka_unit_test(no_flipped_bit_or_cut_gives_a_wrong_number),
        cmocka_unit_test(damage_behind_a_good_checksum_is_harmless),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

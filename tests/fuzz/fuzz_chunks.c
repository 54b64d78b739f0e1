/* Blocks of frames and of profiles, behind their compression and checksum. The first byte says which it is.
 *
 * What decodes must be well formed, and must encode to the same. Its frames are then rolled up and queried, and the
 * rollups must keep the totals. */
#include <zstd.h>

#include "query/live.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/wild_chunks.h"

#define KIND_PROFILE 0x80
#define MAX_TARGETS 200

static Layout *layout;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    time_set(START_NS, 0);
    layout = wild_layout();
    return 0;
}

/* A zstd frame of one raw block, which costs nothing to make. */
static Bytes wrap(const uint8_t *data, size_t size)
{
    Bytes packed = {0};
    if (size == 0)
        return packed;
    bytes_append(&packed, "\x28\xb5\x2f\xfd\xa0", 5);
    bytes_append(&packed, &(uint32_t){htole32(size)}, 4);
    bytes_append(&packed, &(uint32_t){htole32(size << 3 | 1)}, 3);
    bytes_append(&packed, data, size);
    return packed;
}

static int find_target(void *context, uint32_t id, Target **ret, Error *error)
{
    if (++*(size_t *)context > MAX_TARGETS)
        return error_set(error, -EBADMSG, "no such target");
    *ret = id % 16 == 15 && id != UINT32_MAX ? NULL : wild_target(id);
    return 0;
}

static int next_frame(void *context, Frame **ret, Error *error)
{
    (void)error;
    Frames *rest = context;
    if (rest->count == 0)
        return 0;
    rest->count--;
    *ret = frame_ref(*rest->items++);
    return 1;
}

static int check_reply(void *context, const char *text, size_t length, bool continues)
{
    (void)context, (void)continues;
    SCOPED(json_decref) json_t *reply = json_loadb(text, length, 0, NULL);
    REQUIRE(json_is_object(reply));
    return 0;
}

static bool never(void *context)
{
    (void)context;
    return false;
}

static void answer_query(Frames frames, uint8_t choice)
{
    static const int64_t steps[] = {STEP_EACH_FRAME, NS_PER_MINUTE, 3650 * NS_PER_DAY, STEP_ALL};
    SCOPED(strings_done) Strings notes = {0};
    Selection selection = {.has_by = true, .by = choice / 4 % (SCOPE_REPEAT + 1), .step_ns = steps[choice % 4]};
    LiveRequest request = {.selection = &selection,
                           .reply_writer = &(ReplyWriter){.send = check_reply, .abandoned = never, .several = true},
                           .notes = &notes,
                           .layout = layout,
                           .next_frame = next_frame,
                           .context = &frames};
    ACCEPTED(live_run(&request, &error));
}

static void try_frames(const uint8_t *data, size_t size, uint8_t choice)
{
    SCOPED(bytes_done) Bytes block = wrap(data, size);
    BlockKey key = {.find_target = find_target, .context = &(size_t){0}, .layout = layout};
    memset(&key.columns, 0xff, sizeof(key.columns));
    SCOPED(decoder_free) Decoder *decoder = decoder_new(&key);
    if (!ACCEPTED(decoder_load(decoder, block.items, block.count, &error)))
        return;

    SCOPED(frames_done) Frames frames = {0};
    const Frame *frame;
    for (int more; ACCEPTED(more = decoder_next(decoder, &frame, &error)) && more;) {
        assert_well_formed(frame);
        keep_frame(&frames, frame);
    }
    if (frames.count == 0)
        return;
    assert_round_trip(&frames);
    answer_query(frames, choice);
    if (frames.items[0]->spreads)
        return;
    SCOPED(frames_done) Frames rollups = roll_up(&frames);
    assert_same_totals(&rollups, &frames);
    assert_round_trip(&rollups);
}

/* The names, a NUL, and the rows. Loading them twice makes a segment whose second block builds on its first. */
static void try_profile(const uint8_t *data, size_t size)
{
    size_t names_size = strnlen((const char *)data, size), rows_start = MIN(names_size + 1, size);
    SCOPED(bytes_done) Bytes names = wrap(data, names_size), rows = wrap(data + rows_start, size - rows_start);
    SCOPED(segment_decoder_done) SegmentDecoder decoder = {0};
    ProfileBlock block = {.names = names, .samples = rows};
    for (int part = 0; part < 2 && ACCEPTED(segment_decoder_load(&decoder, &block, &error)); part++)
        assert_profile_round_trip(&decoder);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size > 0 && data[0] & KIND_PROFILE)
        try_profile(data + 1, size - 1);
    else if (size > 0)
        try_frames(data + 1, size - 1, data[0]);
    return 0;
}

static void append_unpacked(Bytes *input, const Bytes *packed)
{
    size_t size = ZSTD_getFrameContentSize(packed->items, packed->count);
    ARRAY_RESERVE(*input, input->count + size);
    input->count += ZSTD_decompress(input->items + input->count, size, packed->items, packed->count);
}

/* Changing bits seldom gives a large number and leaves the rest in step. */
static void stretch_times(const Frames *frames, uint64_t random)
{
    int64_t shift_ns = INT64_MAX - frames->items[0]->wall_ns - random_of_any_width(&random) / 2;
    bool shifted = random_below(&random, 2);
    unsigned shortening = 4 + random_below(&random, 2) * random_below(&random, 8);
    ARRAY_FOREACH (frame, *frames) {
        if (shifted)
            (*frame)->wall_ns += (uint64_t)shift_ns;
        else
            (*frame)->length_ns = random_next(&random) >> shortening;
    }
}

static Bytes encoded_input(uint64_t random)
{
    Bytes input = {0};
    uint8_t kind = *ARRAY_PUSH(input, random_next(&random));
    size_t count = 1 + random_below(&random, 1 + random_below(&random, 40));
    if (kind & KIND_PROFILE) {
        SCOPED(segment_decoder_done) SegmentDecoder profile = wild_profile(random, count);
        SCOPED(profile_block_unref) ProfileBlock *block = encode_profile(&profile);
        append_unpacked(&input, &block->names);
        ARRAY_PUSH(input, 0);
        append_unpacked(&input, &block->samples);
    } else {
        SCOPED(frames_done) Frames frames = wild_frames(layout, random, count), rollups = roll_up(&frames);
        if (random_below(&random, 4) == 0) {
            stretch_times(&frames, random);
            stretch_times(&rollups, random);
        }
        SCOPED(bytes_done) Bytes block = encode_frames(random_below(&random, 2) ? &frames : &rollups);
        append_unpacked(&input, &block);
    }
    return input;
}

/* The encoders make the seeds, so that these cannot go stale. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    if (seed % 32 != 0)
        return LLVMFuzzerMutate(data, size, capacity);
    SCOPED(bytes_done) Bytes input = encoded_input(seed);
    memcpy(data, input.items, MIN(input.count, capacity));
    return MIN(input.count, capacity);
}

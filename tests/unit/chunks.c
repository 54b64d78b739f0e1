#include "tests/unit/chunks.h"

#include "lib/text.h"
#include "store/encoder.h"
#include "store/rollup.h"

Bytes encode_frames(const Frames *frames)
{
    SCOPED(ZSTD_freeCCtx) ZSTD_CCtx *compressor = compressor_new();
    SCOPED(encoder_free) Encoder *encoder = encoder_new(/* rollups */ frames->items[0]->spreads);
    ARRAY_FOREACH (frame, *frames)
        encoder_add(encoder, *frame);
    return encoder_finish(encoder, compressor);
}

Frames roll_up(const Frames *frames)
{
    SCOPED(rollup_free) Rollup *rollup = rollup_new();
    Frames rollups = {0};
    ARRAY_FOREACH (frame, *frames) {
        Frame *finished = rollup_add(rollup, *frame);
        if (finished)
            ARRAY_PUSH(rollups, finished);
    }
    ARRAY_PUSH(rollups, rollup_finish(rollup));
    return rollups;
}

static int find_in_frames(void *context, uint32_t id, Target **ret, Error *error)
{
    ARRAY_FOREACH (frame, *(const Frames *)context) {
        for (size_t i = 0; i < (*frame)->roster->count; i++) {
            if ((*frame)->roster->targets[i]->id == id) {
                *ret = target_ref((*frame)->roster->targets[i]);
                return 0;
            }
        }
    }
    return error_set(error, -EBADMSG, "no such target");
}

Decoder *decoder_for(const Frames *frames)
{
    BlockKey key = {.find_target = find_in_frames, .context = (Frames *)frames, .layout = frames->items[0]->layout};
    memset(&key.columns, 0xff, sizeof(key.columns));
    return decoder_new(&key);
}

void assert_well_formed(const Frame *frame)
{
    assert_true(frame->length_ns >= 0 && frame->intervals > 0);
    for (size_t i = 1; i < frame->roster->count; i++)
        assert_true(frame->roster->targets[i - 1]->id < frame->roster->targets[i]->id);
    size_t place = 0;
    ARRAY_FOREACH (sample, frame->samples) {
        while (place < frame->roster->count && frame->roster->targets[place]->id != sample->target)
            place++;
        assert_true(place < frame->roster->count);
        assert_true(sample == frame->samples.items || series_key(sample - 1) < series_key(sample));
        assert_true(sample->column < frame->layout->columns.count || sample->column >= COLUMN_CPUS_USED);
        assert_true(sample->quality <= QUALITY_UNKNOWN && sample->coverage <= COVERAGE_FULL);
        assert_true(!frame->spreads || frame->spreads[sample - frame->samples.items].samples > 0);
    }
}

static int64_t presence(const Frame *frame, size_t place)
{
    return frame->present_ns ? frame->present_ns[place] : frame->length_ns;
}

static Frame without_rollup(Frame frame)
{
    frame.intervals = 1;
    frame.spreads = NULL;
    frame.present_ns = NULL;
    return frame;
}

static void assert_same_rollup(const Frame *actual, const Frame *expected)
{
    Frame plain = without_rollup(*actual);
    assert_same_frame(&plain, expected);
    assert_int_equal(actual->intervals, expected->intervals);
    for (size_t i = 0; i < expected->roster->count; i++)
        assert_int_equal(presence(actual, i), presence(expected, i));
    for (size_t i = 0; i < expected->samples.count; i++) {
        assert_int_equal(actual->spreads[i].lowest, expected->spreads[i].lowest);
        assert_int_equal(actual->spreads[i].highest, expected->spreads[i].highest);
        assert_int_equal(actual->spreads[i].samples, expected->spreads[i].samples);
    }
}

void assert_decodes_to(Decoder *decoder, const Frames *frames)
{
    const Frame *decoded;
    ARRAY_FOREACH (frame, *frames) {
        assert_int_equal(decoder_next(decoder, &decoded, NULL), 1);
        ((*frame)->spreads ? assert_same_rollup : assert_same_frame)(decoded, *frame);
    }
    assert_int_equal(decoder_next(decoder, &decoded, NULL), 0);
}

void assert_round_trip(const Frames *frames)
{
    SCOPED(bytes_done) Bytes block = encode_frames(frames);
    SCOPED(decoder_free) Decoder *decoder = decoder_for(frames);
    assert_ok(decoder_load(decoder, block.items, block.count, &error));
    assert_decodes_to(decoder, frames);
}

/* Weighs each series differently, so that a value cannot move to another unnoticed. */
static uint64_t weighted_total(const Frames *frames)
{
    uint64_t total = 0;
    ARRAY_FOREACH (frame, *frames) {
        total += (*frame)->length_ns + ((uint64_t)(*frame)->intervals << 32);
        ARRAY_FOREACH (sample, (*frame)->samples) {
            uint64_t key = series_key(sample);
            if (sample->column < COLUMN_CPUS_USED)
                total += (random_next(&key) | 1) * sample->value + (random_next(&key) | 1) * sample->count;
        }
    }
    return total;
}

void assert_same_totals(const Frames *actual, const Frames *expected)
{
    assert_int_equal(weighted_total(actual), weighted_total(expected));
}

/* Equal entries share a number, so the encoder's numbers are kept for those of the profile. */
ProfileBlock *encode_profile(const SegmentDecoder *profile)
{
    SCOPED(segment_encoder_free) SegmentEncoder *encoder = segment_encoder_new(&profile->source);
    SCOPED(free) uint32_t *stacks = xcalloc(profile->stacks.count, sizeof(*stacks));
    for (size_t i = 1; i < profile->stacks.count; i++) {
        const StackNode *node = &profile->stacks.items[i];
        uint32_t frame = segment_encoder_frame(encoder, &profile->frames.items[node->frame]);
        stacks[i] = segment_encoder_call(encoder, stacks[node->caller], frame);
    }
    ARRAY_FOREACH (original, profile->rows) {
        ProfileRow row = *original;
        row.thread = segment_encoder_thread(encoder, &profile->threads.items[row.thread]);
        if (!row_is_state(&row))
            row.stack = stacks[row.stack];
        segment_encoder_add(encoder, &row);
    }
    return segment_encoder_flush(encoder, profile->lost);
}

static void assert_same_stack(const SegmentDecoder *a, uint32_t in_a, const SegmentDecoder *b, uint32_t in_b)
{
    assert_int_equal(a->stacks.items[in_a].depth, b->stacks.items[in_b].depth);
    for (; in_a != STACK_EMPTY; in_a = a->stacks.items[in_a].caller, in_b = b->stacks.items[in_b].caller) {
        const StoredProfileFrame *x = &a->frames.items[a->stacks.items[in_a].frame];
        const StoredProfileFrame *y = &b->frames.items[b->stacks.items[in_b].frame];
        assert_true(x->kind == y->kind && x->line == y->line && text_equal(x->function, y->function));
        assert_true(text_equal(x->file, y->file) && text_equal(x->module, y->module));
        assert_true(text_equal(x->build_id, y->build_id));
    }
}

static void assert_same_thread(const StoredProfileThread *a, const StoredProfileThread *b)
{
    assert_true(a->pid == b->pid && a->tid == b->tid);
    assert_true(text_equal(a->command, b->command) && text_equal(a->cgroup, b->cgroup));
}

void assert_profile_round_trip(const SegmentDecoder *profile)
{
    SCOPED(profile_block_unref) ProfileBlock *block = encode_profile(profile);
    SCOPED(segment_decoder_done) SegmentDecoder copy = {0};
    assert_ok(segment_decoder_load(&copy, block, &error));
    assert_string_equal(copy.source.name, profile->source.name);
    assert_string_equal(copy.source.unit, profile->source.unit);
    assert_int_equal(copy.source.frequency_hz, profile->source.frequency_hz);
    assert_int_equal(copy.lost, profile->lost);
    assert_int_equal(copy.rows.count, profile->rows.count);
    for (size_t i = 0; i < copy.rows.count; i++) {
        const ProfileRow *actual = &copy.rows.items[i], *expected = &profile->rows.items[i];
        assert_true(actual->kind == expected->kind && actual->monotonic_ns == expected->monotonic_ns);
        assert_same_thread(&copy.threads.items[actual->thread], &profile->threads.items[expected->thread]);
        if (row_is_state(expected)) {
            assert_true(actual->length_ns == expected->length_ns && actual->cpu == expected->cpu);
        } else {
            assert_true(actual->weight == expected->weight && actual->count == expected->count);
            assert_same_stack(&copy, actual->stack, profile, expected->stack);
        }
    }
}

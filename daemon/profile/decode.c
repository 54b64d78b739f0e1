#include <zstd.h>

#include "lib/text.h"
#include "profile/codec.h"
#include "proto/profile_terms.h"

/* Far above what the encoder is given. They bound what damaged bytes can make a reader do. */
#define MAX_BLOB_BYTES (32 << 20)
#define MAX_ROWS (1 << 20)
#define MAX_TIME_NS (INT64_C(1) << 62)

#define ALLOCATION_OVERHEAD 24

/* The length of an entry's array gives its type. */
enum {
    STACK_FIELDS = 2,
    SOURCE_FIELDS = 3,
    THREAD_FIELDS = 4,
    THREAD_AND_PROCESS_FIELDS = 5,
    FRAME_FIELDS = 6,
};

static bool decompress(const Bytes *packed, Bytes *ret)
{
    unsigned long long size = ZSTD_getFrameContentSize(packed->items, packed->count);
    if (size > MAX_BLOB_BYTES)
        return false;
    *ret = (Bytes){.items = xcalloc(size + BITS_PADDING, 1), .count = size};
    return ZSTD_decompress(ret->items, size, packed->items, packed->count) == size;
}

static const char *string_at(const SegmentDecoder *decoder, uint32_t number)
{
    return number > 0 && number <= decoder->strings.count ? decoder->strings.items[number - 1] : NULL;
}

static bool add_stack(SegmentDecoder *decoder, uint32_t distance, uint32_t frame)
{
    if (distance == 0 || distance > decoder->stacks.count || frame >= decoder->frames.count)
        return false;
    uint32_t caller = decoder->stacks.count - distance, depth = decoder->stacks.items[caller].depth + 1;
    ARRAY_PUSH(decoder->stacks, (StackNode){caller, frame, depth});
    return depth <= PROFILE_MAX_DEPTH;
}

static bool rename_frame(SegmentDecoder *decoder, const json_t *entry)
{
    uint64_t frame = json_get_integer(entry, "frame");
    const char *function = json_get_string(entry, "function");
    if (frame >= decoder->frames.count || !function)
        return false;
    decoder->frames.items[frame].function = *ARRAY_PUSH(decoder->late_names, xstrdup(function));
    decoder->string_bytes += strlen(function) + sizeof(char *) + ALLOCATION_OVERHEAD;
    return true;
}

static bool add_entry(SegmentDecoder *decoder, const json_t *entry)
{
    if (json_is_object(entry))
        return rename_frame(decoder, entry);
    if (json_is_string(entry)) {
        strings_add(&decoder->strings, json_string_value(entry));
        decoder->string_bytes += json_string_length(entry) + ALLOCATION_OVERHEAD;
        return true;
    }
    uint32_t field[FRAME_FIELDS];
    for (size_t i = 0; i < LENGTH_OF(field); i++)
        field[i] = json_integer_value(json_array_get(entry, i));
    switch (json_array_size(entry)) {
    case STACK_FIELDS:
        return add_stack(decoder, field[0], field[1]);
    case SOURCE_FIELDS:
        decoder->source = (StoredProfileSource){string_at(decoder, field[0]), string_at(decoder, field[1]), field[2]};
        return true;
    case THREAD_FIELDS:
    case THREAD_AND_PROCESS_FIELDS:
        ARRAY_PUSH(decoder->threads, (StoredProfileThread){field[0], field[1], string_at(decoder, field[2]),
                                                           string_at(decoder, field[3]), string_at(decoder, field[4])});
        return string_at(decoder, field[2]);
    case FRAME_FIELDS:
        ARRAY_PUSH(decoder->frames,
                   (StoredProfileFrame){field[0], string_at(decoder, field[1]), string_at(decoder, field[2]), field[3],
                                        string_at(decoder, field[4]), string_at(decoder, field[5])});
        decoder->may_rename |= field[0] == FRAME_JIT && text_equal(string_at(decoder, field[1]), FUNCTION_UNKNOWN);
        return field[0] <= FRAME_PYTHON && string_at(decoder, field[1]);
    default:
        return false;
    }
}

static bool load_names(SegmentDecoder *decoder, const Bytes *packed)
{
    SCOPED(bytes_done) Bytes text = {0};
    if (!decompress(packed, &text))
        return false;
    SCOPED(json_decref) json_t *entries = json_loadb((const char *)text.items, text.count, 0, NULL);
    for (size_t i = 0; i < json_array_size(entries); i++)
        if (!add_entry(decoder, json_array_get(entries, i)))
            return false;
    return json_is_array(entries);
}

static bool is_time(int64_t ns)
{
    return ns >= 0 && ns < MAX_TIME_NS;
}

static bool load_row(SegmentDecoder *decoder, BitReader *bits, RowPredictors *predictors)
{
    uint64_t kind = predicted_get(bits, &predictors->kind), thread = predicted_get(bits, &predictors->thread);
    predictors->monotonic_ns +=
        decoder->rows.count == 0 ? number_get(bits) : unzigzag(predicted_get(bits, &predictors->step));
    if (kind >= ROW_KINDS || thread >= decoder->threads.count || !is_time(predictors->monotonic_ns))
        return false;
    ProfileRow *row = ARRAY_PUSH(
        decoder->rows, (ProfileRow){.kind = kind, .thread = thread, .monotonic_ns = predictors->monotonic_ns});
    if (row_is_state(row)) {
        row->length_ns = number_get(bits);
        row->cpu = number_get(bits);
        return is_time(row->length_ns) && is_time(row->monotonic_ns + row->length_ns);
    }
    row->stack = number_get(bits);
    row->weight = predicted_get(bits, &predictors->weight);
    row->count = predicted_get(bits, &predictors->count);
    return row->stack < decoder->stacks.count && row->weight >= 0;
}

static bool load_rows(SegmentDecoder *decoder, const Bytes *packed)
{
    SCOPED(bytes_done) Bytes plain = {0};
    if (!decompress(packed, &plain))
        return false;
    BitReader bits = {.data = plain.items, .end = 8 * plain.count};
    decoder->wall_offset_ns = unzigzag(number_get(&bits));
    decoder->lost = number_get(&bits);
    uint64_t count = number_get(&bits);
    bits.position = roundup(bits.position, 8);
    RowPredictors predictors = {0};
    bool sound = count <= MAX_ROWS && is_time(decoder->lost) && decoder->wall_offset_ns > -MAX_TIME_NS &&
                 decoder->wall_offset_ns < MAX_TIME_NS;
    while (sound && decoder->rows.count < count)
        sound = load_row(decoder, &bits, &predictors);
    return sound && !bits_overrun(&bits);
}

int segment_decoder_load(SegmentDecoder *decoder, const ProfileBlock *block, Error *error)
{
    if (decoder->stacks.count == 0)
        ARRAY_PUSH(decoder->stacks, (StackNode){0});
    decoder->rows.count = decoder->lost = 0;
    bool sound = (block->names.count == 0 || load_names(decoder, &block->names)) && decoder->source.name &&
                 decoder->source.unit && (block->samples.count == 0 || load_rows(decoder, &block->samples));
    return sound ? 0 : error_set(error, -EBADMSG, "a block of the profile is damaged");
}

size_t segment_decoder_memory(const SegmentDecoder *decoder)
{
    return decoder->string_bytes + decoder->strings.capacity * sizeof(char *) +
           decoder->frames.capacity * sizeof(StoredProfileFrame) + decoder->stacks.capacity * sizeof(StackNode) +
           decoder->threads.capacity * sizeof(StoredProfileThread) + decoder->rows.capacity * sizeof(ProfileRow);
}

void segment_decoder_done(SegmentDecoder *decoder)
{
    strings_done(&decoder->strings);
    strings_done(&decoder->late_names);
    free(decoder->frames.items);
    free(decoder->stacks.items);
    free(decoder->threads.items);
    free(decoder->rows.items);
    *decoder = (SegmentDecoder){0};
}

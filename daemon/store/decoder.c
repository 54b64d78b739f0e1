#include "store/decoder.h"

#include <zstd.h>

#include "lib/cpuset.h"
#include "lib/text.h"

/* What a target takes in rosters and the allocator, beside its own bytes. */
#define TARGET_OVERHEAD_BYTES 96

/* A target of the block. */
typedef struct {
    uint32_t id;    /* First, for compare_ids(). */
    bool present;   /* In the current frame. */
    bool has_extra; /* BlockKey.extra_columns are decoded for it. */
    Target *target; /* NULL if it is left out. */
} BlockTarget;

typedef ARRAY(BlockTarget) BlockTargets;

typedef struct {
    const BlockTarget *member;
    uint16_t column;
    bool detailed; /* Its next sample is. */
    uint64_t samples_left;
    SeriesState state;
    BitReader bits;
} DecodedSeries;

struct Decoder {
    BlockKey key;
    ZSTD_DCtx *decompressor;
    Bytes payload;
    BlockTargets members;
    ARRAY(const BlockTarget *) wanted; /* Those members that are not left out. */

    bool rollups;
    uint64_t frames, decoded;
    BitReader timeline;
    TimelineState times;
    ARRAY(DecodedSeries) series;
    ARRAY(DetailState) details; /* Each series of rollups needs one. Other series allocate their own, if they do. */
    ARRAY(uint64_t) due; /* The frame of each series' next sample, apart so that passing over idle ones is quick. */

    Frame *frame;
    ARRAY(Target *) listed;
    ARRAY(Spread) spreads;
    ARRAY(int64_t) present_ns;

    size_t targets, target_bytes; /* Of those that are not left out. */
    MemoryCharge charge;
};

static int damaged(Error *error, const char *part)
{
    return error_set(error, -EBADMSG, "a block of frames is damaged in its %s", part);
}

Decoder *decoder_new(const BlockKey *key)
{
    Decoder *decoder = xcalloc(1, sizeof(*decoder));
    decoder->key = *key;
    decoder->decompressor = ZSTD_createDCtx();
    SCOPED(roster_unref) Roster *nobody = roster_new(NULL, 0);
    decoder->frame = frame_new(key->layout, nobody);
    return decoder;
}

static void members_done(BlockTargets *members)
{
    ARRAY_FOREACH (member, *members)
        target_unref(member->target);
    free(members->items);
}
DEFINE_SCOPED_VALUE(BlockTargets, members_done)

static void forget_block(Decoder *decoder)
{
    if (!decoder->rollups)
        ARRAY_FOREACH (series, decoder->series)
            free(series->state.details);
    decoder->series.count = decoder->due.count = decoder->frames = decoder->decoded = 0;
    decoder->times = (TimelineState){0};
    decoder->frame->repeat = 0;
    decoder->frame->intervals = 1;
    decoder->frame->spreads = NULL;
    decoder->frame->present_ns = NULL;
    free(STEAL(decoder->frame->phase));
}

void decoder_free(Decoder *decoder)
{
    if (!decoder)
        return;
    forget_block(decoder);
    frame_unref(decoder->frame);
    members_done(&decoder->members);
    memory_charge_done(&decoder->charge);
    ZSTD_freeDCtx(decoder->decompressor);
    bytes_done(&decoder->payload);
    free(decoder->series.items);
    free(decoder->details.items);
    free(decoder->due.items);
    free(decoder->wanted.items);
    free(decoder->listed.items);
    free(decoder->spreads.items);
    free(decoder->present_ns.items);
    free(decoder);
}

static int charge_memory(Decoder *decoder, size_t series, Error *error)
{
    if (!decoder->key.charged)
        return 0;
    size_t series_bytes = sizeof(DecodedSeries) + sizeof(uint64_t) + sizeof(Sample);
    if (decoder->rollups)
        series_bytes += sizeof(Spread) + sizeof(DetailState);
    size_t bytes = decoder->payload.capacity + decoder->members.count * sizeof(BlockTarget) + decoder->target_bytes;
    return memory_charge_set(&decoder->charge, bytes + MAX(series, decoder->series.capacity) * series_bytes, error);
}

static void count_target(Decoder *decoder, const Target *target)
{
    if (!target)
        return;
    decoder->targets++;
    decoder->target_bytes += sizeof(*target) + TARGET_OVERHEAD_BYTES + strlen(target->name) +
                             strlen(target->label ?: "") + strlen(target->details ?: "");
    ARRAY_FOREACH (alias, target->aliases)
        decoder->target_bytes += sizeof(*alias) + strlen(*alias);
}

/* Charges for a block's series before they are allocated. `directory` starts with their number. */
static int charge_series(Decoder *decoder, BitReader directory, Error *error)
{
    if (!decoder->key.charged)
        return 0;
    decoder->targets = decoder->target_bytes = 0;
    size_t with_extra = 0;
    ARRAY_FOREACH (member, decoder->members) {
        count_target(decoder, member->target);
        with_extra += member->has_extra;
    }
    size_t columns = 1, extra_columns = 0; /* The one is for the CPUs that a cgroup used. */
    for (size_t column = 0; column < decoder->key.layout->columns.count; column++) {
        columns += columns_have(&decoder->key.columns, column);
        extra_columns += columns_have(&decoder->key.extra_columns, column);
    }
    uint64_t series = number_get(&directory);
    return charge_memory(decoder, MIN(series, decoder->targets * columns + with_extra * extra_columns), error);
}

/* For rising ids. `*cursor` starts at 0. */
static inline BlockTarget *seek_member(const Decoder *decoder, size_t *cursor, uint64_t id)
{
    const BlockTargets *members = &decoder->members;
    size_t index = *cursor;
    while (index < members->count && members->items[index].id < id)
        index++;
    *cursor = index;
    return index < members->count && members->items[index].id == id ? &members->items[index] : NULL;
}

/* The next run of ids after `*end`: 1, 0 if there is none, or -1. */
static int get_run(BitReader *bits, uint64_t *start, uint64_t *end)
{
    uint64_t length = number_get(bits);
    if (length == 0)
        return bits_overrun(bits) ? -1 : 0;
    uint64_t gap = number_get(bits);
    *start = *end + gap;
    *end = *start + length;
    return gap > UINT32_MAX || length > BLOCK_MAX_TARGETS || *end - 1 > UINT32_MAX ? -1 : 1;
}

static int load_members(Decoder *decoder, BitReader *bits, Error *error)
{
    SCOPED(members_done) BlockTargets old = EXCHANGE(decoder->members, (BlockTargets){0});
    ARRAY_RESERVE(decoder->members, old.count);
    size_t known = 0;
    uint64_t id = 0, end = 0;
    int more = get_run(bits, &id, &end);
    for (; more > 0 && decoder->members.count + (end - id) <= BLOCK_MAX_TARGETS; more = get_run(bits, &id, &end)) {
        for (; id < end; id++) {
            BlockTarget *member = ARRAY_PUSH(decoder->members, (BlockTarget){.id = id});
            while (known < old.count && old.items[known].id < id)
                known++;
            if (known < old.count && old.items[known].id == id &&
                !(decoder->key.has_changed && decoder->key.has_changed(decoder->key.context, id))) {
                member->target = STEAL(old.items[known].target);
                member->has_extra = old.items[known].has_extra;
                continue;
            }
            int r = decoder->key.find_target(decoder->key.context, id, &member->target, error);
            if (r < 0) {
                decoder->members.count--;
                return r;
            }
            if (member->target && decoder->key.wants_extra)
                member->has_extra = decoder->key.wants_extra(decoder->key.context, member->target);
            count_target(decoder, member->target);
            r = charge_memory(decoder, 0, error);
            if (r < 0)
                return r;
        }
    }
    return more == 0 ? 0 : damaged(error, "list of targets");
}

static bool wants_column(const Decoder *decoder, const BlockTarget *member, uint64_t column)
{
    if (column >= COLUMN_CPUS_USED)
        return column <= COLUMN_DISKS_USED;
    const BlockKey *key = &decoder->key;
    return column < key->layout->columns.count &&
           (columns_have(&key->columns, column) || (member->has_extra && columns_have(&key->extra_columns, column)));
}

/* Leaves in each series' reader its place among the series' bytes, and returns the size of them all. */
static int64_t load_directory(Decoder *decoder, BitReader *header)
{
    BitReader bits = *header; /* A copy can stay in registers. */
    uint64_t target = 0, column = 0, offset = 0;
    Predictor samples = {0};
    size_t cursor = 0;
    const BlockTarget *member = seek_member(decoder, &cursor, 0);
    for (uint64_t left = number_get(&bits); left > 0; left--) {
        /* Most series are the next column of the same target: two zeros, each of which is coded as one set bit. */
        uint64_t advance = 0, skipped = 0;
        if (low_bits(bits_peek(&bits), 2) == 3) {
            bits.position += 2;
        } else {
            advance = golomb_get(&bits, 0);
            skipped = golomb_get(&bits, 0);
        }
        uint64_t count = predicted_get(&bits, &samples), size = number_get(&bits);
        if (bits_overrun(&bits) || advance > UINT32_MAX || skipped > UINT16_MAX || count == 0 || size == 0 ||
            size > decoder->payload.count - offset)
            return -1;
        if (advance > 0) {
            target += advance;
            member = seek_member(decoder, &cursor, target);
            column = 0;
        }
        column += skipped;
        if (member && member->target && wants_column(decoder, member, column))
            ARRAY_PUSH(decoder->series, (DecodedSeries){.member = member,
                                                        .column = column,
                                                        .samples_left = count,
                                                        .bits = {.position = 8 * offset, .end = 8 * (offset + size)}});
        column++;
        offset += size;
    }
    *header = bits;
    return bits_overrun(&bits) ? -1 : (int64_t)offset;
}

/* The frame of a series' next sample, given the first that it could be in. */
static uint64_t get_due(DecodedSeries *series, uint64_t earliest)
{
    if (series->samples_left == 0)
        return UINT64_MAX;
    series->samples_left--;
    uint64_t step = predicted_get(&series->bits, &series->state.step);
    series->detailed = step & 1;
    return earliest + (step >> 1);
}

bool block_list_targets(ZSTD_DCtx *decompressor, const void *block, size_t size, TargetIds *ids)
{
    SCOPED(bytes_done) Bytes payload = {0};
    if (!block_decompress(decompressor, block, size, &payload))
        return false;
    BitReader bits = {.data = payload.items, .position = 1, .end = 8 * payload.count};
    number_get(&bits); /* The frames. */
    number_get(&bits); /* The size of the timeline. */
    for (uint64_t id = 0, end = 0; ids->count <= BLOCK_MAX_TARGETS;) {
        int more = get_run(&bits, &id, &end);
        if (more <= 0)
            return more == 0;
        for (; id < end; id++)
            ARRAY_PUSH(*ids, id);
    }
    return false;
}

int decoder_load(Decoder *decoder, const void *block, size_t size, Error *error)
{
    forget_block(decoder);
    decoder->payload.count = 0;
    if (!block_decompress(decoder->decompressor, block, size, &decoder->payload))
        return damaged(error, "bytes, which do not match their checksum");

    const Bytes *payload = &decoder->payload;
    BitReader bits = {.data = payload->items, .end = 8 * payload->count};
    decoder->rollups = bits_get(&bits, 1);
    uint64_t frames = number_get(&bits), timeline_size = number_get(&bits);
    int r = load_members(decoder, &bits, error);
    if (r < 0)
        return r;
    r = charge_series(decoder, bits, error);
    if (r < 0)
        return r;
    int64_t series_size = load_directory(decoder, &bits);
    size_t header_size = (bits.position + 7) / 8;
    if (series_size < 0 || timeline_size > payload->count ||
        header_size + timeline_size + series_size != payload->count)
        return damaged(error, "header");

    decoder->frames = frames;
    decoder->timeline = (BitReader){.data = payload->items + header_size, .end = 8 * timeline_size};
    decoder->wanted.count = 0;
    ARRAY_FOREACH (member, decoder->members)
        if (member->target)
            ARRAY_PUSH(decoder->wanted, member);
    ARRAY_RESERVE(decoder->listed, decoder->wanted.count);
    decoder->details.count = 0;
    ARRAY_RESERVE(decoder->details, decoder->rollups ? decoder->series.count : 0);
    ARRAY_FOREACH (series, decoder->series) {
        if (decoder->rollups)
            series->state.details = ARRAY_PUSH(decoder->details, (DetailState){0});
        series->bits.data = decoder->timeline.data + timeline_size;
        ARRAY_PUSH(decoder->due, get_due(series, 0));
    }
    ARRAY_RESERVE(decoder->frame->samples, decoder->series.count);
    ARRAY_RESERVE(decoder->spreads, decoder->rollups ? decoder->series.count + 1 : 0);
    return 0;
}

static bool get_times(Decoder *decoder)
{
    TimelineState *times = &decoder->times;
    BitReader *bits = &decoder->timeline;
    uint64_t length = predicted_get(bits, &times->length), offset;
    if (decoder->decoded == 0) {
        times->monotonic_ns = number_get(bits);
        offset = times->first_offset = number_get(bits);
    } else {
        times->monotonic_ns += length + predicted_get(bits, &times->gap);
        offset = times->first_offset + unzigzag(predicted_get(bits, &times->offset));
    }
    decoder->frame->length_ns = length;
    decoder->frame->monotonic_ns = times->monotonic_ns;
    decoder->frame->wall_ns = times->monotonic_ns + offset;
    return length <= BLOCK_MAX_LENGTH_NS && decoder->frame->wall_ns >= -BLOCK_MAX_LENGTH_NS;
}

static bool get_phase(Decoder *decoder)
{
    free(STEAL(decoder->frame->phase));
    uint64_t size = number_get(&decoder->timeline);
    if (size == 0 || size > decoder->timeline.end / 8)
        return size == 0;
    SCOPED(free) char *phase = xcalloc(size, 1);
    for (size_t i = 0; i + 1 < size; i++)
        phase[i] = bits_get(&decoder->timeline, 8);
    decoder->frame->phase = text_utf8(phase);
    return true;
}

static void refresh_roster(Decoder *decoder)
{
    size_t count = 0;
    ARRAY_FOREACH (member, decoder->wanted) {
        decoder->listed.items[count] = (*member)->target;
        count += (*member)->present;
    }
    const Roster *old = decoder->frame->roster;
    if (count != old->count || (count && memcmp(decoder->listed.items, old->targets, count * sizeof(Target *)) != 0))
        roster_unref(EXCHANGE(decoder->frame->roster, roster_new(decoder->listed.items, count)));
}

static bool get_context(Decoder *decoder)
{
    BitReader *bits = &decoder->timeline;
    if (!bits_get(bits, 1)) {
        if (decoder->decoded == 0)
            refresh_roster(decoder);
        return true;
    }
    decoder->frame->repeat = number_get(bits);
    if (bits_get(bits, 1) && !get_phase(decoder))
        return false;
    uint64_t id = 0, end = 0;
    size_t cursor = 0;
    int more = get_run(bits, &id, &end);
    for (; more > 0; more = get_run(bits, &id, &end)) {
        BlockTarget *member = seek_member(decoder, &cursor, id);
        const BlockTarget *last = seek_member(decoder, &cursor, end - 1);
        if (!member || !last)
            return false;
        for (; member <= last; member++)
            member->present = !member->present;
    }
    refresh_roster(decoder);
    return more == 0;
}

static bool get_presence(Decoder *decoder)
{
    Frame *frame = decoder->frame;
    const Roster *roster = frame->roster;
    frame->present_ns = NULL;
    size_t place = 0;
    BitReader *bits = &decoder->timeline;
    for (uint64_t next = 0, step = number_get(bits); step > 0; step = number_get(bits)) {
        uint64_t present_ns = number_get(bits);
        if (step - 1 > UINT32_MAX || present_ns > (uint64_t)frame->length_ns)
            return false;
        next += step;
        while (place < roster->count && roster->targets[place]->id < next - 1)
            place++;
        if (place == roster->count || roster->targets[place]->id != next - 1)
            continue;
        if (!frame->present_ns) {
            ARRAY_RESERVE(decoder->present_ns, roster->count);
            frame->present_ns = decoder->present_ns.items;
            for (size_t i = 0; i < roster->count; i++)
                frame->present_ns[i] = frame->length_ns;
        }
        frame->present_ns[place] = present_ns;
    }
    return true;
}

static bool get_rollup(Decoder *decoder)
{
    uint64_t intervals = predicted_get(&decoder->timeline, &decoder->times.intervals);
    decoder->frame->intervals = intervals;
    decoder->frame->spreads = decoder->spreads.items;
    return intervals > 0 && intervals <= UINT32_MAX && get_presence(decoder);
}

static bool get_details(DecodedSeries *series, Sample *sample)
{
    DetailState *details = series_details(&series->state);
    uint64_t quality = predicted_get(&series->bits, &details->quality);
    uint64_t coverage = predicted_get(&series->bits, &details->coverage);
    uint64_t difference = unzigzag(predicted_get(&series->bits, &details->count));
    sample->quality = quality;
    sample->coverage = coverage;
    sample->count = expected_count(sample->value, coverage) + difference;
    return quality <= QUALITY_UNKNOWN && coverage <= COVERAGE_FULL;
}

static bool get_spread(DecodedSeries *series, Spread *spread, uint32_t intervals)
{
    DetailState *details = series_details(&series->state);
    uint64_t samples = predicted_get(&series->bits, &details->samples);
    spread->samples = samples;
    spread->lowest = predicted_get(&series->bits, &details->lowest);
    spread->highest = spread->lowest + predicted_get(&series->bits, &details->highest);
    return samples > 0 && samples <= intervals;
}

static bool get_samples(Decoder *decoder)
{
    Frame *frame = decoder->frame;
    size_t count = 0;
    for (size_t i = 0; i < decoder->due.count; i++) {
        if (decoder->due.items[i] != decoder->decoded)
            continue;
        DecodedSeries *series = &decoder->series.items[i];
        uint64_t value = predicted_get(&series->bits, &series->state.value);
        Sample *sample = &frame->samples.items[count];
        *sample = (Sample){series->member->id, series->column, QUALITY_EXACT, COVERAGE_FULL, value, value};
        if ((series->detailed && !get_details(series, sample)) ||
            (decoder->rollups && !get_spread(series, &frame->spreads[count], frame->intervals)) ||
            bits_overrun(&series->bits))
            return false;
        count += series->member->present;
        decoder->due.items[i] = get_due(series, decoder->decoded + 1);
    }
    frame->samples.count = count;
    return true;
}

int decoder_next(Decoder *decoder, const Frame **ret, Error *error)
{
    if (decoder->decoded == decoder->frames)
        return 0;
    bool timed = get_times(decoder) && get_context(decoder) && (!decoder->rollups || get_rollup(decoder)) &&
                 !bits_overrun(&decoder->timeline);
    if (!timed || !get_samples(decoder)) {
        forget_block(decoder);
        return damaged(error, timed ? "samples" : "timeline");
    }
    decoder->decoded++;
    *ret = decoder->frame;
    return 1;
}

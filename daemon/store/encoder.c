#include "store/encoder.h"

#include "lib/map.h"
#include "lib/text.h"

typedef struct {
    uint64_t key;
    uint32_t samples;
    uint32_t frame; /* Of its last sample, from 1. */
    SeriesState state;
    BitWriter bits;
} EncodedSeries;

struct Encoder {
    bool rollups;
    uint32_t frames;

    BitWriter timeline;
    TimelineState times;
    Roster *roster;
    char *phase;
    uint32_t repeat;
    TargetIds targets; /* Each that ever joined or left the roster. */

    ARRAY(EncodedSeries *) series;
    Map series_by_key;
};

Encoder *encoder_new(bool rollups)
{
    Encoder *encoder = xcalloc(1, sizeof(*encoder));
    encoder->rollups = rollups;
    encoder->roster = roster_new(NULL, 0);
    return encoder;
}

void encoder_free(Encoder *encoder)
{
    if (!encoder)
        return;
    ARRAY_FOREACH (series, encoder->series) {
        bytes_done(&(*series)->bits.bytes);
        free((*series)->state.details);
        free(*series);
    }
    free(encoder->series.items);
    map_done(&encoder->series_by_key);
    bytes_done(&encoder->timeline.bytes);
    roster_unref(encoder->roster);
    free(encoder->phase);
    free(encoder->targets.items);
    free(encoder);
}

size_t encoder_series(const Encoder *encoder)
{
    return encoder->series.count;
}

/* Rising ids as runs of consecutive ones, ended by an empty run. */
static void put_ids(BitWriter *bits, const uint32_t *ids, size_t count)
{
    uint32_t next = 0;
    for (size_t start = 0, end; start < count; start = end) {
        for (end = start + 1; end < count && ids[end] == ids[end - 1] + 1;)
            end++;
        number_put(bits, end - start);
        number_put(bits, ids[start] - next);
        next = ids[end - 1] + 1;
    }
    number_put(bits, 0);
}

/* The targets that joined or left. */
static void put_roster(Encoder *encoder, Roster *roster)
{
    const Roster *old = encoder->roster;
    size_t start = encoder->targets.count;
    for (size_t i = 0, j = 0; i < old->count || j < roster->count;) {
        uint64_t before = i < old->count ? old->targets[i]->id : UINT64_MAX;
        uint64_t now = j < roster->count ? roster->targets[j]->id : UINT64_MAX;
        if (before != now)
            ARRAY_PUSH(encoder->targets, MIN(before, now));
        i += before <= now;
        j += now <= before;
    }
    size_t count = encoder->targets.count - start;
    put_ids(&encoder->timeline, count ? encoder->targets.items + start : NULL, count);
    roster_unref(EXCHANGE(encoder->roster, roster_ref(roster)));
}

static void put_context(Encoder *encoder, const Frame *frame)
{
    BitWriter *bits = &encoder->timeline;
    bool new_phase = !text_equal(frame->phase, encoder->phase);
    bool changed = new_phase || frame->repeat != encoder->repeat || frame->roster != encoder->roster;
    bits_put(bits, changed, 1);
    if (!changed)
        return;
    encoder->repeat = frame->repeat;
    number_put(bits, frame->repeat);
    bits_put(bits, new_phase, 1);
    if (new_phase) {
        free(EXCHANGE(encoder->phase, xstrdup(frame->phase)));
        number_put(bits, frame->phase ? strlen(frame->phase) + 1 : 0);
        for (const char *letter = frame->phase; letter && *letter; letter++)
            bits_put(bits, (uint8_t)*letter, 8);
    }
    put_roster(encoder, frame->roster);
}

static void put_times(Encoder *encoder, const Frame *frame)
{
    TimelineState *times = &encoder->times;
    uint64_t length = MIN(MAX(frame->length_ns, 0), BLOCK_MAX_LENGTH_NS), monotonic = frame->monotonic_ns;
    predicted_put(&encoder->timeline, &times->length, length);
    if (encoder->frames == 1)
        number_put(&encoder->timeline, monotonic);
    else
        predicted_put(&encoder->timeline, &times->gap, monotonic - length - times->monotonic_ns);
    times->monotonic_ns = monotonic;

    /* The first offset stands alone, so that its size does not teach the predictor to expect wide misses. */
    uint64_t offset = frame->wall_ns - monotonic;
    if (encoder->frames == 1) {
        times->first_offset = offset;
        number_put(&encoder->timeline, offset);
    } else {
        predicted_put(&encoder->timeline, &times->offset, zigzag(offset - times->first_offset));
    }
}

/* The targets that were there for only part of a rollup. */
static void put_presence(Encoder *encoder, const Frame *frame)
{
    uint64_t next = 0;
    for (size_t i = 0; frame->present_ns && i < frame->roster->count; i++) {
        if (frame->present_ns[i] == frame->length_ns)
            continue;
        uint64_t id = frame->roster->targets[i]->id;
        number_put(&encoder->timeline, id + 1 - next);
        number_put(&encoder->timeline, frame->present_ns[i]);
        next = id + 1;
    }
    number_put(&encoder->timeline, 0);
}

static EncodedSeries *find_series(Encoder *encoder, const Sample *sample)
{
    uint64_t key = series_key(sample);
    EncodedSeries *series = map_get(&encoder->series_by_key, key);
    if (series)
        return series;
    series = xcalloc(1, sizeof(*series));
    series->key = key;
    map_put(&encoder->series_by_key, key, series);
    ARRAY_PUSH(encoder->series, series);
    return series;
}

static void put_sample(Encoder *encoder, const Sample *sample, const Spread *spread)
{
    EncodedSeries *series = find_series(encoder, sample);
    if (series->frame == encoder->frames)
        return;
    BitWriter *bits = &series->bits;
    bool detailed =
        sample->quality != QUALITY_EXACT || sample->coverage != COVERAGE_FULL || sample->count != sample->value;
    uint64_t skipped = encoder->frames - EXCHANGE(series->frame, encoder->frames) - 1;
    series->samples++;
    predicted_put(bits, &series->state.step, skipped << 1 | detailed);
    predicted_put(bits, &series->state.value, sample->value);
    if (detailed) {
        DetailState *details = series_details(&series->state);
        uint32_t coverage = MIN(sample->coverage, COVERAGE_FULL);
        predicted_put(bits, &details->quality, MIN(sample->quality, QUALITY_UNKNOWN));
        predicted_put(bits, &details->coverage, coverage);
        predicted_put(bits, &details->count, zigzag(sample->count - expected_count(sample->value, coverage)));
    }
    if (spread) {
        DetailState *details = series_details(&series->state);
        predicted_put(bits, &details->samples, spread->samples);
        predicted_put(bits, &details->lowest, spread->lowest);
        predicted_put(bits, &details->highest, spread->highest - spread->lowest);
    }
}

void encoder_add(Encoder *encoder, const Frame *frame)
{
    encoder->frames++;
    put_times(encoder, frame);
    put_context(encoder, frame);
    if (encoder->rollups) {
        predicted_put(&encoder->timeline, &encoder->times.intervals, frame->intervals);
        put_presence(encoder, frame);
    }
    for (size_t i = 0; i < frame->samples.count; i++)
        put_sample(encoder, &frame->samples.items[i], encoder->rollups ? &frame->spreads[i] : NULL);
}

static int compare_series(const void *left, const void *right)
{
    uint64_t a = (*(EncodedSeries *const *)left)->key, b = (*(EncodedSeries *const *)right)->key;
    return (a > b) - (a < b);
}

static void sort_unique(TargetIds *ids)
{
    size_t sorted = 1;
    while (sorted < ids->count && ids->items[sorted - 1] < ids->items[sorted])
        sorted++;
    if (sorted >= ids->count)
        return;
    qsort(ids->items, ids->count, sizeof(*ids->items), compare_ids);
    size_t kept = 1;
    for (size_t i = 1; i < ids->count; i++)
        if (ids->items[i] != ids->items[kept - 1])
            ids->items[kept++] = ids->items[i];
    ids->count = kept;
}

static void append_header(const Encoder *encoder, Bytes *out)
{
    BitWriter bits = {0};
    bits_put(&bits, encoder->rollups, 1);
    number_put(&bits, encoder->frames);
    number_put(&bits, bits_size(&encoder->timeline));
    put_ids(&bits, encoder->targets.items, encoder->targets.count);
    number_put(&bits, encoder->series.count);

    uint64_t target = 0, column = 0;
    Predictor samples = {0};
    ARRAY_FOREACH (entry, encoder->series) {
        const EncodedSeries *series = *entry;
        uint64_t advance = (series->key >> 16) - target;
        golomb_put(&bits, advance, 0);
        golomb_put(&bits, (uint16_t)series->key - (advance ? 0 : column), 0);
        predicted_put(&bits, &samples, series->samples);
        number_put(&bits, bits_size(&series->bits));
        target += advance;
        column = (uint16_t)series->key + 1;
    }
    bits_copy(&bits, out);
    bytes_done(&bits.bytes);
}

ZSTD_CCtx *compressor_new(void)
{
    /* The bits are dense already. zstd adds the checksum and finds series that repeat another, as page-faults and
     * minor-faults do, and its fastest settings do both. */
    ZSTD_CCtx *compressor = ZSTD_createCCtx();
    ZSTD_CCtx_setParameter(compressor, ZSTD_c_compressionLevel, -1);
    ZSTD_CCtx_setParameter(compressor, ZSTD_c_hashLog, 12);
    ZSTD_CCtx_setParameter(compressor, ZSTD_c_checksumFlag, 1);
    return compressor;
}

ZSTD_CCtx *text_compressor_new(void)
{
    /* The fastest levels do not code bytes by their frequency, which halves the hexadecimal ids in cgroups' paths. */
    ZSTD_CCtx *compressor = compressor_new();
    ZSTD_CCtx_setParameter(compressor, ZSTD_c_compressionLevel, 1);
    return compressor;
}

Bytes encoder_finish(Encoder *encoder, ZSTD_CCtx *compressor)
{
    sort_unique(&encoder->targets);
    if (encoder->series.count > 0)
        qsort(encoder->series.items, encoder->series.count, sizeof(EncodedSeries *), compare_series);

    SCOPED(bytes_done) Bytes payload = {0};
    append_header(encoder, &payload);
    bits_copy(&encoder->timeline, &payload);
    ARRAY_FOREACH (series, encoder->series) {
        bits_copy(&(*series)->bits, &payload);
        bytes_done(&(*series)->bits.bytes);
    }

    return block_compress(compressor, &payload);
}

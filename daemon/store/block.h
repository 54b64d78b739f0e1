/* A block is consecutive frames, or rollups, of one layout as bytes: one stream of bits for the timeline and one for
 * each series that has a sample, in a zstd frame with a checksum. This is what its encoder and decoder share. */
#pragma once

#include <zstd.h>

#include "lib/clock.h"
#include "model/frame.h"
#include "store/bits.h"

/* Far above what the writer produces. They bound what damaged bytes can make a reader do. */
#define BLOCK_MAX_BYTES (256 << 20)
#define BLOCK_MAX_TARGETS (1 << 20)
#define BLOCK_MAX_LENGTH_NS (INT64_C(1) << 60)

static inline Bytes block_compress(ZSTD_CCtx *compressor, const Bytes *payload)
{
    Bytes block = {0};
    ARRAY_RESERVE(block, ZSTD_compressBound(payload->count));
    block.count = ZSTD_compress2(compressor, block.items, block.capacity, payload->items, payload->count);
    if (ZSTD_isError(block.count))
        abort(); /* With room for the worst case, only memory can have run out. */
    return block;
}

/* Appends the payload, and leaves BITS_PADDING zeros after it. False if the block does not match its checksum. */
static inline bool block_decompress(ZSTD_DCtx *decompressor, const void *block, size_t size, Bytes *out)
{
    unsigned long long expected = ZSTD_getFrameContentSize(block, size);
    if (expected > BLOCK_MAX_BYTES)
        return false;
    ARRAY_RESERVE(*out, out->count + expected + BITS_PADDING);
    if (ZSTD_decompressDCtx(decompressor, out->items + out->count, expected, block, size) != expected)
        return false;
    out->count += expected;
    memset(out->items + out->count, 0, BITS_PADDING);
    return true;
}

typedef ARRAY(uint32_t) TargetIds;

static inline int compare_ids(const void *left, const void *right)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

typedef struct {
    Predictor length, gap, offset, intervals;
    uint64_t monotonic_ns, first_offset;
} TimelineState;

/* Most series never need these. */
typedef struct {
    Predictor quality, coverage, count;
    Predictor samples, lowest, highest;
} DetailState;

typedef struct {
    Predictor step, value;
    DetailState *details;
} SeriesState;

static inline DetailState *series_details(SeriesState *state)
{
    if (!state->details)
        state->details = xcalloc(1, sizeof(*state->details));
    return state->details;
}

/* What a multiplexed counter should have read, so that only the small difference is stored. */
static inline uint64_t expected_count(uint64_t value, uint32_t coverage)
{
    return value / COVERAGE_FULL * coverage + value % COVERAGE_FULL * coverage / COVERAGE_FULL;
}

/* Samples sort by this. */
static inline uint64_t series_key(const Sample *sample)
{
    return (uint64_t)sample->target << 16 | sample->column;
}

/* Minutes since the epoch, rounded down. */
static inline int64_t minute_of(int64_t wall_ns)
{
    return wall_ns / NS_PER_MINUTE - (wall_ns % NS_PER_MINUTE < 0);
}

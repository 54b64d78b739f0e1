/* Streams of bits, and the codes in which they hold numbers. This is a part of the store's format.
 *
 * Bits fill bytes from the lowest up, and a field's lowest bit comes first. Arithmetic is modulo 2^64. width(x) is the
 * number of bits in x, which is 0 for 0. zigzag maps 0, -1, 1, -2 to 0, 1, 2, 3.
 *
 *   golomb(k)  With n = width(x >> k): n zeros and a one. Then the lowest k bits of x if n is 0, and otherwise its
 *              lowest k + n - 1.
 *   number     golomb(2) of width(x), then x without its highest one.
 *   ids        For each run of consecutive ids, two numbers: its length, and how many ids were skipped before it. Then
 *              the number 0.
 *   predicted  Each such field has its own state, in each series and in each block.
 *
 * The first x of a predicted field is a number, and sets
 *
 *   last = average = x
 *   last_miss = average_miss = 16 * width(x >> 3)
 *
 * Each later x is golomb(k) of zigzag(x - guess). Division rounds towards zero.
 *
 *   guess = average if average_miss < last_miss, else last
 *   k = min((min(last_miss, average_miss) + 4) / 16, 63)
 *
 *   last_miss = (3 * last_miss + 16 * width(zigzag(x - last))) / 4
 *   average_miss = (3 * average_miss + 16 * width(zigzag(x - average))) / 4
 *   average += (x - average, as a signed number) / 4
 *   last = x */
#pragma once

#include <assert.h>
#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "lib/array.h"

typedef ARRAY(uint8_t) Bytes;

static inline void bytes_append(Bytes *bytes, const void *data, size_t size)
{
    if (size == 0)
        return;
    ARRAY_RESERVE(*bytes, bytes->count + size);
    assert(bytes->items);
    memcpy(bytes->items + bytes->count, data, size);
    bytes->count += size;
}

static inline void bytes_done(Bytes *bytes)
{
    free(bytes->items);
    *bytes = (Bytes){0};
}
DEFINE_SCOPED_VALUE(Bytes, bytes_done)

typedef struct {
    Bytes bytes;
    uint64_t pending;
    unsigned pending_bits;
} BitWriter;

/* Reading past the end gives zeros and is noticed afterwards. BITS_PADDING bytes after the end must be readable. */
typedef struct {
    const uint8_t *data;
    size_t position, end; /* In bits. */
} BitReader;

#define BITS_PADDING 8
/* How many bits bits_peek() gives at least. */
#define PEEKED_BITS 57

/* Queries spend most of their time in these functions. Inlined, they keep the reader's position in a register. */
#define HOT_INLINE static inline __attribute__((always_inline))

static inline unsigned bit_width(uint64_t value)
{
    return value ? 64 - __builtin_clzll(value) : 0;
}

static inline uint64_t low_bits(uint64_t value, unsigned count)
{
    return value & ((UINT64_C(1) << count) - 1);
}

/* Differences wrap, and these fold them so that the small ones of either sign are small numbers. */
static inline uint64_t zigzag(uint64_t difference)
{
    return difference << 1 ^ (difference >> 63 ? UINT64_MAX : 0);
}

static inline uint64_t unzigzag(uint64_t folded)
{
    return folded >> 1 ^ (folded & 1 ? UINT64_MAX : 0);
}

/* Writes the lowest `count` bits, at most 63. */
static inline void bits_put(BitWriter *writer, uint64_t value, unsigned count)
{
    value = low_bits(value, count);
    writer->pending |= value << writer->pending_bits;
    writer->pending_bits += count;
    if (writer->pending_bits < 64)
        return;
    bytes_append(&writer->bytes, &(uint64_t){htole64(writer->pending)}, 8);
    writer->pending_bits -= 64;
    writer->pending = value >> (count - writer->pending_bits);
}

static inline size_t bits_size(const BitWriter *writer)
{
    return writer->bytes.count + (writer->pending_bits + 7) / 8;
}

/* Appends the stream, padded to whole bytes. */
static inline void bits_copy(const BitWriter *writer, Bytes *out)
{
    bytes_append(out, writer->bytes.items, writer->bytes.count);
    bytes_append(out, &(uint64_t){htole64(writer->pending)}, (writer->pending_bits + 7) / 8);
}

static inline bool bits_overrun(const BitReader *reader)
{
    return reader->position > reader->end;
}

HOT_INLINE uint64_t bits_peek(const BitReader *reader)
{
    uint64_t word = 0;
    if (!bits_overrun(reader))
        memcpy(&word, reader->data + reader->position / 8, 8);
    return le64toh(word) >> reader->position % 8;
}

/* Reads at most 63 bits. */
HOT_INLINE uint64_t bits_get(BitReader *reader, unsigned count)
{
    uint64_t ahead = bits_peek(reader);
    if (count > PEEKED_BITS) {
        BitReader rest = {reader->data, reader->position + PEEKED_BITS, reader->end};
        ahead = low_bits(ahead, PEEKED_BITS) | bits_peek(&rest) << PEEKED_BITS;
    }
    reader->position += count;
    return low_bits(ahead, count);
}

/* An exponential Golomb code: a number of up to `order` bits takes order + 1, and each further bit two more. */
static inline void golomb_put(BitWriter *writer, uint64_t value, unsigned order)
{
    unsigned excess = bit_width(value >> order), zeros = excess;
    if (zeros >= 32) {
        bits_put(writer, 0, 32);
        zeros -= 32;
    }
    bits_put(writer, UINT64_C(1) << zeros, zeros + 1);
    bits_put(writer, value, excess ? order + excess - 1 : order);
}

/* For a code of any length. */
__attribute__((cold)) static inline uint64_t golomb_get_long(BitReader *reader, unsigned order)
{
    unsigned excess = 0;
    uint32_t ahead = bits_peek(reader);
    while (ahead == 0 && excess <= 64) {
        excess += 32;
        reader->position += 32;
        ahead = bits_peek(reader);
    }
    unsigned zeros = ahead ? __builtin_ctz(ahead) : 0;
    excess += zeros;
    reader->position += zeros + 1;
    if (excess == 0)
        return bits_get(reader, order);
    if (order + excess > 64) {
        reader->position = reader->end + 1;
        return 0;
    }
    return bits_get(reader, order + excess - 1) | UINT64_C(1) << (order + excess - 1);
}

/* Nearly every code fits in one bits_peek(), and is then read without a branch that depends on its value. */
HOT_INLINE uint64_t golomb_get(BitReader *reader, unsigned order)
{
    uint64_t ahead = bits_peek(reader);
    unsigned zeros = __builtin_ctzll(ahead | UINT64_C(1) << PEEKED_BITS);
    uint64_t highest = zeros > 0;
    unsigned count = order + zeros - highest, length = zeros + 1 + count;
    if (length > PEEKED_BITS) {
        BitReader copy = *reader; /* So that `reader` need not be in memory. */
        uint64_t value = golomb_get_long(&copy, order);
        reader->position = copy.position;
        return value;
    }
    reader->position += length;
    return low_bits(ahead >> (zeros + 1), count) | highest << count;
}

/* A number on its own. */
static inline void number_put(BitWriter *writer, uint64_t value)
{
    unsigned width = bit_width(value);
    golomb_put(writer, width, 2);
    bits_put(writer, value, width ? width - 1 : 0);
}

HOT_INLINE uint64_t number_get(BitReader *reader)
{
    size_t start = reader->position;
    uint64_t ahead = bits_peek(reader), width = golomb_get(reader, 2);
    if (width > 64) {
        reader->position = reader->end + 1;
        return 0;
    }
    uint64_t highest = width > 0;
    size_t count = width - highest, used = reader->position - start;
    if (used + count > PEEKED_BITS)
        return bits_get(reader, count) | highest << count;
    reader->position += count;
    return low_bits(ahead >> used, count) | highest << count;
}

/* Predicts the next number of a sequence. The last number suits steps and gauges, and a moving average suits noise,
 * so it follows both and trusts the one that has lately missed by fewer bits. All zero is a new sequence. */
typedef struct {
    uint64_t last, average;
    uint16_t last_miss, average_miss; /* In sixteenths of a bit. */
    bool started;
} Predictor;

static inline uint64_t predictor_guess(const Predictor *predictor)
{
    return predictor->average_miss < predictor->last_miss ? predictor->average : predictor->last;
}

static inline unsigned predictor_order(const Predictor *predictor)
{
    return MIN((MIN(predictor->average_miss, predictor->last_miss) + 4U) / 16, 63);
}

HOT_INLINE void predictor_learn(Predictor *predictor, uint64_t value)
{
    if (!predictor->started) {
        uint16_t miss = 16 * bit_width(value >> 3);
        *predictor = (Predictor){value, value, miss, miss, true};
        return;
    }
    predictor->last_miss = (3 * predictor->last_miss + 16 * bit_width(zigzag(value - predictor->last))) / 4;
    predictor->average_miss = (3 * predictor->average_miss + 16 * bit_width(zigzag(value - predictor->average))) / 4;
    predictor->average += (uint64_t)((int64_t)(value - predictor->average) / 4);
    predictor->last = value;
}

static inline void predicted_put(BitWriter *writer, Predictor *predictor, uint64_t value)
{
    if (predictor->started)
        golomb_put(writer, zigzag(value - predictor_guess(predictor)), predictor_order(predictor));
    else
        number_put(writer, value);
    predictor_learn(predictor, value);
}

HOT_INLINE uint64_t predicted_get(BitReader *reader, Predictor *predictor)
{
    uint64_t value = predictor->started
                         ? predictor_guess(predictor) + unzigzag(golomb_get(reader, predictor_order(predictor)))
                         : number_get(reader);
    predictor_learn(predictor, value);
    return value;
}

/* Sets of names that keep only their hashes, for work that meets millions of targets. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/scoped.h"

/* Never 0. */
uint64_t name_hash(const char *name);

static inline uint64_t words_hash(const uint64_t *words, size_t count)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < count; i++)
        hash = ((hash ^ hash >> 32) + words[i]) * UINT64_C(0x9e3779b97f4a7c15);
    return hash;
}

/* It takes 16 to 32 bytes for each hash. All zero is empty. */
typedef struct {
    uint64_t *slots; /* 0 is a free one. */
    size_t count, capacity;
} HashSet;

void hash_set_add(HashSet *set, uint64_t hash);
bool hash_set_has(const HashSet *set, uint64_t hash);
void hash_set_add_all(HashSet *set, const HashSet *others);
void hash_set_done(HashSet *set);
DEFINE_SCOPED_VALUE(HashSet, hash_set_done)

static inline size_t hash_set_bytes(const HashSet *set)
{
    return set->capacity * sizeof(*set->slots);
}

/* It takes BLOOM_FILTER_BYTES once anything is added. It may claim to have a hash that it was never given: about 1 in
 * 10,000 when it holds three million. All zero is empty. */
typedef struct {
    uint64_t *words;
} BloomFilter;

#define BLOOM_FILTER_BYTES (16 << 20)

void bloom_filter_add(BloomFilter *filter, uint64_t hash);
bool bloom_filter_may_have(const BloomFilter *filter, uint64_t hash);
void bloom_filter_done(BloomFilter *filter);

/* One of `count` about equal parts of all names. Work that does not fit in memory is done for one part at a time. */
typedef struct {
    uint32_t index, count;
} HashPart;

#define HASH_PART_ALL ((HashPart){0, 1})
/* Parts go by bits of the hash that a BloomFilter does not use, and there are this many of their values. */
#define MAX_HASH_PARTS 4096

static inline bool hash_part_has(HashPart part, uint64_t hash)
{
    return hash % MAX_HASH_PARTS % part.count == part.index;
}

#include "lib/name_hash.h"

#include <assert.h>

#include "lib/array.h"

#define BLOOM_WORDS (BLOOM_FILTER_BYTES / sizeof(uint64_t))
#define BLOOM_BITS_PER_HASH 5

static uint64_t mix(uint64_t state, uint64_t word)
{
    unsigned __int128 product = (unsigned __int128)(state ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* Eight bytes at a time, as paths are long. */
uint64_t name_hash(const char *name)
{
    size_t left = strlen(name);
    uint64_t state = mix(1, left << 1), word;
    for (; left >= sizeof(word); left -= sizeof(word), name += sizeof(word)) {
        memcpy(&word, name, sizeof(word));
        state = mix(state, word);
    }
    word = 0;
    memcpy(&word, name, left);
    return mix(mix(state, word), 0) ?: 1;
}

/* The slot that has the hash, or the free one where it belongs. */
static uint64_t *find_slot(const HashSet *set, uint64_t hash)
{
    size_t mask = set->capacity - 1, slot = hash / MAX_HASH_PARTS & mask;
    while (set->slots[slot] != 0 && set->slots[slot] != hash)
        slot = (slot + 1) & mask;
    return &set->slots[slot];
}

static void grow(HashSet *set)
{
    SCOPED(hash_set_done) HashSet old = *set;
    set->capacity = MAX(2 * old.capacity, 64);
    set->slots = xcalloc(set->capacity, sizeof(*set->slots));
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i] != 0)
            *find_slot(set, old.slots[i]) = old.slots[i];
}

void hash_set_add(HashSet *set, uint64_t hash)
{
    assert(hash != 0);
    if (2 * (set->count + 1) > set->capacity)
        grow(set);
    uint64_t *slot = find_slot(set, hash);
    set->count += *slot == 0;
    *slot = hash;
}

bool hash_set_has(const HashSet *set, uint64_t hash)
{
    return set->count > 0 && *find_slot(set, hash) == hash;
}

void hash_set_add_all(HashSet *set, const HashSet *others)
{
    for (size_t i = 0; i < others->capacity; i++)
        if (others->slots[i] != 0)
            hash_set_add(set, others->slots[i]);
}

void hash_set_done(HashSet *set)
{
    free(set->slots);
    *set = (HashSet){0};
}

/* All bits of one hash lie in one word, so that a look-up misses the cache only once. */
static size_t bloom_word(uint64_t hash)
{
    return hash / MAX_HASH_PARTS % BLOOM_WORDS;
}

static uint64_t bloom_bits(uint64_t hash)
{
    uint64_t bits = 0, rest = hash / MAX_HASH_PARTS / BLOOM_WORDS;
    for (int i = 0; i < BLOOM_BITS_PER_HASH; i++, rest /= 64)
        bits |= UINT64_C(1) << rest % 64;
    return bits;
}

void bloom_filter_add(BloomFilter *filter, uint64_t hash)
{
    if (!filter->words)
        filter->words = xcalloc(BLOOM_WORDS, sizeof(uint64_t));
    filter->words[bloom_word(hash)] |= bloom_bits(hash);
}

bool bloom_filter_may_have(const BloomFilter *filter, uint64_t hash)
{
    return filter->words && (~filter->words[bloom_word(hash)] & bloom_bits(hash)) == 0;
}

void bloom_filter_done(BloomFilter *filter)
{
    free(STEAL(filter->words));
}

/* What the target ids of a block stand for, as bytes. A target's body is kept as it is and parsed only on request, so
 * passing over targets is cheap, and those of a kind that this build does not know survive packing. */
#pragma once

#include "store/block.h"

typedef struct {
    uint32_t id; /* First, for compare_ids(). */
    uint32_t kind;
    size_t offset, size; /* Of its body in NameTable.bytes. Size 0: the body is in the chunk's base. */
} NameEntry;

/* All zero is empty. */
typedef struct {
    ARRAY(NameEntry) entries;
    Bytes bytes;
} NameTable;

void names_done(NameTable *table);
DEFINE_SCOPED_VALUE(NameTable, names_done)
void names_clear(NameTable *table);
/* Of memory. */
size_t names_bytes(const NameTable *table);

/* These add in any order. Call names_sort() afterwards, unless the ids rose. */
void names_add_target(NameTable *table, const Target *target);
/* Copies an entry of another table. */
void names_add(NameTable *table, const NameTable *from, const NameEntry *entry);
/* Adds the entries of an encoded table. False, with none added, if it is damaged. Any bytes are safe to give it. */
bool names_decode(NameTable *table, ZSTD_DCtx *decompressor, const void *block, size_t size);
/* By id. Of entries with one id, the last that was added stays. */
void names_sort(NameTable *table);
/* Gives the entries without a body theirs. False if the base lacks one. */
bool names_resolve(NameTable *table, const NameTable *base);

/* These need a sorted table. */
Bytes names_encode(const NameTable *table, ZSTD_CCtx *compressor);
const NameEntry *names_find(const NameTable *table, uint32_t id);
/* Whether `table` has just this entry of `other`. */
bool names_have(const NameTable *table, const NameTable *other, const NameEntry *entry);

const char *names_name(const NameTable *table, const NameEntry *entry);
/* NULL if its body is malformed. Its kind must be known. */
Target *names_target(const NameTable *table, const NameEntry *entry);

/* A later release may store kinds that this one does not know. Readers skip those. */
static inline bool kind_is_known(uint32_t kind)
{
    return kind < TARGET_KIND_COUNT;
}

/* KIND_BIT() for any stored kind. */
static inline KindSet kind_bit(uint32_t kind)
{
    return kind < 8 * sizeof(KindSet) ? KIND_BIT(kind) : 0;
}

static inline bool kind_is_rolled_up(uint32_t kind)
{
    return !kind_is_known(kind) || kind_infos[kind].kept == KEPT_WITH_ROLLUPS;
}

/* Whether a reader that asked for these kinds, or with 0 for any, wants this one. */
static inline bool kind_is_wanted(KindSet wanted, uint32_t kind)
{
    return kind_is_known(kind) && (wanted == 0 || (wanted & KIND_BIT(kind)) != 0);
}

/* Those of the wanted kinds that only full blocks have. */
KindSet kinds_left_out_of_rollups(KindSet wanted);

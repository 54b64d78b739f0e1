/* What the target ids of a block stand for, as bytes. A target's body is kept as it is and parsed only on request, so
 * passing over targets is cheap, and those of a kind that this build does not know survive packing.
 *
 * An id is unique within its layout. Targets of one kind and name are one series. Up to 16 chunks in a row share a
 * base, which has the targets that last. The kinds that rollups leave out (KEPT_WITH_INTERVALS) are in the table
 * full_names, and go when the chunk's intervals do.
 *
 * A block of names is a zstd frame with its content size and checksum. It holds entries by rising id. Numbers are
 * unsigned LEB128, and strings end in a zero byte. An entry has:
 *
 *   id           How many ids were skipped since the entry before.
 *   kind         0 machine, 1 CPU, 2 uncore box, 3 cgroup, 4 pid, 5 disk, 6 command, 7 process, 8 interface, 9 wait,
 *                and the later rows of model/kinds.h. Skip a kind that you do not know.
 *   size         Of the body, which is the fields below. If it is 0, the chunk's base has the body under the same id.
 *   name         A string.
 *   flags        1: it may have done work in frames that leave it out. 2: it has a label. 4: a place. 8: details.
 *   columns      A count, and that many 64-bit words: a bitmap of the columns that are measured for it.
 *   aliases      A count, and that many strings.
 *   label        With flag 2: its name for people. A chunk keeps the last one that it had.
 *   parent, key  Numbers that tell its parent and itself from others of their kind, such as cgroup ids. 0 is none.
 *   place        With flag 4: CPU, core, die, socket and node, each as zigzag.
 *   details      With flag 8: a string of JSON, such as a process's user and end. A chunk keeps the last that it had.
 *
 * The name of a wait has several lines. "VICTIM\n" has the totals of that cgroup's own tasks.
 * "VICTIM\nKIND\nROLE\nHOLDER\nCOMMAND" has the part spent behind one holder, in the words of model/wait_name.c, and
 * its label is the holder's. */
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
/* Gives the entries without a body theirs. Both tables must be sorted. False if the base lacks one. */
bool names_resolve(NameTable *table, const NameTable *base);

/* These need a sorted table. */
Bytes names_encode(const NameTable *table, ZSTD_CCtx *compressor);
const NameEntry *names_find(const NameTable *table, uint32_t id);
/* The same for rising ids, in a time that is linear in all. `*cursor` starts at 0. */
static inline const NameEntry *names_seek(const NameTable *table, size_t *cursor, uint32_t id)
{
    size_t index = *cursor;
    while (index < table->entries.count && table->entries.items[index].id < id)
        index++;
    *cursor = index;
    return index < table->entries.count && table->entries.items[index].id == id ? &table->entries.items[index] : NULL;
}

/* Whether two entries have the same kind and body. */
bool names_equal(const NameTable *table, const NameEntry *entry, const NameTable *other, const NameEntry *other_entry);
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

/* Reads the blocks and the names of parts. Damage to a block gives ERROR_BAD_BLOCK, and is noted in the Db for the
 * writer. Other failures are left in the Db, and their code is returned. */
#pragma once

#include "store/names.h"
#include "store/parts.h"

typedef enum {
    BLOCK_FULL,
    BLOCK_ROLLUPS,
    BLOCK_NAMES,
    BLOCK_FULL_NAMES,
    BLOCK_BASE_NAMES,
    BLOCK_TABLE_COUNT,
} BlockTable;

typedef struct {
    const char *select, *insert, *remove; /* By position. */
} BlockTableSql;

extern const BlockTableSql block_tables[BLOCK_TABLE_COUNT];

/* The field that has the size of a chunk's block. A base has none. */
int64_t *chunk_block_size(Part *chunk, BlockTable table);
/* A copy of a chunk's block, from the file that was set aside if the salvage has not reached it. */
int block_read(Db *db, const Part *chunk, BlockTable table, Bytes *ret);

/* All zero but `db` is a new one. */
typedef struct {
    Db *db;
    NameTable names;    /* Of the part that was loaded last. */
    NameTable previous; /* Of the one before, if that had the same layout. */
    int64_t layout;
    NameTable base;
    int64_t base_position;
    ZSTD_DCtx *decompressor;
} NameReader;

void name_reader_done(NameReader *reader);
DEFINE_SCOPED_VALUE(NameReader, name_reader_done)

static inline size_t name_reader_bytes(const NameReader *reader)
{
    return names_bytes(&reader->names) + names_bytes(&reader->previous) + names_bytes(&reader->base);
}

/* With `in_full`, also those of the kinds that rollups leave out. */
int name_reader_load_chunk(NameReader *reader, const Part *chunk, bool in_full);
/* Loads the names of all batches in the list that have this layout. It passes over damage, which shows later as an id
 * without a name. */
int name_reader_load_batches(NameReader *reader, const PartList *parts, int64_t layout);

#include "store/part_reader.h"

#include "model/relabel.h"
#include "store/decoder.h"
#include "store/format.h"
#include "store/metadata.h"

#define BLOCK_TABLE(name)                                                                                              \
    {                                                                                                                  \
        "SELECT block FROM " name " WHERE position = ?", "REPLACE INTO " name " VALUES (?, ?)",                        \
            "DELETE FROM " name " WHERE position = ?"                                                                  \
    }

const BlockTableSql block_tables[BLOCK_TABLE_COUNT] = {
    [BLOCK_FULL] = BLOCK_TABLE("full_blocks"),      [BLOCK_ROLLUPS] = BLOCK_TABLE("rollup_blocks"),
    [BLOCK_NAMES] = BLOCK_TABLE("names"),           [BLOCK_FULL_NAMES] = BLOCK_TABLE("full_names"),
    [BLOCK_BASE_NAMES] = BLOCK_TABLE("base_names"),
};

static bool select_block(Db *db, BlockTable table, int64_t position, Bytes *ret)
{
    SCOPED(sqlite3_reset) sqlite3_stmt *row = db_query(db, block_tables[table].select, DB_INT(position));
    if (!db_next(db, row))
        return false;
    *ret = db_blob(row, 0);
    return true;
}

static void find_block(Db *db, BlockTable table, int64_t position, Bytes *ret)
{
    if (select_block(db, table, position, ret))
        return;
    if (position > state_read(db).to_salvage)
        db_fail_damaged(db, "a chunk has lost a block");
    for (Db *older = format_next_set_aside(db, db); older; older = format_next_set_aside(db, older))
        if (select_block(older, table, position, ret))
            return;
}

static int bad_block(Db *db, const Part *chunk)
{
    db_note_bad_chunk(db, (ChunkKey){chunk->session, chunk->position});
    return ERROR_BAD_BLOCK;
}

int64_t *chunk_block_size(Part *chunk, BlockTable table)
{
    assert(table < BLOCK_BASE_NAMES);
    int64_t *const sizes[] = {[BLOCK_FULL] = &chunk->full_bytes,
                              [BLOCK_ROLLUPS] = &chunk->rollup_bytes,
                              [BLOCK_NAMES] = &chunk->names_bytes,
                              [BLOCK_FULL_NAMES] = &chunk->full_names_bytes};
    return sizes[table];
}

int block_read(Db *db, const Part *chunk, BlockTable table, Bytes *ret)
{
    Part sizes = *chunk;
    bool of_base = table == BLOCK_BASE_NAMES;
    SCOPED(bytes_done) Bytes block = {0};
    find_block(db, table, of_base ? chunk->base : chunk->position, &block);
    db_pass_damage(db);
    if (db_failed(db))
        return db->failure.code;
    /* The size tells it from another chunk's block, which a damaged key can lead to. */
    if (block.count == 0 || (!of_base && (int64_t)block.count != *chunk_block_size(&sizes, table)))
        return bad_block(db, chunk);
    *ret = EXCHANGE(block, (Bytes){0});
    return 0;
}

void name_reader_done(NameReader *reader)
{
    names_done(&reader->names);
    names_done(&reader->previous);
    names_done(&reader->base);
    ZSTD_freeDCtx(STEAL(reader->decompressor));
}

static void begin_load(NameReader *reader, int64_t layout)
{
    if (!reader->decompressor)
        reader->decompressor = ZSTD_createDCtx();
    reader->previous = EXCHANGE(reader->names, reader->previous);
    names_clear(&reader->names);
    if (layout != reader->layout)
        names_clear(&reader->previous);
    reader->layout = layout;
}

/* NULL if the row is malformed. */
static Target *target_of_row(sqlite3_stmt *row)
{
    const char *name = (const char *)sqlite3_column_text(row, 2);
    const uint8_t *columns = sqlite3_column_blob(row, 8);
    size_t column_bits = 8 * (size_t)sqlite3_column_bytes(row, 8);
    if (!name || column_bits > LAYOUT_MAX_COLUMNS)
        return NULL;

    SCOPED(target_unref) Target *target = target_new(sqlite3_column_int(row, 1), name);
    target->id = sqlite3_column_int64(row, 0);
    target->label = db_text(row, 3);
    target->key = sqlite3_column_int64(row, 5);
    target->intermittent = sqlite3_column_int(row, 7);
    for (size_t column = 0; column < column_bits; column++)
        if (columns[column / 8] >> column % 8 & 1)
            columns_add(&target->columns, column);

    SCOPED(json_decref) json_t *aliases = db_json(row, 4);
    SCOPED(json_decref) json_t *json = db_json(row, 6);
    CpuPlace *place = &target->place;
    if (json_to_strings(aliases, "aliases", &target->aliases, NULL) < 0)
        return NULL;
    if (json && json_unpack(json, "[iiiii]", &place->cpu, &place->core, &place->die, &place->socket, &place->node) < 0)
        return NULL;
    if (target->kind == TARGET_CGROUP)
        cgroup_target_relabel(target);
    return STEAL(target);
}

/* Format 1 has a row for each target of a layout. Adds those that the block mentions, from `known` if they are there.
 */
static bool add_names_from_rows(NameReader *reader, const Bytes *block, const NameTable *known)
{
    Db *db = reader->db;
    TargetIds ids = {0};
    bool whole = block_list_targets(reader->decompressor, block->items, block->count, &ids);
    for (size_t i = 0; whole && i < ids.count; i++) {
        const NameEntry *entry = names_find(known, ids.items[i]);
        if (entry) {
            names_add(&reader->names, known, entry);
            continue;
        }
        SCOPED(sqlite3_reset)
        sqlite3_stmt *row = db_query(db,
                                     "SELECT id, kind, name, label, aliases, cgroup_id, place, intermittent, columns "
                                     "FROM targets WHERE layout = ? AND id = ?",
                                     DB_INT(reader->layout), DB_INT(ids.items[i]));
        SCOPED(target_unref) Target *target = NULL;
        if (db_next(db, row))
            target = target_of_row(row);
        if (!target)
            db_fail_damaged(db, "a target is missing or malformed");
        else
            names_add_target(&reader->names, target);
        whole = target != NULL;
    }
    free(ids.items);
    db_pass_damage(db);
    return whole;
}

static bool add_names_of_block(NameReader *reader, const Part *chunk, BlockTable table)
{
    SCOPED(bytes_done) Bytes block = {0};
    names_clear(&reader->names);
    int r = block_read(reader->db, chunk, table, &block);
    return r == 0 && add_names_from_rows(reader, &block, &reader->previous);
}

/* Both blocks list the same targets, and that of the rollups is the smaller. */
static int load_unconverted_chunk(NameReader *reader, const Part *chunk)
{
    bool loaded = chunk->rollup_bytes > 0 && add_names_of_block(reader, chunk, BLOCK_ROLLUPS);
    if (!loaded && chunk->full_bytes > 0)
        loaded = add_names_of_block(reader, chunk, BLOCK_FULL);
    return loaded ? 0 : reader->db->failure.code ?: ERROR_BAD_BLOCK;
}

static int add_names(NameReader *reader, const Part *chunk, BlockTable table, NameTable *names)
{
    SCOPED(bytes_done) Bytes block = {0};
    int r = block_read(reader->db, chunk, table, &block);
    if (r == 0 && !names_decode(names, reader->decompressor, block.items, block.count))
        return bad_block(reader->db, chunk);
    return r;
}

static int resolve_names(NameReader *reader, const Part *chunk)
{
    if (chunk->base != reader->base_position) {
        names_clear(&reader->base);
        reader->base_position = 0;
    }
    if (chunk->base != 0 && reader->base_position == 0) {
        int r = add_names(reader, chunk, BLOCK_BASE_NAMES, &reader->base);
        if (r < 0)
            return r;
        reader->base_position = chunk->base;
    }
    if (!names_resolve(&reader->names, &reader->base))
        return bad_block(reader->db, chunk);
    return 0;
}

static int load_chunk(NameReader *reader, const Part *chunk, bool in_full)
{
    if (chunk->unconverted)
        return load_unconverted_chunk(reader, chunk);
    if (chunk->names_bytes == 0)
        return ERROR_BAD_BLOCK;
    int r = add_names(reader, chunk, BLOCK_NAMES, &reader->names);
    if (r == 0 && in_full && chunk->full_names_bytes > 0)
        r = add_names(reader, chunk, BLOCK_FULL_NAMES, &reader->names);
    names_sort(&reader->names);
    return r ?: resolve_names(reader, chunk);
}

int name_reader_load_chunk(NameReader *reader, const Part *chunk, bool in_full)
{
    begin_load(reader, chunk->layout);
    int r = load_chunk(reader, chunk, in_full);
    if (r < 0)
        names_clear(&reader->names);
    return r;
}

int name_reader_load_batches(NameReader *reader, const PartList *parts, int64_t layout)
{
    begin_load(reader, layout);
    ARRAY_FOREACH (batch, *parts) {
        if (!batch->is_batch || batch->layout != layout)
            continue;
        if (batch->names.count > 0)
            names_decode(&reader->names, reader->decompressor, batch->names.items, batch->names.count);
        if (batch->unconverted) {
            SCOPED(names_done) NameTable known = EXCHANGE(reader->names, (NameTable){0});
            ARRAY_FOREACH (entry, known.entries)
                names_add(&reader->names, &known, entry);
            add_names_from_rows(reader, &batch->block, &known);
            names_sort(&reader->names);
        }
    }
    names_sort(&reader->names);
    return reader->db->failure.code;
}

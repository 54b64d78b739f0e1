#include "lib/log.h"
#include "store/chunk_writer.h"
#include "store/salvage.h"
#include "store/segments.h"

enum {
    STAGE_START,
    STAGE_CHUNKS,
    STAGE_PROFILES,
    STAGE_END,
};

static bool block_is_sound(NameReader *reader, const Part *chunk, BlockTable table)
{
    SCOPED(bytes_done) Bytes block = {0}, payload = {0};
    int r = block_read(reader->db, chunk, table, &block);
    return r == 0 && block_decompress(reader->decompressor, block.items, block.count, &payload);
}

static void drop_bad_blocks(Db *db, SessionHead *head, Part *chunk)
{
    const Part before = *chunk;
    SCOPED(name_reader_done) NameReader reader = {.db = db};
    int r = name_reader_load_chunk(&reader, chunk, /* in_full */ false);
    bool full = chunk->full_bytes == 0 || block_is_sound(&reader, chunk, BLOCK_FULL);
    bool full_names = chunk->full_names_bytes == 0 || block_is_sound(&reader, chunk, BLOCK_FULL_NAMES);
    bool rollups = chunk->rollup_bytes == 0 || block_is_sound(&reader, chunk, BLOCK_ROLLUPS);
    db->bad_chunks.count = 0;
    if (r < 0)
        chunk_drop_blocks(db, head, chunk);
    if (!full || !full_names)
        chunk_drop_full(db, head, chunk);
    if (!rollups)
        chunk_drop_rollups(db, head, chunk);
    bool lost_full = chunk->full_bytes != before.full_bytes, lost_rollups = chunk->rollup_bytes != before.rollup_bytes;
    if (db_failed(db) || (!lost_full && !lost_rollups))
        return;
    chunk->damaged = true;
    chunk_write(db, chunk);
    log_lost_time(chunk, !lost_full ? "rollups" : lost_rollups ? "intervals and rollups" : "intervals");
}

static int commit_unless_damaged(WriterDb *writer_db, Error *error)
{
    Db *db = &writer_db->db;
    if (db->damage.code < 0 && !db_failed(db))
        db->failure = db->damage;
    return writer_db_commit(writer_db, error);
}

int verify_step(WriterDb *writer_db, ChunkKeys *suspects, Error *error)
{
    if (suspects->count == 0)
        return 0;
    Db *db = &writer_db->db;
    suspects->count--;
    ChunkKey key = suspects->items[suspects->count];
    /* The cache may still have a page as it was before the damage. */
    sqlite3_db_release_memory(db->sql);
    writer_db_begin(writer_db);
    SessionHead head = head_read(db, key.session);
    Part chunk = chunk_read(db, key.session, key.position);
    if (key.position > head.packed && key.position <= head.stored)
        writer_db->bad_batch = MAX(writer_db->bad_batch, key.position);
    if (chunk.position != 0) {
        drop_bad_blocks(db, &head, &chunk);
        head_write(db, &head);
    }
    return commit_unless_damaged(writer_db, error) ?: 1;
}

static bool has_block(Db *db, BlockTable table, int64_t position)
{
    SCOPED(sqlite3_reset) sqlite3_stmt *row = db_query(db, block_tables[table].select, DB_INT(position));
    return db_next(db, row);
}

/* Only the new store's damage matters, but either's disk can fail. */
static void take_failure(Db *to, Db *from)
{
    if (from == to)
        return;
    db_pass_damage(from);
    db_check(from, &to->failure);
}

/* Returns the bytes that it copied. */
static int64_t copy_blocks(Db *to, Db *from, Part chunk)
{
    SessionHead head = head_read(to, chunk.session);
    int64_t copied = 0;
    for (BlockTable table = 0; table < BLOCK_TABLE_COUNT; table++) {
        bool is_base = table == BLOCK_BASE_NAMES;
        int64_t position = is_base ? chunk.base : chunk.position;
        if (position == 0 || (!is_base && *chunk_block_size(&chunk, table) == 0) || has_block(to, table, position))
            continue;
        SCOPED(bytes_done) Bytes block = {0};
        int r = block_read(from, &chunk, table, &block);
        take_failure(to, from);
        if (r < 0)
            continue;
        db_run(to, block_tables[table].insert, DB_INT(position), DB_BLOB(block.items, block.count));
        head.rollup_bytes += is_base ? block.count : 0;
        copied += block.count;
    }
    drop_bad_blocks(to, &head, &chunk);
    head_write(to, &head);
    return copied;
}

/* The newest first, since a full volume may end the salvage early. */
static int64_t copy_next_chunk(WriterDb *writer_db, Db *from, int64_t to_salvage, UpkeepCursor *cursor)
{
    Db *db = &writer_db->db;
    sqlite3_stmt *row = db_query(db,
                                 "SELECT * FROM chunks WHERE (session, position) < (?, ?) AND position < ? "
                                 "ORDER BY session DESC, position DESC LIMIT 1",
                                 DB_INT(cursor->key), DB_INT(cursor->second_key), DB_INT(to_salvage));
    Part chunk = {0};
    if (row_next(db, &chunks_table, row))
        chunk = chunk_of_row(row);
    sqlite3_reset(row);
    if (chunk.position == 0) {
        *cursor = (UpkeepCursor){.stage = STAGE_PROFILES};
        return 0;
    }
    *cursor = (UpkeepCursor){.stage = STAGE_CHUNKS, .key = chunk.session, .second_key = chunk.position};
    return 2 * writer_db->page_size + copy_blocks(db, from, chunk);
}

/* Later parts build on a lost one, so its stand-in spans the rest of the segment. It fails its checksum when read. */
static ProfileBlock *stand_in_for(Db *db, const Segment *segment, int64_t part)
{
    SCOPED(profile_block_unref) ProfileBlock *before = part > 0 ? segment_read_part(db, segment, part - 1) : NULL;
    ProfileBlock block = {.references = 1,
                          .segment = segment->id,
                          .part = part,
                          .first_ns = before ? before->first_ns : segment->first_ns,
                          .last_ns = segment->last_ns};
    bytes_append(&block.samples, "", 1);
    StoreState state = state_read(db);
    state.lost_records++;
    state_write(db, &state);
    return xmemdup(&block, sizeof(block));
}

static int64_t copy_next_part(WriterDb *writer_db, Db *from, UpkeepCursor *cursor)
{
    Db *db = &writer_db->db;
    Segment segment = segment_of_query(
        db, db_query(db, "SELECT * FROM profile_segments WHERE (session, id) >= (?, ?) ORDER BY session, id LIMIT 1",
                     DB_INT(cursor->key), DB_INT(cursor->second_key)));
    int64_t part = segment.session == cursor->key && segment.id == cursor->second_key ? cursor->part : 0;
    if (segment.session == 0) {
        *cursor = (UpkeepCursor){.stage = STAGE_END};
        return 0;
    }
    if (part >= segment.parts) {
        *cursor = (UpkeepCursor){STAGE_PROFILES, segment.session, segment.id + 1, 0};
        return PROFILE_ROW_BYTES;
    }
    *cursor = (UpkeepCursor){STAGE_PROFILES, segment.session, segment.id, part + 1};
    if (db_run(db, "SELECT count(*) FROM profile_blocks WHERE session = ? AND segment = ? AND part = ?",
               DB_INT(segment.session), DB_INT(segment.id), DB_INT(part)) > 0)
        return 4 * PROFILE_ROW_BYTES;
    SCOPED(profile_block_unref) ProfileBlock *block = segment_read_part(from, &segment, part);
    take_failure(db, from);
    if (!block)
        block = stand_in_for(db, &segment, part);
    segment_part_write(db, segment.session, block);
    return 4 * PROFILE_ROW_BYTES + block->names.count + block->samples.count;
}

int salvage_step(WriterDb *writer_db, Db *from, UpkeepCursor *cursor, Error *error)
{
    Db *db = &writer_db->db;
    StoreState state = state_read(db);
    if (state.to_salvage == 0)
        return db_check(db, error);
    UpkeepCursor next = *cursor;
    if (next.stage == STAGE_START)
        next = (UpkeepCursor){.stage = STAGE_CHUNKS, .key = INT64_MAX};
    writer_db_begin(writer_db);
    for (int64_t bytes = 0; next.stage < STAGE_END && bytes < writer_db_step_bytes(writer_db) && !db_failed(db);) {
        if (next.stage == STAGE_CHUNKS)
            bytes += copy_next_chunk(writer_db, from, state.to_salvage, &next);
        else
            bytes += copy_next_part(writer_db, from, &next);
    }
    if (next.stage == STAGE_END) {
        state = state_read(db);
        state.to_salvage = 0;
        state_write(db, &state);
    }
    int r = commit_unless_damaged(writer_db, error);
    if (r < 0)
        return r;
    *cursor = next;
    if (next.stage == STAGE_END && from == db) {
        db_close_set_aside(db);
        log_info("all that was sound in %s has been salvaged; that file can now be removed", state.set_aside);
    }
    return 1;
}

/* No index of SQLite's is trusted to find the chunks of a time, since a damaged index hides rows without an error.
 *
 * A session's chunks form a chain: each names the one before it, and the session's row has both ends. Time rises along
 * the chain, except where the clock was set back or frames overlap. Those places cut it into runs, and each chunk names
 * the start of its run. So a search steps from run to run, backwards from the last chunk, and bisects each run that
 * overlaps the range. It then walks from a chunk before the range to one after it, and checks each link. The bisection
 * only chooses where the walk starts, so an answer rests on nothing but checksums and links.
 *
 * If anything fails, the search starts over and reads every row of the session that is still sound. The broken links
 * then show which times are lost. */
#include "store/parts.h"

#include <inttypes.h>

#include "store/format.h"

void parts_done(PartList *parts)
{
    ARRAY_FOREACH (part, *parts) {
        bytes_done(&part->block);
        bytes_done(&part->names);
    }
    free(parts->items);
    *parts = (PartList){0};
}

/* Keeps what a file from elsewhere says within the range where sums do not overflow. */
static int64_t bounded_column(sqlite3_stmt *row, int column)
{
    return MIN(MAX(sqlite3_column_int64(row, column), INT64_MIN / 2), INT64_MAX / 2);
}

/* Both tables have these in the same columns. */
static Part times_of_row(sqlite3_stmt *row)
{
    return (Part){.layout = sqlite3_column_int64(row, 2),
                  .first_ns = bounded_column(row, 3),
                  .last_ns = bounded_column(row, 4),
                  .end_ns = bounded_column(row, 5),
                  .clock_ns = bounded_column(row, 6),
                  .previous = bounded_column(row, 9)};
}

Part chunk_of_row(sqlite3_stmt *row)
{
    Part chunk = times_of_row(row);
    chunk.session = sqlite3_column_int64(row, 0);
    chunk.position = bounded_column(row, 1);
    chunk.full_bytes = sqlite3_column_int(row, 7);
    chunk.rollup_bytes = sqlite3_column_int(row, 8);
    chunk.run = bounded_column(row, 10);
    chunk.kinds = sqlite3_column_int64(row, 11);
    chunk.names_bytes = sqlite3_column_int(row, 12);
    chunk.full_names_bytes = sqlite3_column_int(row, 13);
    chunk.base = sqlite3_column_int64(row, 14);
    chunk.base_uses = sqlite3_column_int(row, 15);
    chunk.damaged = sqlite3_column_int(row, 16);
    chunk.unconverted = row_is_unconverted(&chunks_table, row);
    return chunk;
}

Part batch_of_row(sqlite3_stmt *row)
{
    Part batch = times_of_row(row);
    batch.is_batch = true;
    batch.position = bounded_column(row, 0);
    batch.session = sqlite3_column_int64(row, 1);
    batch.frames = sqlite3_column_int(row, 7);
    batch.kinds = sqlite3_column_int64(row, 10);
    batch.unconverted = row_is_unconverted(&batches_table, row);
    return batch;
}

void parts_add_batch(PartList *parts, sqlite3_stmt *row)
{
    Part *batch = ARRAY_PUSH(*parts, batch_of_row(row));
    batch->block = db_blob(row, 8);
    batch->names = db_blob(row, 11);
}

void chunk_write(Db *db, const Part *chunk)
{
    assert(!chunk->is_batch);
    if (chunk->unconverted) {
        db_run(db,
               "REPLACE INTO chunks (session, position, layout, first_ns, last_ns, end_ns, clock_ns, full_bytes, "
               "rollup_bytes, damaged) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
               DB_INT(chunk->session), DB_INT(chunk->position), DB_INT(chunk->layout), DB_INT(chunk->first_ns),
               DB_INT(chunk->last_ns), DB_INT(chunk->end_ns), DB_INT(chunk->clock_ns), DB_INT(chunk->full_bytes),
               DB_INT(chunk->rollup_bytes), DB_INT(chunk->damaged));
        return;
    }
    row_insert(db, "REPLACE INTO chunks VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
               DB_INT(chunk->session), DB_INT(chunk->position), DB_INT(chunk->layout), DB_INT(chunk->first_ns),
               DB_INT(chunk->last_ns), DB_INT(chunk->end_ns), DB_INT(chunk->clock_ns), DB_INT(chunk->full_bytes),
               DB_INT(chunk->rollup_bytes), DB_INT(chunk->previous), DB_INT(chunk->run), DB_INT(chunk->kinds),
               DB_INT(chunk->names_bytes), DB_INT(chunk->full_names_bytes), DB_INT(chunk->base),
               DB_INT(chunk->base_uses), DB_INT(chunk->damaged));
}

void chunk_link(Part *chunk, const Part *before)
{
    bool in_order = before->run != 0 && before->last_ns <= chunk->first_ns;
    chunk->previous = before->position;
    chunk->run = in_order ? before->run : chunk->position;
}

void batch_write(Db *db, const Part *batch)
{
    assert(batch->is_batch);
    row_insert(db, "REPLACE INTO batches VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", DB_INT(batch->position),
               DB_INT(batch->session), DB_INT(batch->layout), DB_INT(batch->first_ns), DB_INT(batch->last_ns),
               DB_INT(batch->end_ns), DB_INT(batch->clock_ns), DB_INT(batch->frames),
               DB_BLOB(batch->block.items ?: (const uint8_t *)"", batch->block.count), DB_INT(batch->previous),
               DB_INT(batch->kinds), DB_BLOB(batch->names.items, batch->names.count));
    if (batch->unconverted)
        db_run(db, "UPDATE batches SET checksum = NULL WHERE position = ?", DB_INT(batch->position));
}

static void fail_missing(Db *db, int64_t session)
{
    db_fail_damaged(db, "a chunk or batch of session %" PRId64 " is missing", session);
}

Part chunk_read(Db *db, int64_t session, int64_t position)
{
    SCOPED(sqlite3_reset) sqlite3_stmt *row = row_query(db, &chunks_table, session, position);
    if (!row_next(db, &chunks_table, row))
        return (Part){0};
    Part chunk = chunk_of_row(row);
    if (chunk.session != session || chunk.position != position)
        fail_missing(db, session);
    return chunk;
}

#define CHUNKS_FROM "SELECT * FROM chunks WHERE session = ? AND position >= ? ORDER BY position"

/* The first chunk from `from` on. The caller knows of one at `last`. */
static Part seek_chunk(Db *db, int64_t session, int64_t from, int64_t last)
{
    SCOPED(sqlite3_reset) sqlite3_stmt *row = db_query(db, CHUNKS_FROM, DB_INT(session), DB_INT(from));
    Part chunk = {0};
    if (row_next(db, &chunks_table, row))
        chunk = chunk_of_row(row);
    if (chunk.session == session && chunk.position >= from && chunk.position <= last)
        return chunk;
    fail_missing(db, session);
    return (Part){0};
}

Part chunk_after(Db *db, const SessionHead *head, int64_t position)
{
    if (position >= head->packed)
        return (Part){0};
    Part chunk = seek_chunk(db, head->id, position + 1, head->packed);
    if (chunk.unconverted || chunk.previous == position)
        return chunk;
    fail_missing(db, head->id);
    return (Part){0};
}

Part chunk_before(Db *db, const SessionHead *head, int64_t position)
{
    SCOPED(sqlite3_reset)
    sqlite3_stmt *row =
        db_query(db, "SELECT * FROM chunks WHERE session = ? AND position < ? ORDER BY position DESC LIMIT 1",
                 DB_INT(head->id), DB_INT(position));
    if (!row_next(db, &chunks_table, row))
        return (Part){.position = head->expired};
    return chunk_of_row(row);
}

typedef struct {
    Db *db;
    const SessionHead *head;
    int64_t since_ns, until_ns;
    PartList parts;
} PartSearch;

typedef struct {
    int64_t first, last;
} ChunkRun;

/* The run's last chunk that lies before the range, or else its first. */
static int64_t find_start(const PartSearch *search, ChunkRun run)
{
    int64_t start = run.first, low = run.first, high = run.last;
    while (low < high && !db_failed(search->db)) {
        int64_t middle = low + (high - low) / 2;
        Part chunk = seek_chunk(search->db, search->head->id, middle, run.last);
        if (chunk.last_ns < search->since_ns) {
            start = chunk.position;
            low = chunk.position + 1;
        } else {
            high = middle;
        }
    }
    return start;
}

static void walk_run(PartSearch *search, ChunkRun run)
{
    int64_t session = search->head->id, start = find_start(search, run), previous = 0;
    SCOPED(sqlite3_reset) sqlite3_stmt *row = db_query(search->db, CHUNKS_FROM, DB_INT(session), DB_INT(start));
    while (row_next(search->db, &chunks_table, row)) {
        Part chunk = chunk_of_row(row);
        if (chunk.session != session || (previous ? chunk.previous != previous : chunk.position != start))
            break;
        if (part_overlaps(&chunk, search->since_ns, search->until_ns))
            ARRAY_PUSH(search->parts, chunk);
        if (chunk.position == run.last || chunk.first_ns >= search->until_ns)
            return;
        previous = chunk.position;
    }
    fail_missing(search->db, session);
}

static void find_chunks(PartSearch *search)
{
    Db *db = search->db;
    const SessionHead *head = search->head;
    ARRAY(ChunkRun) runs = {0};
    for (int64_t position = head->packed; position > head->expired && !db_failed(db);) {
        Part last = seek_chunk(db, head->id, position, position);
        Part first = seek_chunk(db, head->id, MAX(last.run, head->expired + 1), position);
        if ((first.position != last.run && first.previous != head->expired) || first.previous >= position)
            fail_missing(db, head->id);
        if (last.last_ns >= search->since_ns && first.first_ns < search->until_ns)
            ARRAY_PUSH(runs, (ChunkRun){first.position, position});
        position = first.previous;
    }
    for (size_t i = runs.count; i-- > 0;)
        walk_run(search, runs.items[i]);
    free(runs.items);
}

/* Until the conversion ends, the chain has holes, and format 1's index is still there. */
static void find_chunks_by_index(PartSearch *search)
{
    SCOPED(sqlite3_reset)
    sqlite3_stmt *row =
        db_query(search->db,
                 "SELECT * FROM chunks INDEXED BY chunks_by_time WHERE session = ? AND "
                 "last_ns BETWEEN ? AND ? AND first_ns < ? ORDER BY +position",
                 DB_INT(search->head->id), DB_INT(search->since_ns),
                 DB_INT(MIN(search->until_ns, INT64_MAX / 2) + CHUNK_MAX_SPAN_NS), DB_INT(search->until_ns));
    while (row_next(search->db, &chunks_table, row))
        ARRAY_PUSH(search->parts, chunk_of_row(row));
}

static void find_batches(PartSearch *search)
{
    const SessionHead *head = search->head;
    int64_t previous = head->packed;
    SCOPED(sqlite3_reset)
    sqlite3_stmt *row =
        db_query(search->db, "SELECT * FROM batches WHERE session = ? ORDER BY position", DB_INT(head->id));
    while (row_next(search->db, &batches_table, row)) {
        parts_add_batch(&search->parts, row);
        const Part *batch = &search->parts.items[search->parts.count - 1];
        if (batch->session != head->id || (!batch->unconverted && batch->previous != previous))
            fail_missing(search->db, head->id);
        previous = batch->position;
    }
    if (previous < head->stored)
        fail_missing(search->db, head->id);
}

PartList parts_find(Db *db, const SessionHead *head, int64_t since_ns, int64_t until_ns)
{
    PartSearch search = {.db = db, .head = head, .since_ns = since_ns, .until_ns = until_ns};
    if (head->id == 0 || head->deleted)
        return search.parts;
    if (db->converting)
        find_chunks_by_index(&search);
    else
        find_chunks(&search);
    find_batches(&search);
    if (!db_pass_damage(db))
        return search.parts;
    parts_done(&search.parts);
    return parts_salvage(db, head);
}

static bool keep_chunk(void *context, sqlite3_stmt *row)
{
    PartSearch *search = context;
    Part chunk = chunk_of_row(row);
    if (chunk.session == search->head->id && chunk.position > search->head->expired)
        ARRAY_PUSH(search->parts, chunk);
    return chunk.session <= search->head->id;
}

static bool keep_batch(void *context, sqlite3_stmt *row)
{
    PartSearch *search = context;
    Part batch = batch_of_row(row);
    if (batch.session == search->head->id && batch.position > search->head->packed)
        parts_add_batch(&search->parts, row);
    return true;
}

static int compare_positions(const void *left, const void *right)
{
    int64_t a = ((const Part *)left)->position, b = ((const Part *)right)->position;
    return (a > b) - (a < b);
}

/* Adds a part for all that is lost between the list's last part and `next`. */
static void add_lost_part(PartList *parts, const SessionHead *head, const Part *next)
{
    Part before = {.position = head->expired, .last_ns = head->expired_ns ?: head->started_ns - 1};
    if (parts->count > 0)
        before = parts->items[parts->count - 1];
    if (next->unconverted || next->previous <= before.position)
        return;
    int64_t after_ns = before.last_ns + 1, until_ns = next->first_ns - 1;
    ARRAY_PUSH(*parts, (Part){.session = head->id,
                              .position = next->previous,
                              .previous = before.position,
                              .first_ns = MIN(after_ns, until_ns),
                              .last_ns = MAX(after_ns, until_ns),
                              .end_ns = MAX(after_ns, until_ns),
                              .clock_ns = MAX(before.clock_ns, next->clock_ns),
                              .is_batch = before.is_batch,
                              .damaged = true});
}

PartList parts_salvage(Db *db, const SessionHead *head)
{
    PartSearch search = {.db = db, .head = head};
    rows_walk(db, &(RowWalk){&chunks_table,
                             "SELECT * FROM chunks WHERE (session, position) >= (?2, ?1) ORDER BY session, position",
                             head->id, 1, keep_chunk, &search});
    rows_walk(db, &(RowWalk){&batches_table, "SELECT * FROM batches WHERE position >= ? ORDER BY position", 0, 0,
                             keep_batch, &search});
    SCOPED(parts_done) PartList sound = search.parts;
    if (sound.count > 0)
        qsort(sound.items, sound.count, sizeof(Part), compare_positions);

    PartList parts = {0};
    ARRAY_FOREACH (part, sound) {
        if (parts.count > 0 && parts.items[parts.count - 1].position == part->position)
            continue;
        add_lost_part(&parts, head, part);
        ARRAY_PUSH(parts, EXCHANGE(*part, (Part){0}));
    }
    add_lost_part(&parts, head, &(Part){.previous = MAX(head->packed, head->stored), .first_ns = head->stored_ns + 1});
    return parts;
}

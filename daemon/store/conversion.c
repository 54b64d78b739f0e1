/* Finishes the migration from format 1, in steps. Readers can read every state in between.
 *
 * Format 1 has no checksums of rows, no chains and no blocks of names. Its table `targets` has a row for each target:
 *
 *   layout, id, kind, name, label, intermittent  As in names.h. Readers bring a cgroup's label and aliases up to date,
 *                   as model/relabel.c describes, and so does the conversion.
 *   aliases, place  JSON arrays.
 *   cgroup_id       The key of a cgroup.
 *   columns         The bitmap, lowest bit first.
 *   joined, gone    The positions of its first and last batch. `gone` is NULL if it was never seen to leave.
 *
 * The migration only adds columns and tables. This converts the old rows between commits, and drops `targets` last.
 * While that table exists, a row whose checksum is NULL is one of format 1. */
#include "lib/log.h"
#include "store/chunk_writer.h"
#include "store/segments.h"
#include "store/upkeep_steps.h"

/* Converts the row with these keys, and returns about how many bytes that moved. */
typedef int64_t ConvertRow(WriterDb *writer_db, int64_t key, int64_t second_key);

static int64_t convert_session(WriterDb *writer_db, int64_t id, int64_t unused)
{
    (void)unused;
    SessionHead head = head_read(&writer_db->db, id);
    head_write(&writer_db->db, &head);
    return writer_db->page_size;
}

static int64_t convert_layout(WriterDb *writer_db, int64_t id, int64_t unused)
{
    row_seal(&writer_db->db, &layouts_table, id, unused);
    return 2 * writer_db->page_size;
}

static int64_t convert_mark(WriterDb *writer_db, int64_t session, int64_t position)
{
    row_seal(&writer_db->db, &marks_table, session, position);
    return writer_db->page_size;
}

static int64_t convert_segment(WriterDb *writer_db, int64_t session, int64_t id)
{
    Segment segment = segment_read(&writer_db->db, session, id);
    if (segment.id != id)
        db_fail_damaged(&writer_db->db, "a segment cannot be found by its own key");
    segment_row_write(&writer_db->db, &segment);
    return writer_db->page_size + segment.bytes / 8;
}

static int64_t convert_profile_block(WriterDb *writer_db, int64_t row, int64_t unused)
{
    row_seal(&writer_db->db, &profile_blocks_table, row, unused);
    return writer_db->page_size +
           db_run(&writer_db->db,
                  "SELECT ifnull(length(names), 0) + length(samples) FROM profile_blocks WHERE rowid = ?", DB_INT(row));
}

/* The rows of targets that no later chunk has go at once, so that the store shrinks as it is converted. */
static int64_t convert_chunk(WriterDb *writer_db, int64_t session, int64_t position)
{
    Db *db = &writer_db->db;
    SessionHead head = head_read(db, session);
    Part chunk = chunk_read(db, session, position), before = chunk_before(db, &head, position);
    if (chunk.position != position)
        db_fail_damaged(db, "a chunk cannot be found by its own key");
    SCOPED(name_reader_done) NameReader reader = {.db = db};
    int r = name_reader_load_chunk(&reader, &chunk, /* in_full */ true);
    if (db_failed(db))
        return 0;
    chunk.unconverted = false;
    chunk_link(&chunk, &before);
    if (r == 0) {
        chunk_add_names(writer_db, &head, &chunk, &before, &reader.names);
    } else {
        chunk_drop_blocks(db, &head, &chunk);
        chunk.damaged = true;
        log_lost_time(&chunk, "intervals");
    }
    chunk_write(db, &chunk);
    head_write(db, &head);

    int64_t bytes = writer_db->page_size + (int64_t)reader.names.bytes.count;
    ARRAY_FOREACH (entry, reader.names.entries) {
        db_run(db, "DELETE FROM targets WHERE layout = ? AND id = ? AND gone <= ?", DB_INT(chunk.layout),
               DB_INT(entry->id), DB_INT(position));
        bytes += 64 + sqlite3_changes(db->sql) * writer_db->page_size;
    }
    return bytes;
}

#define NEXT_OF_ONE_KEY(table, key)                                                                                    \
    "SELECT " key ", ?2 FROM " table " WHERE " key " > ?1 AND checksum IS NULL ORDER BY " key " LIMIT 1"
#define NEXT_OF_TWO_KEYS(table, keys)                                                                                  \
    "SELECT " keys " FROM " table " WHERE (" keys ") > (?1, ?2) AND checksum IS NULL ORDER BY " keys " LIMIT 1"

/* Batches have no stage: packing takes those of format 1 at once. */
static const struct {
    const char *next;
    ConvertRow *convert;
} stages[] = {
    {NEXT_OF_ONE_KEY("sessions", "id"), convert_session},
    {NEXT_OF_ONE_KEY("layouts", "id"), convert_layout},
    {NEXT_OF_TWO_KEYS("marks", "session, position"), convert_mark},
    {NEXT_OF_TWO_KEYS("profile_segments", "session, id"), convert_segment},
    {NEXT_OF_TWO_KEYS("chunks", "session, position"), convert_chunk},
    {NEXT_OF_ONE_KEY("profile_blocks", "rowid"), convert_profile_block},
};

/* Moves the cursor to the stage's next row, or else to the next stage. */
static int64_t convert_next(WriterDb *writer_db, UpkeepCursor *cursor)
{
    Db *db = &writer_db->db;
    sqlite3_stmt *row = db_query(db, stages[cursor->stage].next, DB_INT(cursor->key), DB_INT(cursor->second_key));
    UpkeepCursor last = *cursor;
    if (db_next(db, row))
        *cursor = (UpkeepCursor){last.stage, sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1), 0};
    else
        *cursor = (UpkeepCursor){.stage = last.stage + 1};
    sqlite3_reset(row);
    if (cursor->stage != last.stage)
        return 0;
    if (cursor->key < last.key || (cursor->key == last.key && cursor->second_key <= last.second_key))
        db_fail_damaged(db, "the rows of a table are out of order");
    return stages[cursor->stage].convert(writer_db, cursor->key, cursor->second_key);
}

/* Returns whether the conversion is complete. Dropping a large table at once would take too long. */
static bool drop_old_tables(WriterDb *writer_db)
{
    Db *db = &writer_db->db;
    db_run(db, "DELETE FROM targets WHERE (layout, id) IN (SELECT layout, id FROM targets LIMIT ?)",
           DB_INT(writer_db_step_bytes(writer_db) / writer_db->page_size / 2 + 1));
    if (sqlite3_changes(db->sql) > 0)
        return false;
    db_script(db, "DROP TABLE targets; DROP INDEX chunks_by_time; DROP INDEX chunks_in_full");
    writer_db_save(writer_db);
    return true;
}

int convert_step(WriterDb *writer_db, UpkeepCursor *cursor, Error *error)
{
    Db *db = &writer_db->db;
    if (!db->converting)
        return 0;
    const int end = LENGTH_OF(stages);
    if (cursor->stage == end && db_run(db, "SELECT count(*) FROM batches WHERE checksum IS NULL") > 0)
        return db_check(db, error);
    UpkeepCursor next = *cursor;
    writer_db_begin(writer_db);
    bool complete = cursor->stage == end && drop_old_tables(writer_db);
    for (int64_t bytes = 0; next.stage < end && bytes < writer_db_step_bytes(writer_db) && !db_failed(db);)
        bytes += convert_next(writer_db, &next);
    /* What cannot be read now may yet be salvaged, so it is not given up. */
    if (db->damage.code < 0 && !db_failed(db))
        db->failure = db->damage;
    int r = writer_db_commit(writer_db, error);
    if (r < 0)
        return r;
    *cursor = next;
    db->converting = !complete;
    if (complete)
        log_debug("all rows of the store have format 2");
    return 1;
}

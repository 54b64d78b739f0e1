#include "store/segments.h"

/* About what a row and its index entry take beside the blobs. */
#define ROW_BYTES 64

int64_t segment_write(WriterDb *writer_db, int64_t session, ProfileBlock *block)
{
    Db *db = &writer_db->db;
    DbValue owner = DB_INT(session), segment = DB_INT(block->segment), part = DB_INT(block->part);
    DbValue first = DB_INT(block->first_ns), last = DB_INT(block->last_ns);
    if (!db_run(db,
                "SELECT name IS NOT NULL AND (?3 = 0 OR EXISTS (SELECT 1 FROM profile_blocks "
                "WHERE session = ?1 AND segment = ?2 AND part = ?3 - 1)) FROM sessions WHERE id = ?1",
                owner, segment, part)) {
        block->refused = !db_failed(db);
        return 0;
    }
    db_run(db,
           "INSERT INTO profile_segments VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE "
           "SET first_ns = min(first_ns, ?3), last_ns = max(last_ns, ?4), clock_ns = ?5",
           owner, segment, first, last, DB_INT(writer_db_clock(writer_db)));
    db_run(db, "INSERT INTO profile_blocks VALUES (?, ?, ?, ?, ?, ?, ?)", owner, segment, part, first, last,
           DB_BLOB(block->names.items, block->names.count), DB_BLOB(block->samples.items, block->samples.count));
    int64_t bytes = ROW_BYTES + block->names.count + block->samples.count;
    writer_db_account(writer_db, session, bytes, 0, 0);
    return bytes;
}

static Segment segment_of(Db *db, sqlite3_stmt *query)
{
    SCOPED(sqlite3_reset) sqlite3_stmt *row = query;
    if (!db_next(db, row))
        return (Segment){0};
    return (Segment){sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1), sqlite3_column_int64(row, 2)};
}

Segment segment_oldest_standing(Db *db)
{
    return segment_of(db, db_query(db, "SELECT session, segments.id, clock_ns FROM sessions "
                                       "CROSS JOIN profile_segments AS segments ON session = sessions.id "
                                       "WHERE standing ORDER BY clock_ns LIMIT 1"));
}

Segment segment_first_of(Db *db, int64_t session)
{
    return segment_of(db, db_query(db, "SELECT session, id, clock_ns FROM profile_segments WHERE session = ? LIMIT 1",
                                   DB_INT(session)));
}

int64_t segment_drop_some(WriterDb *writer_db, const Segment *segment)
{
    Db *db = &writer_db->db;
    DbValue session = DB_INT(segment->session), id = DB_INT(segment->id);
    int64_t dropped = 0, bytes = 1;
    while (bytes > 0 && dropped < writer_db_step_bytes(writer_db)) {
        bytes = db_run(db,
                       "DELETE FROM profile_blocks WHERE rowid = (SELECT rowid FROM profile_blocks "
                       "WHERE session = ? AND segment = ? ORDER BY part DESC LIMIT 1) "
                       "RETURNING ? + ifnull(length(names), 0) + length(samples)",
                       session, id, DB_INT(ROW_BYTES));
        dropped += bytes;
    }
    if (bytes == 0) {
        db_run(db, "DELETE FROM profile_segments WHERE session = ? AND id = ?", session, id);
        db_expect_change(db);
    }
    writer_db_account(writer_db, segment->session, -dropped, 0, 0);
    return dropped + writer_db->page_size;
}

#include "store/segments.h"

void segment_row_write(Db *db, const Segment *segment)
{
    row_insert(db, "REPLACE INTO profile_segments VALUES (?, ?, ?, ?, ?, ?, ?, ?)", DB_INT(segment->session),
               DB_INT(segment->id), DB_INT(segment->first_ns), DB_INT(segment->last_ns), DB_INT(segment->clock_ns),
               DB_INT(segment->parts), DB_INT(segment->bytes));
}

void segment_part_write(Db *db, int64_t session, const ProfileBlock *block)
{
    row_insert(db, "INSERT INTO profile_blocks VALUES (?, ?, ?, ?, ?, ?, ?, ?)", DB_INT(session),
               DB_INT(block->segment), DB_INT(block->part), DB_INT(block->first_ns), DB_INT(block->last_ns),
               DB_BLOB(block->names.items, block->names.count),
               DB_BLOB(block->samples.items ?: (const uint8_t *)"", block->samples.count));
}

int64_t segment_write(WriterDb *writer_db, int64_t session, ProfileBlock *block)
{
    Db *db = &writer_db->db;
    SessionHead head = head_read(db, session);
    Segment segment = segment_read(db, session, block->segment);
    if (head.id == 0 || head.deleted || segment.parts != block->part) {
        block->refused = !db_failed(db);
        return 0;
    }
    if (segment.session == 0) {
        segment = (Segment){session, block->segment, .first_ns = block->first_ns, .last_ns = block->last_ns};
        head.segments++;
    }
    int64_t bytes = PROFILE_ROW_BYTES + block->names.count + block->samples.count;
    segment.first_ns = MIN(segment.first_ns, block->first_ns);
    segment.last_ns = MAX(segment.last_ns, block->last_ns);
    segment.clock_ns = writer_db_clock(writer_db);
    segment.parts++;
    segment.bytes += bytes;
    segment_row_write(db, &segment);
    segment_part_write(db, session, block);
    head.full_bytes += bytes;
    head_write(db, &head);
    return bytes;
}

Segment segment_oldest_standing(Db *db)
{
    return segment_of_query(db, db_query(db, "SELECT segments.* FROM sessions "
                                             "CROSS JOIN profile_segments AS segments ON session = sessions.id "
                                             "WHERE standing ORDER BY clock_ns LIMIT 1"));
}

Segment segment_first_of(Db *db, int64_t session)
{
    return segment_of_query(db,
                            db_query(db, "SELECT * FROM profile_segments WHERE session = ? LIMIT 1", DB_INT(session)));
}

int64_t segment_drop_some(WriterDb *writer_db, Segment segment)
{
    Db *db = &writer_db->db;
    SessionHead head = head_read(db, segment.session);
    DbValue session = DB_INT(segment.session), id = DB_INT(segment.id);
    int64_t held = segment.bytes, moved = writer_db->page_size;
    while (segment.parts > 0 && moved < writer_db_step_bytes(writer_db) && !db_failed(db)) {
        segment.parts--;
        /* It gives 0 for a part that a salvage has not reached. */
        int64_t bytes = db_run(db,
                               "DELETE FROM profile_blocks WHERE session = ? AND segment = ? AND part = ? "
                               "RETURNING ? + ifnull(length(names), 0) + length(samples)",
                               session, id, DB_INT(segment.parts), DB_INT(PROFILE_ROW_BYTES));
        segment.bytes -= bytes;
        moved += MAX(bytes, PROFILE_ROW_BYTES);
    }
    if (segment.parts > 0) {
        segment_row_write(db, &segment);
    } else {
        db_run(db, "DELETE FROM profile_segments WHERE session = ? AND id = ?", session, id);
        db_expect_change(db);
        segment.bytes = 0;
        head.segments--;
    }
    head.full_bytes -= held - segment.bytes;
    head_write(db, &head);
    return moved;
}

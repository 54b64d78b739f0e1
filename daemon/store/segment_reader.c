#include "store/segment_reader.h"

#include "store/format.h"

Segment segment_of_row(Db *db, sqlite3_stmt *row)
{
    Segment segment = {.session = sqlite3_column_int64(row, 0),
                       .id = sqlite3_column_int64(row, 1),
                       .first_ns = sqlite3_column_int64(row, 2),
                       .last_ns = sqlite3_column_int64(row, 3),
                       .clock_ns = sqlite3_column_int64(row, 4),
                       .parts = sqlite3_column_int(row, 5),
                       .bytes = sqlite3_column_int64(row, 6)};
    if (sqlite3_column_type(row, 1) != SQLITE_INTEGER)
        db_fail_damaged(db, "the number of a segment is malformed");
    if (!row_is_unconverted(&segments_table, row))
        return segment;
    SCOPED(sqlite3_reset)
    sqlite3_stmt *sums = db_query(db,
                                  "SELECT count(*), total(? + ifnull(length(names), 0) + length(samples)) "
                                  "FROM profile_blocks WHERE session = ? AND segment = ?",
                                  DB_INT(PROFILE_ROW_BYTES), DB_INT(segment.session), DB_INT(segment.id));
    if (db_next(db, sums)) {
        segment.parts = sqlite3_column_int(sums, 0);
        segment.bytes = sqlite3_column_int64(sums, 1);
    }
    return segment;
}

Segment segment_of_query(Db *db, sqlite3_stmt *query)
{
    SCOPED(sqlite3_reset) sqlite3_stmt *row = query;
    if (!row_next(db, &segments_table, row))
        return (Segment){0};
    return segment_of_row(db, row);
}

Segment segment_read(Db *db, int64_t session, int64_t id)
{
    return segment_of_query(db, row_query(db, &segments_table, session, id));
}

static ProfileBlock *select_part(Db *db, const Segment *segment, int64_t part)
{
    SCOPED(sqlite3_reset)
    sqlite3_stmt *row = db_query(db, "SELECT * FROM profile_blocks WHERE session = ? AND segment = ? AND part = ?",
                                 DB_INT(segment->session), DB_INT(segment->id), DB_INT(part));
    if (!row_next(db, &profile_blocks_table, row))
        return NULL;
    ProfileBlock block = {.references = 1,
                          .segment = segment->id,
                          .part = part,
                          .first_ns = sqlite3_column_int64(row, 3),
                          .last_ns = sqlite3_column_int64(row, 4),
                          .names = db_blob(row, 5),
                          .samples = db_blob(row, 6)};
    return xmemdup(&block, sizeof(block));
}

ProfileBlock *segment_read_part(Db *db, const Segment *segment, int64_t part)
{
    for (Db *file = db; file; file = format_next_set_aside(db, file)) {
        ProfileBlock *block = select_part(file, segment, part);
        if (block)
            return block;
    }
    return NULL;
}

#include "store/profiles.h"

#include "store/shared.h"

ProfileBlock *profile_block_ref(ProfileBlock *block)
{
    block->references++;
    return block;
}

void profile_block_unref(ProfileBlock *block)
{
    if (!block || --block->references > 0)
        return;
    bytes_done(&block->names);
    bytes_done(&block->samples);
    free(block);
}

static bool next_segment(Db *db, const ProfileScan *scan, int64_t *segment)
{
    int64_t next =
        db_run(db,
               "SELECT id FROM profile_segments WHERE session = ? AND id > ? AND last_ns >= ? AND first_ns < ? "
               "ORDER BY id LIMIT 1",
               DB_INT(scan->session), DB_INT(*segment), DB_INT(scan->since_ns), DB_INT(scan->until_ns));
    if (next != 0 && next <= *segment)
        error_write(&db->failure, -EBADMSG, "the segments of a profile are out of order");
    return EXCHANGE(*segment, next) < next;
}

static Bytes copy_blob(sqlite3_stmt *row, int column)
{
    const void *data = sqlite3_column_blob(row, column);
    size_t size = sqlite3_column_bytes(row, column);
    return data ? (Bytes){xmemdup(data, size), size, size} : (Bytes){0};
}

/* NULL at the segment's end. */
static ProfileBlock *read_part(Db *db, const ProfileScan *scan, int64_t segment, int64_t part)
{
    SCOPED(sqlite3_reset)
    sqlite3_stmt *row =
        db_query(db,
                 "SELECT first_ns, last_ns, names, iif(last_ns >= ? AND first_ns < ?, samples, NULL) "
                 "FROM profile_blocks WHERE session = ? AND segment = ? AND part = ?",
                 DB_INT(scan->since_ns), DB_INT(scan->until_ns), DB_INT(scan->session), DB_INT(segment), DB_INT(part));
    if (!db_next(db, row))
        return NULL;
    ProfileBlock block = {.references = 1,
                          .segment = segment,
                          .part = part,
                          .first_ns = sqlite3_column_int64(row, 0),
                          .last_ns = sqlite3_column_int64(row, 1),
                          .names = copy_blob(row, 2),
                          .samples = copy_blob(row, 3)};
    return xmemdup(&block, sizeof(block));
}

static int visit_segment(Db *db, const ProfileScan *scan, int64_t segment)
{
    for (int64_t part = 0;; part++) {
        SCOPED(profile_block_unref) ProfileBlock *block = read_part(db, scan, segment, part);
        int r = block ? scan->visit(scan->context, block) : 0;
        if (!block || r < 0)
            return r;
    }
}

int store_scan_profile(Store *store, const ProfileScan *scan, Error *error)
{
    ReadConnection connection;
    int visit_result = -ENODATA, r = read_connection_open(&connection, store, error);
    if (r > 0) {
        Db *db = &connection.db;
        if (db_run(db, "SELECT 1 FROM profile_segments WHERE session = ? LIMIT 1", DB_INT(scan->session)))
            visit_result = 0;
        for (int64_t segment = 0; visit_result >= 0 && next_segment(db, scan, &segment);)
            visit_result = visit_segment(db, scan, segment);
        r = db_check(db, error);
    }
    return read_connection_close(&connection, r, error) ?: visit_result;
}

#include "store/profiles.h"

#include "store/segment_reader.h"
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

typedef ARRAY(Segment) Segments;

/* Those that reach into the range. Returns how many the session has in all. */
static int64_t list_segments(Db *db, const ProfileScan *scan, Segments *ret)
{
    SCOPED(sqlite3_reset) sqlite3_stmt *snapshot = db_hold_snapshot(db);
    SessionHead head = head_read(db, scan->session);
    SCOPED(sqlite3_reset)
    sqlite3_stmt *row = db_query(db, "SELECT * FROM profile_segments WHERE session = ? ORDER BY id", DB_INT(head.id));
    int64_t count = 0, last_id = INT64_MIN;
    while (row_next(db, &segments_table, row)) {
        Segment segment = {.session = sqlite3_column_int64(row, 0), .id = sqlite3_column_int64(row, 1)};
        if (segment.session != head.id || segment.id <= last_id)
            db_fail_damaged(db, "the segments of a profile are out of order");
        if (sqlite3_column_int64(row, 3) >= scan->since_ns && sqlite3_column_int64(row, 2) < scan->until_ns)
            ARRAY_PUSH(*ret, segment_of_row(db, row));
        last_id = segment.id;
        count++;
    }
    if (count != head.segments)
        db_fail_damaged(db, "a segment of a profile is missing");
    return count;
}

/* NULL if it has expired meanwhile. */
static ProfileBlock *read_part(Db *db, const Segment *segment, int64_t part)
{
    SCOPED(sqlite3_reset) sqlite3_stmt *snapshot = db_hold_snapshot(db);
    ProfileBlock *block = segment_read_part(db, segment, part);
    if (block || part >= segment_read(db, segment->session, segment->id).parts)
        return block;
    if (state_read(db).to_salvage != 0)
        error_write(&db->failure, ERROR_BAD_BLOCK, "a part of the profile is lost to damage in the store");
    db_fail_damaged(db, "a block of a profile is missing");
    return NULL;
}

typedef struct {
    const ProfileScan *scan;
    int visit_result;
    bool has_begun;
} ProfileRead;

static int visit_segment(Db *db, ProfileRead *read, const Segment *segment)
{
    const ProfileScan *scan = read->scan;
    for (int64_t part = 0; part < segment->parts; part++) {
        SCOPED(profile_block_unref) ProfileBlock *block = read_part(db, segment, part);
        /* Until something is read, the scan may as well have begun later. */
        if (!block && read->has_begun && !db_failed(db))
            error_write(&db->failure, -ENOENT,
                        "the profile is not whole: samples expired, or their session was deleted, while they were "
                        "being read; ask again for what is left");
        if (!block)
            break;
        if (block->last_ns < scan->since_ns || block->first_ns >= scan->until_ns)
            bytes_done(&block->samples);
        read->has_begun = true;
        db->has_called_back = true;
        int r = scan->visit(scan->context, block);
        if (r < 0)
            return r;
    }
    return 0;
}

static int read_profile(Db *db, void *context, Error *error)
{
    ProfileRead *read = context;
    Segments segments = {0};
    int64_t in_all = list_segments(db, read->scan, &segments);
    read->visit_result = in_all > 0 ? 0 : -ENODATA;
    for (size_t i = 0; i < segments.count && read->visit_result >= 0 && !db_failed(db); i++)
        read->visit_result = visit_segment(db, read, &segments.items[i]);
    free(segments.items);
    return db_check(db, error);
}

int store_scan_profile(Store *store, const ProfileScan *scan, Error *error)
{
    ProfileRead read = {.scan = scan, .visit_result = -ENODATA};
    store->scans++;
    int r = store_read(store, read_profile, &read, error);
    store->scans--;
    return r ?: read.visit_result;
}

#include "store/read_tables.h"

#include <inttypes.h>

#include "lib/nearest.h"
#include "lib/text.h"
#include "store/parts.h"

#define MAX_LOST_TIMES 100

static void mark_interrupted(Db *db, SessionRecord *record)
{
    SessionHead head = head_read(db, record->id);
    int64_t end_ns = head.stored_ns;
    SCOPED(sqlite3_reset) sqlite3_stmt *row = row_query(db, &batches_table, head.stored, 0);
    if (row_next(db, &batches_table, row))
        end_ns = batch_of_row(row).end_ns;
    else
        end_ns = chunk_read(db, head.id, head.stored).end_ns ?: end_ns;
    record->state = SESSION_INTERRUPTED;
    record->ended_ns = MAX(end_ns, record->started_ns);
    free(EXCHANGE(record->reason, xstrdup("pmud ended without stopping it")));
}

bool session_of_row(sqlite3_stmt *row, SessionRecord *ret)
{
    SCOPED(free) char *state_name = db_text(row, 4);
    int state = nearest_choose(state_name ?: "", session_state_names, "state", NULL);
    if (state < 0 || sqlite3_column_type(row, 1) == SQLITE_NULL)
        return false;
    *ret = (SessionRecord){
        .id = sqlite3_column_int64(row, 0),
        .name = db_text(row, 1) ?: xstrdup(""),
        .owner = sqlite3_column_int64(row, 2),
        .standing = sqlite3_column_int(row, 3),
        .state = state,
        .reason = db_text(row, 5),
        .started_ns = sqlite3_column_int64(row, 6),
        .ended_ns = sqlite3_column_int64(row, 7),
        .details = db_json(row, 11),
    };
    return true;
}

typedef struct {
    SessionRecords records;
    int64_t rows, last_id; /* Those of deleted sessions count too. */
} SessionWalk;

static bool keep_session(void *context, sqlite3_stmt *row)
{
    SessionWalk *walk = context;
    int64_t id = sqlite3_column_int64(row, 0);
    if (id <= walk->last_id)
        return true;
    SessionRecord record;
    bool named = session_of_row(row, &record);
    if (named)
        ARRAY_PUSH(walk->records, record);
    walk->rows += named || sqlite3_column_type(row, 1) == SQLITE_NULL;
    walk->last_id = id;
    return true;
}

int read_sessions(Db *db, bool writer_alive, SessionRecords *ret, Error *error)
{
    SCOPED(sqlite3_reset) sqlite3_stmt *snapshot = db_hold_snapshot(db);
    SessionWalk walk = {0};
    rows_walk(
        db, &(RowWalk){&sessions_table, "SELECT * FROM sessions WHERE id >= ? ORDER BY id", 0, 0, keep_session, &walk});
    SCOPED(session_records_done) SessionRecords records = walk.records;
    if (state_read(db).sessions != walk.rows)
        db_fail_damaged(db, "the record of a session is missing");
    db_pass_damage(db);
    ARRAY_FOREACH (record, records) {
        if (!writer_alive && session_is_live(record->state))
            mark_interrupted(db, record);
        db_pass_damage(db);
    }
    /* With no session to show, there is nothing to pass on to. */
    if (records.count == 0 && db->damage.code < 0 && !db_failed(db))
        db->failure = db->damage;
    int r = db_check(db, error);
    if (r == 0)
        *ret = EXCHANGE(records, (SessionRecords){0});
    return r;
}

static void keep_latest(Marks *marks, size_t count)
{
    if (marks->count <= count)
        return;
    size_t dropped = marks->count - count;
    for (size_t i = 0; i < dropped; i++)
        mark_done(&marks->items[i]);
    memmove(marks->items, marks->items + dropped, count * sizeof(Mark));
    marks->count = count;
}

/* It reads every entry of the session, since only their count shows that none is missing. */
int read_timeline(Db *db, const TimelineSearch *search, Marks *ret, Error *error)
{
    SCOPED(sqlite3_reset) sqlite3_stmt *snapshot = db_hold_snapshot(db);
    SessionHead head = head_read(db, search->session);
    SCOPED(marks_done) Marks marks = {0};
    SCOPED(sqlite3_reset)
    sqlite3_stmt *row = db_query(db, "SELECT * FROM marks WHERE session = ? ORDER BY position", DB_INT(head.id));
    int64_t count = 0, last_position = 0;
    while (row_next(db, &marks_table, row)) {
        int64_t position = sqlite3_column_int64(row, 1);
        if (sqlite3_column_int64(row, 0) != head.id || position <= last_position)
            db_fail_damaged(db, "the marks of session %" PRId64 " are out of order", head.id);
        last_position = position;
        count++;
        int64_t wall_ns = sqlite3_column_int64(row, 2), kind = sqlite3_column_int64(row, 5);
        if (kind < 0 || kind >= MARK_KIND_COUNT || (search->kinds != 0 && (search->kinds >> kind & 1) == 0) ||
            wall_ns < search->since_ns || wall_ns >= search->until_ns)
            continue;
        if (position <= search->after_position || (search->first > 0 && marks.count == search->first))
            continue;
        if (search->latest > 0 && marks.count == 2 * search->latest)
            keep_latest(&marks, search->latest);
        ARRAY_PUSH(marks, (Mark){.wall_ns = wall_ns,
                                 .monotonic_ns = sqlite3_column_int64(row, 3),
                                 .text = db_text(row, 4) ?: xstrdup(""),
                                 .kind = kind,
                                 .details = db_json(row, 6),
                                 .position = position});
    }
    if (search->latest > 0)
        keep_latest(&marks, search->latest);
    if (count != head.marks && !head.deleted)
        db_fail_damaged(db, "a mark of session %" PRId64 " is missing", head.id);
    int r = db_check(db, error);
    if (r == 0)
        *ret = EXCHANGE(marks, (Marks){0});
    return r;
}

static Layout *layout_of_row(Db *db, sqlite3_stmt *row)
{
    SCOPED(json_decref) json_t *json = db_json(row, 2);
    Layout *layout = NULL;
    if (layout_from_json(json, &layout, NULL) < 0)
        db_fail_damaged(db, "a session's layout is damaged");
    return layout;
}

int read_layouts(Db *db, int64_t session, Layouts *ret, Error *error)
{
    SCOPED(sqlite3_reset) sqlite3_stmt *snapshot = db_hold_snapshot(db);
    SessionHead head = head_read(db, session);
    SCOPED(layouts_done) Layouts layouts = {0};
    SCOPED(sqlite3_reset)
    sqlite3_stmt *row = db_query(db, "SELECT * FROM layouts WHERE session = ? ORDER BY id", DB_INT(head.id));
    int64_t last_id = 0;
    while (row_next(db, &layouts_table, row) && sqlite3_column_int64(row, 0) > last_id) {
        last_id = sqlite3_column_int64(row, 0);
        ARRAY_PUSH(layouts, layout_of_row(db, row));
    }
    if ((int64_t)layouts.count != head.layouts && !head.deleted)
        db_fail_damaged(db, "a layout of session %" PRId64 " is missing", head.id);
    int r = db_check(db, error);
    if (r == 0)
        *ret = EXCHANGE(layouts, (Layouts){0});
    return r;
}

int read_layout(Db *db, int64_t layout, Layout **ret, Error *error)
{
    SCOPED(sqlite3_reset) sqlite3_stmt *row = row_query(db, &layouts_table, layout, 0);
    if (!row_next(db, &layouts_table, row))
        return db_check(db, error)
                   ?: error_set(error, -ENOENT, "the session was deleted, or expired, while it was read");
    *ret = layout_of_row(db, row);
    return db_check(db, error);
}

void check_sessions(Db *db)
{
    rows_count(db, &sessions_table, db_query(db, "SELECT * FROM sessions"));
}

StoreUsage read_usage(Db *db)
{
    SCOPED(sqlite3_reset)
    sqlite3_stmt *row = db_query(
        db, "SELECT total(frames) FILTER (WHERE standing), total(frames + rest) FILTER (WHERE NOT standing) FROM ("
            " SELECT standing, full_bytes AS frames, rollup_bytes + other_bytes AS rest FROM sessions UNION ALL"
            " SELECT standing, length(block), 0 FROM batches CROSS JOIN sessions ON session = id)");
    if (!db_next(db, row))
        return (StoreUsage){0};
    return (StoreUsage){sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1)};
}

/* A session's chunks all come before its batches. */
#define OLDEST(first_in_full)                                                                                          \
    "SELECT (SELECT min(first_ns) FROM ("                                                                              \
    "  SELECT (SELECT first_ns FROM chunks WHERE session = id AND " first_in_full " ORDER BY position LIMIT 1)"        \
    "   AS first_ns FROM sessions UNION ALL SELECT first_ns FROM batches)),"                                           \
    " min((SELECT first_ns FROM chunks WHERE session = id ORDER BY position LIMIT 1)) FROM sessions"

Oldest read_oldest(Db *db)
{
    SCOPED(sqlite3_reset) sqlite3_stmt *snapshot = db_hold_snapshot(db);
    SCOPED(sqlite3_reset)
    sqlite3_stmt *row = db_query(db, db->converting ? OLDEST("chunks.full_bytes > 0")
                                                    : OLDEST("position > rolled_up AND chunks.full_bytes > 0"));
    if (!db_next(db, row))
        return (Oldest){0};
    return (Oldest){sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1)};
}

json_t *read_lost_times(Db *db)
{
    json_t *times = json_array();
    if (db_run(db, "PRAGMA user_version") < 2)
        return times;
    SCOPED(sqlite3_reset)
    sqlite3_stmt *row = db_query(db, "SELECT name, first_ns, end_ns, chunks.rollup_bytes > 0, previous, position "
                                     "FROM chunks INDEXED BY damaged_chunks CROSS JOIN sessions ON id = session "
                                     "WHERE damaged AND chunks.full_bytes = 0 AND name IS NOT NULL "
                                     "ORDER BY session, position");
    json_t *last = NULL;
    int64_t last_position = 0;
    while (db_next(db, row)) {
        SCOPED(free) char *name = db_text(row, 0);
        json_int_t since_ns = sqlite3_column_int64(row, 1), until_ns = sqlite3_column_int64(row, 2);
        bool rollups_left = sqlite3_column_int(row, 3);
        if (last && sqlite3_column_int64(row, 4) == last_position &&
            rollups_left == json_get_bool(last, "rollups_left") && since_ns >= json_get_integer(last, "since_ns")) {
            json_object_set_new(last, "until_ns", json_integer(MAX(until_ns, json_get_integer(last, "until_ns"))));
        } else {
            last = json_pack("{so sI sI sb}", "session", json_text(name), "since_ns", since_ns, "until_ns", until_ns,
                             "rollups_left", rollups_left);
            json_array_append_new(times, last);
        }
        if (json_array_size(times) > MAX_LOST_TIMES)
            json_array_remove(times, 0);
        last_position = sqlite3_column_int64(row, 5);
    }
    return times;
}

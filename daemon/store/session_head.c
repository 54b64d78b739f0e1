#include "store/session_head.h"

#include <inttypes.h>

#include "lib/text.h"

/* Leaves room to add to a position, an id or a time. */
static bool is_in_range(int64_t value)
{
    return value > INT64_MIN / 2 && value < INT64_MAX / 2;
}

StoreState state_read(Db *db)
{
    SCOPED(sqlite3_reset) sqlite3_stmt *row = row_query(db, &state_table, 1, 0);
    if (!row_next(db, &state_table, row)) {
        db_fail_damaged(db, "its state is missing");
        return (StoreState){0};
    }
    StoreState state = {
        .last_session = sqlite3_column_int64(row, 0),
        .position = sqlite3_column_int64(row, 1),
        .clock_ns = sqlite3_column_int64(row, 2),
        .wall_ns = sqlite3_column_int64(row, 3),
        .sessions = sqlite3_column_int64(row, 4),
        .to_salvage = sqlite3_column_int64(row, 6),
        .lost_records = sqlite3_column_int64(row, 7),
        .lost_before_ns = sqlite3_column_int64(row, 8),
    };
    SCOPED(free) char *set_aside = db_text(row, 5);
    snprintf(state.set_aside, sizeof(state.set_aside), "%s", set_aside ?: "");
    if (row_is_unconverted(&state_table, row))
        state.sessions = db_run(db, "SELECT count(*) FROM sessions");
    if (is_in_range(state.last_session) && is_in_range(state.position) && is_in_range(state.clock_ns))
        return state;
    db_fail_damaged(db, "its state is out of range");
    return (StoreState){0};
}

void state_write(Db *db, const StoreState *state)
{
    row_insert(db,
               "UPDATE state SET (last_session, position, clock_ns, wall_ns, sessions, set_aside, to_salvage, "
               "lost_records, lost_before_ns, checksum) = (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
               DB_INT(state->last_session), DB_INT(state->position), DB_INT(state->clock_ns), DB_INT(state->wall_ns),
               DB_INT(state->sessions), DB_TEXT(state->set_aside), DB_INT(state->to_salvage),
               DB_INT(state->lost_records), DB_INT(state->lost_before_ns));
}

static void count_unconverted(Db *db, SessionHead *head)
{
    DbValue id = DB_INT(head->id);
    head->packed = db_run(db, "SELECT max(position) FROM chunks WHERE session = ?", id);
    int64_t in_full = db_run(db,
                             "SELECT position FROM chunks WHERE session = ? AND full_bytes > 0 "
                             "ORDER BY position LIMIT 1",
                             id);
    head->rolled_up = db_run(db, "SELECT max(position) FROM chunks WHERE session = ? AND position < ?", id,
                             DB_INT(in_full ?: INT64_MAX));
    head->stored = db_run(db, "SELECT max(position) FROM batches WHERE session = ?", id) ?: head->packed;
    head->stored_ns = db_run(db,
                             "SELECT last_ns FROM batches WHERE position = ?2 UNION ALL "
                             "SELECT last_ns FROM chunks WHERE session = ?1 AND position = ?2",
                             id, DB_INT(head->stored));
    head->layouts = db_run(db, "SELECT count(*) FROM layouts WHERE session = ?", id);
    head->marks = db_run(db, "SELECT count(*) FROM marks WHERE session = ?", id);
    head->segments = db_run(db, "SELECT count(*) FROM profile_segments WHERE session = ?", id);
}

SessionHead head_of_row(Db *db, sqlite3_stmt *row)
{
    const char *state = (const char *)sqlite3_column_text(row, 4);
    SessionHead head = {
        .id = sqlite3_column_int64(row, 0),
        .deleted = sqlite3_column_type(row, 1) == SQLITE_NULL,
        .standing = sqlite3_column_int(row, 3),
        .live = text_equal(state, "running") || text_equal(state, "paused"),
        .started_ns = sqlite3_column_int64(row, 6),
        .full_bytes = sqlite3_column_int64(row, 8),
        .rollup_bytes = sqlite3_column_int64(row, 9),
        .other_bytes = sqlite3_column_int64(row, 10),
        .expired = sqlite3_column_int64(row, 12),
        .expired_ns = sqlite3_column_int64(row, 13),
        .rolled_up = sqlite3_column_int64(row, 14),
        .packed = sqlite3_column_int64(row, 15),
        .stored = sqlite3_column_int64(row, 16),
        .stored_ns = sqlite3_column_int64(row, 17),
        .layouts = sqlite3_column_int64(row, 18),
        .marks = sqlite3_column_int64(row, 19),
        .segments = sqlite3_column_int64(row, 20),
    };
    if (row_is_unconverted(&sessions_table, row))
        count_unconverted(db, &head);
    if (is_in_range(head.expired) && is_in_range(head.rolled_up) && is_in_range(head.packed))
        return head;
    db_fail_damaged(db, "the positions of session %" PRId64 " are out of range", head.id);
    return (SessionHead){0};
}

/* A session that cannot be found has been deleted only if all the others are there. */
static void confirm_absence(Db *db, int64_t session)
{
    StoreState state = state_read(db);
    if (session > state.last_session)
        return;
    int64_t others = 0;
    SCOPED(sqlite3_reset) sqlite3_stmt *row = db_query(db, "SELECT * FROM sessions");
    while (row_next(db, &sessions_table, row))
        others += sqlite3_column_int64(row, 0) != session;
    if (others != state.sessions)
        db_fail_damaged(db, "the record of session %" PRId64 " is missing", session);
}

SessionHead head_read(Db *db, int64_t session)
{
    SCOPED(sqlite3_reset) sqlite3_stmt *row = row_query(db, &sessions_table, session, 0);
    if (row_next(db, &sessions_table, row))
        return head_of_row(db, row);
    confirm_absence(db, session);
    return (SessionHead){0};
}

void head_write(Db *db, const SessionHead *head)
{
    assert(db_failed(db) || !sqlite3_get_autocommit(db->sql));
    if (head->id == 0)
        return;
    db_run(
        db,
        "UPDATE sessions SET (full_bytes, rollup_bytes, other_bytes, expired, expired_ns, rolled_up, packed, stored, "
        "stored_ns, layouts, marks, segments) = (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) WHERE id = ?",
        DB_INT(head->full_bytes), DB_INT(head->rollup_bytes), DB_INT(head->other_bytes), DB_INT(head->expired),
        DB_INT(head->expired_ns), DB_INT(head->rolled_up), DB_INT(head->packed), DB_INT(head->stored),
        DB_INT(head->stored_ns), DB_INT(head->layouts), DB_INT(head->marks), DB_INT(head->segments), DB_INT(head->id));
    row_seal(db, &sessions_table, head->id, 0);
}

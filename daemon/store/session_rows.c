#include "store/session_rows.h"

static void count_session(Db *db, int64_t session, int change)
{
    StoreState state = state_read(db);
    state.sessions += change;
    state.last_session = MAX(state.last_session, session);
    state_write(db, &state);
}

int64_t session_row_write(WriterDb *writer_db, const SessionRecord *record)
{
    Db *db = &writer_db->db;
    SCOPED(free) char *details = json_dumps(record->details, JSON_COMPACT);
    int64_t added = writer_db_row_bytes(writer_db, strlen(details ?: ""));
    SessionHead head = head_read(db, record->id);
    if (head.id == 0) {
        head.id = record->id;
        count_session(db, record->id, +1);
    } else {
        int64_t size = db_run(db, "SELECT length(CAST(details AS BLOB)) FROM sessions WHERE id = ?", DB_INT(head.id));
        added -= writer_db_row_bytes(writer_db, size);
    }
    db_run(
        db,
        "INSERT INTO sessions (id, name, owner, standing, state, reason, started_ns, ended_ns, details) "
        "VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9) ON CONFLICT DO UPDATE "
        "SET (name, owner, standing, state, reason, started_ns, ended_ns, details) = (?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)",
        DB_INT(record->id), DB_TEXT(record->name), DB_INT(record->owner), DB_INT(record->standing),
        DB_TEXT(session_state_names[record->state]), DB_TEXT(record->reason), DB_INT(record->started_ns),
        DB_INT_IF(record->ended_ns != 0, record->ended_ns), DB_TEXT(details));
    head.other_bytes += added;
    head_write(db, &head);
    return added;
}

void session_row_delete(Db *db, int64_t session)
{
    SessionHead head = head_read(db, session);
    db_run(db, "UPDATE sessions SET name = NULL, details = NULL WHERE id = ?", DB_INT(head.id));
    head_write(db, &head);
}

void session_row_remove(Db *db, int64_t session)
{
    count_session(db, session, -1);
    db_run(db, "DELETE FROM sessions WHERE id = ?", DB_INT(session));
    db_expect_change(db);
}

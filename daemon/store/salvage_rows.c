#include <inttypes.h>

#include "lib/log.h"
#include "store/chunk_writer.h"
#include "store/read_tables.h"
#include "store/salvage.h"
#include "store/segments.h"
#include "store/session_rows.h"

typedef struct {
    WriterDb *writer_db;
    Db *from, *to;
    StoreState state; /* Of the new store. */
    SessionHead head; /* Of the session under way, in the new store. */
    int64_t last_key; /* A damaged table can give a row twice. */
} Salvage;

static void copy_row(Db *to, const char *insert, sqlite3_stmt *row)
{
    sqlite3_stmt *statement = db_query(to, insert);
    for (int i = 0; statement && i < sqlite3_bind_parameter_count(statement); i++)
        db_note(to, sqlite3_bind_value(statement, i + 1, sqlite3_column_value(row, i)));
    db_finish(to, statement);
}

/* A layout shows that its session existed, even if that one's row is lost. */
static bool copy_layout(void *context, sqlite3_stmt *row)
{
    Salvage *salvage = context;
    SCOPED(json_decref) json_t *json = db_json(row, 2);
    SCOPED(layout_unref) Layout *layout = NULL;
    int r = layout_from_json(json, &layout, NULL);
    if (r == 0)
        copy_row(salvage->to, "REPLACE INTO layouts VALUES (?, ?, ?, ?)", row);
    return true;
}

static bool copy_target(void *context, sqlite3_stmt *row)
{
    Salvage *salvage = context;
    copy_row(salvage->to, "INSERT OR IGNORE INTO targets VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row);
    return true;
}

/* The names of format 1, which the new store's conversion will need. They have no checksum. */
static void copy_targets(Salvage *salvage)
{
    static const CheckedTable targets_table = {.name = "targets", .checksum_column = 12, .two_keys = true};
    SCOPED(sqlite3_reset) sqlite3_stmt *row = db_query(salvage->to, "SELECT id FROM layouts");
    while (db_next(salvage->to, row))
        rows_walk(salvage->from, &(RowWalk){&targets_table, "SELECT * FROM targets WHERE layout = ?2 AND id >= ?1",
                                            sqlite3_column_int64(row, 0), 1, copy_target, salvage});
}

/* Whether a row of a table whose keys are a session and a number is the session's next. */
static bool is_next_row(const Salvage *salvage, sqlite3_stmt *row)
{
    return sqlite3_column_int64(row, 0) == salvage->head.id && sqlite3_column_int64(row, 1) > salvage->last_key;
}

static bool copy_mark(void *context, sqlite3_stmt *row)
{
    Salvage *salvage = context;
    if (is_next_row(salvage, row)) {
        salvage->last_key = sqlite3_column_int64(row, 1);
        copy_row(salvage->to, "INSERT OR IGNORE INTO marks VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row);
        salvage->head.marks += sqlite3_changes(salvage->to->sql);
        salvage->state.position = MAX(salvage->state.position, salvage->last_key);
    }
    return sqlite3_column_int64(row, 0) <= salvage->head.id;
}

static bool copy_segment(void *context, sqlite3_stmt *row)
{
    Salvage *salvage = context;
    if (is_next_row(salvage, row)) {
        Segment segment = segment_of_row(salvage->from, row);
        salvage->last_key = segment.id;
        segment_row_write(salvage->to, &segment);
        salvage->head.segments++;
        salvage->head.full_bytes += segment.bytes;
    }
    return sqlite3_column_int64(row, 0) <= salvage->head.id;
}

static bool has_layout(Db *db, int64_t layout)
{
    return db_run(db, "SELECT count(*) FROM layouts WHERE id = ?", DB_INT(layout)) > 0;
}

/* Makes it a part that only says what time is lost. */
static void give_up(Part *part)
{
    part->layout = part->full_bytes = part->rollup_bytes = part->names_bytes = part->full_names_bytes = 0;
    part->damaged = true;
    bytes_done(&part->block);
}

static void copy_parts(Salvage *salvage, PartList *parts)
{
    SessionHead *head = &salvage->head;
    Part before = {.position = head->expired};
    head->packed = head->stored = head->expired;
    ARRAY_FOREACH (part, *parts) {
        if (!has_layout(salvage->to, part->layout)) {
            give_up(part);
            /* Expiry drops a base after the last chunk in a row that has it. */
            part->base = before.base;
        }
        if (part->is_batch) {
            part->previous = head->stored;
            batch_write(salvage->to, part);
        } else {
            chunk_link(part, &before);
            chunk_write(salvage->to, part);
            before = *part;
            head->packed = part->position;
            head->full_bytes += part->full_bytes + part->full_names_bytes;
            head->rollup_bytes += part->rollup_bytes + part->names_bytes;
        }
        head->stored = part->position;
        head->stored_ns = part->last_ns;
        salvage->state.position = MAX(salvage->state.position, part->position);
        salvage->state.clock_ns = MAX(salvage->state.clock_ns, part->clock_ns);
    }
    if (db_run(salvage->to, "SELECT count(*) FROM chunks WHERE session = ? AND position = ?", DB_INT(head->id),
               DB_INT(head->rolled_up)) == 0)
        head->rolled_up = 0;
}

/* `old` is what the damaged store says that the session has, as far as that is known. */
static void copy_session(Salvage *salvage, const SessionRecord *record, const SessionHead *old, PartList *parts)
{
    session_row_write(salvage->writer_db, record);
    SessionHead *head = &salvage->head;
    *head = head_read(salvage->to, record->id);
    head->other_bytes = MAX(head->other_bytes, old->other_bytes);
    head->expired = old->expired;
    head->expired_ns = old->expired_ns;
    head->rolled_up = old->rolled_up;
    head->layouts = db_run(salvage->to, "SELECT count(*) FROM layouts WHERE session = ?", DB_INT(head->id));
    copy_parts(salvage, parts);
    if (salvage->from) {
        salvage->last_key = 0;
        rows_walk(salvage->from,
                  &(RowWalk){&marks_table,
                             "SELECT * FROM marks WHERE (session, position) >= (?2, ?1) ORDER BY session, position",
                             head->id, 1, copy_mark, salvage});
        salvage->last_key = -1;
        rows_walk(salvage->from,
                  &(RowWalk){&segments_table,
                             "SELECT * FROM profile_segments WHERE (session, id) >= (?2, ?1) ORDER BY session, id",
                             head->id, 1, copy_segment, salvage});
    }
    salvage->state.lost_records += MAX(old->marks - head->marks, 0) + MAX(old->segments - head->segments, 0);
    head_write(salvage->to, head);
}

static bool has_session(Db *db, int64_t id)
{
    return db_run(db, "SELECT count(*) FROM sessions WHERE id = ?", DB_INT(id)) > 0;
}

static bool copy_sound_session(void *context, sqlite3_stmt *row)
{
    Salvage *salvage = context;
    SessionHead old = head_of_row(salvage->from, row);
    if (old.id <= 0 || has_session(salvage->to, old.id))
        return true;
    SCOPED(session_record_done) SessionRecord record = {0};
    bool named = session_of_row(row, &record);
    if (named) {
        SCOPED(parts_done) PartList parts = parts_salvage(salvage->from, &old);
        copy_session(salvage, &record, &old, &parts);
    } else if (old.deleted) {
        db_run(salvage->to, "DELETE FROM layouts WHERE session = ?", DB_INT(old.id));
        salvage->state.sessions--;
    }
    return true;
}

/* Nothing says what the session had, so if none of it is found, all of its time counts as lost. */
static void copy_known_session(Salvage *salvage, const SessionRecord *record)
{
    SessionHead old = {.id = record->id, .started_ns = record->started_ns};
    SCOPED(parts_done) PartList parts = salvage->from ? parts_salvage(salvage->from, &old) : (PartList){0};
    int64_t end_ns = MAX(record->ended_ns ?: clock_ns(CLOCK_REALTIME), record->started_ns);
    if (parts.count == 0) {
        salvage->state.position++;
        ARRAY_PUSH(parts, (Part){.session = record->id,
                                 .position = salvage->state.position,
                                 .first_ns = record->started_ns,
                                 .last_ns = end_ns,
                                 .end_ns = end_ns,
                                 .clock_ns = salvage->state.clock_ns});
    }
    salvage->state.lost_records++;
    copy_session(salvage, record, &old, &parts);
}

/* Its name and owner are lost. It counts as standing only if its data has been expiring, since those may be deleted. */
static void copy_nameless_session(Salvage *salvage, int64_t id)
{
    SessionHead old = {.id = id};
    SCOPED(parts_done) PartList parts = parts_salvage(salvage->from, &old);
    SCOPED(session_record_done)
    SessionRecord record = {.id = id,
                            .name = xasprintf("salvaged-%" PRId64, id),
                            .state = SESSION_INTERRUPTED,
                            .reason = xstrdup("its record was lost to damage in the store"),
                            .details = json_pack("{s{} s[]}", "spec", "notes")};
    if (parts.count > 0 && parts.items[0].layout == 0 && !parts.items[0].is_batch) {
        old.expired = parts.items[0].position;
        ARRAY_REMOVE_AT(parts, parts.items);
    }
    ARRAY_FOREACH (part, parts) {
        record.standing |= !part->is_batch && part->full_bytes == 0 && !part->damaged;
        record.started_ns = record.started_ns ?: part->first_ns;
        record.ended_ns = part->end_ns;
    }
    salvage->state.lost_records++;
    copy_session(salvage, &record, &old, &parts);
    log_warning("the record of session %" PRId64 " is lost; its data is now the session '%s'", id, record.name);
}

static void copy_sessions(Salvage *salvage, const SalvageSource *source, int64_t last_written)
{
    if (salvage->from)
        rows_walk(salvage->from, &(RowWalk){&sessions_table, "SELECT * FROM sessions WHERE id >= ? ORDER BY id", 0, 0,
                                            copy_sound_session, salvage});
    for (size_t i = 0; source->known && i < source->known->count; i++) {
        const SessionRecord *record = &source->known->items[i];
        if (record->id <= last_written && !has_session(salvage->to, record->id))
            copy_known_session(salvage, record);
    }
    for (int64_t id = 0; !db_failed(salvage->to);) {
        id = db_run(salvage->to, "SELECT min(session) FROM layouts WHERE session > ?", DB_INT(id));
        if (id == 0)
            break;
        if (!has_session(salvage->to, id))
            copy_nameless_session(salvage, id);
    }
}

static void copy_all(Salvage *salvage, const SalvageSource *source)
{
    Db *from = salvage->from, *to = salvage->to;
    StoreState *state = &salvage->state;
    bool has_state = false;
    if (from) {
        *state = state_read(from);
        has_state = !db_pass_damage(from);
        rows_walk(from, &(RowWalk){&layouts_table, "SELECT * FROM layouts WHERE id >= ? ORDER BY id", 0, 0, copy_layout,
                                   salvage});
    }
    if (from && from->converting)
        copy_targets(salvage);
    if (!has_state)
        state->wall_ns = clock_ns(CLOCK_REALTIME);
    state->position =
        MAX(state->position, MAX(salvage->writer_db->position, db_run(to, "SELECT max(id) FROM layouts")));
    copy_sessions(salvage, source, has_state ? state->last_session : INT64_MAX);

    StoreState written = state_read(to);
    state->lost_records += MAX(state->sessions - written.sessions, 0);
    state->sessions = written.sessions;
    state->last_session = MAX(state->last_session, written.last_session);
    state->to_salvage = from ? state->position + 1 : 0;
    if (!from || (!has_state && written.sessions == 0))
        state->lost_before_ns = clock_ns(CLOCK_REALTIME);
    snprintf(state->set_aside, sizeof(state->set_aside), "%s", source->name);
    state_write(to, state);
}

int salvage_rows(WriterDb *writer_db, const SalvageSource *source, Error *error)
{
    Salvage salvage = {.writer_db = writer_db, .from = source->from, .to = &writer_db->db};
    assert(salvage.to->converting);
    writer_db_begin(writer_db);
    SCOPED(sqlite3_reset) sqlite3_stmt *snapshot = source->from ? db_hold_snapshot(source->from) : NULL;
    copy_all(&salvage, source);
    /* A disk that fails to read may yet give what is missing, so that is no reason to give it up. */
    if (source->from) {
        db_pass_damage(source->from);
        db_check(source->from, &salvage.to->failure);
    }
    writer_db_load_state(writer_db);
    return writer_db_commit(writer_db, error);
}

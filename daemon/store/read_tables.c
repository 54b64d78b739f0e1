#include "store/read_tables.h"

#include <inttypes.h>

#include "lib/nearest.h"
#include "lib/text.h"
#include "store/format.h"

#define TARGET_COLUMNS "id, kind, name, label, aliases, cgroup_id, place, intermittent, columns"

static void mark_interrupted(Db *db, SessionRecord *record)
{
    int64_t end_ns = db_run(db,
                            "SELECT coalesce("
                            "(SELECT end_ns FROM batches WHERE session = ?1 ORDER BY position DESC LIMIT 1),"
                            "(SELECT end_ns FROM chunks WHERE session = ?1 ORDER BY position DESC LIMIT 1))",
                            DB_INT(record->id));
    record->state = SESSION_INTERRUPTED;
    record->ended_ns = MAX(end_ns, record->started_ns);
    free(EXCHANGE(record->reason, xstrdup("pmud ended without stopping it")));
}

int read_sessions(Db *db, bool writer_alive, SessionRecords *ret, Error *error)
{
    SCOPED(session_records_done) SessionRecords records = {0};
    SCOPED(sqlite3_reset)
    sqlite3_stmt *row = db_query(db, "SELECT id, name, owner, standing, state, reason, started_ns, ended_ns, details "
                                     "FROM sessions WHERE name IS NOT NULL ORDER BY id");
    while (db_next(db, row)) {
        SCOPED(free) char *state_name = db_text(row, 4);
        int state = nearest_choose(state_name ?: "", session_state_names, "state", NULL);
        SessionRecord *record = ARRAY_PUSH(records, (SessionRecord){
                                                        .id = sqlite3_column_int64(row, 0),
                                                        .name = db_text(row, 1),
                                                        .owner = sqlite3_column_int64(row, 2),
                                                        .standing = sqlite3_column_int(row, 3),
                                                        .state = MAX(state, 0),
                                                        .reason = db_text(row, 5),
                                                        .started_ns = sqlite3_column_int64(row, 6),
                                                        .ended_ns = sqlite3_column_int64(row, 7),
                                                        .details = db_json(row, 8),
                                                    });
        if (state < 0 || !record->name)
            return error_set(error, -EBADMSG, "the record of session %" PRId64 " is damaged", record->id);
        if (!writer_alive && session_is_live(state))
            mark_interrupted(db, record);
    }
    int r = db_check(db, error);
    if (r == 0)
        *ret = EXCHANGE(records, (SessionRecords){0});
    return r;
}

int read_marks(Db *db, int64_t session, Marks *ret, Error *error)
{
    SCOPED(marks_done) Marks marks = {0};
    SCOPED(sqlite3_reset)
    sqlite3_stmt *row = db_query(
        db, "SELECT wall_ns, monotonic_ns, text FROM marks WHERE session = ? ORDER BY position", DB_INT(session));
    while (db_next(db, row))
        ARRAY_PUSH(marks,
                   (Mark){sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1), db_text(row, 2) ?: xstrdup("")});
    int r = db_check(db, error);
    if (r == 0)
        *ret = EXCHANGE(marks, (Marks){0});
    return r;
}

static int parse_layout(sqlite3_stmt *row, Layout **ret, Error *error)
{
    SCOPED(json_decref) json_t *json = db_json(row, 0);
    if (layout_from_json(json, ret, NULL) < 0)
        return error_set(error, -EBADMSG, "a session's layout is damaged");
    return 0;
}

int read_layouts(Db *db, int64_t session, Layouts *ret, Error *error)
{
    SCOPED(layouts_done) Layouts layouts = {0};
    SCOPED(sqlite3_reset)
    sqlite3_stmt *row = db_query(db, "SELECT layout FROM layouts WHERE session = ? ORDER BY id", DB_INT(session));
    while (db_next(db, row)) {
        int r = parse_layout(row, ARRAY_PUSH(layouts, NULL), error);
        if (r < 0)
            return r;
    }
    int r = db_check(db, error);
    if (r == 0)
        *ret = EXCHANGE(layouts, (Layouts){0});
    return r;
}

int read_stretches(Db *db, const Scan *scan, unsigned kinds, Stretches *ret, Error *error)
{
    SCOPED(sqlite3_reset)
    sqlite3_stmt *row = db_query(
        db,
        "SELECT min(first_ns), max(end_ns), EXISTS (SELECT 1 FROM targets WHERE layout = part.layout AND ?5 >> kind & "
        "1)"
        " FROM (SELECT layout, first_ns, end_ns FROM chunks INDEXED BY chunks_by_time"
        "       WHERE session = ?1 AND last_ns BETWEEN ?2 AND ?3 + ?4 AND first_ns < ?3"
        "       UNION ALL SELECT layout, first_ns, end_ns FROM batches"
        "       WHERE session = ?1 AND last_ns >= ?2 AND first_ns < ?3) AS part GROUP BY layout ORDER BY layout",
        DB_INT(scan->session), DB_INT(scan->since_ns), DB_INT(scan->until_ns), DB_INT(CHUNK_MAX_SPAN_NS),
        DB_INT(kinds));
    while (db_next(db, row))
        ARRAY_PUSH(*ret,
                   (Stretch){sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1), sqlite3_column_int(row, 2)});
    return db_check(db, error);
}

static int missing(Db *db, Error *error)
{
    return db_check(db, error) ?: error_set(error, -ENOENT, "the session was deleted, or expired, while it was read");
}

int read_layout(Db *db, int64_t layout, Layout **ret, Error *error)
{
    SCOPED(sqlite3_reset) sqlite3_stmt *row = db_query(db, "SELECT layout FROM layouts WHERE id = ?", DB_INT(layout));
    return db_next(db, row) ? parse_layout(row, ret, error) : missing(db, error);
}

static int parse_target(sqlite3_stmt *row, Target **ret, Error *error)
{
    int64_t kind = sqlite3_column_int64(row, 1);
    const char *name = (const char *)sqlite3_column_text(row, 2);
    const uint8_t *columns = sqlite3_column_blob(row, 8);
    size_t column_bits = 8 * (size_t)sqlite3_column_bytes(row, 8);
    if (kind < 0 || kind > TARGET_PID || !name || column_bits > LAYOUT_MAX_COLUMNS)
        return error_set(error, -EBADMSG, "the record of a target is damaged");

    SCOPED(target_unref) Target *target = target_new(kind, name);
    target->id = sqlite3_column_int64(row, 0);
    target->label = db_text(row, 3);
    target->key = sqlite3_column_int64(row, 5);
    target->intermittent = sqlite3_column_int(row, 7);
    for (size_t column = 0; column < column_bits; column++)
        if (columns[column / 8] >> column % 8 & 1)
            columns_add(&target->columns, column);

    SCOPED(json_decref) json_t *aliases = db_json(row, 4);
    SCOPED(json_decref) json_t *json = db_json(row, 6);
    CpuPlace *place = &target->place;
    if (json_to_strings(aliases, "aliases", &target->aliases, NULL) < 0 ||
        (json && json_unpack(json, "[iiiii]", &place->cpu, &place->core, &place->die, &place->socket, &place->node)))
        return error_set(error, -EBADMSG, "the record of target %s is damaged", target->name);
    *ret = STEAL(target);
    return 0;
}

int read_target(Db *db, int64_t layout, uint32_t id, Target **ret, Error *error)
{
    SCOPED(sqlite3_reset)
    sqlite3_stmt *row =
        db_query(db, "SELECT " TARGET_COLUMNS " FROM targets WHERE layout = ? AND id = ?", DB_INT(layout), DB_INT(id));
    return db_next(db, row) ? parse_target(row, ret, error) : missing(db, error);
}

/* Up to `capacity` targets from `*next` on, which it advances. */
static int read_page(Db *db, int64_t layout, int64_t *next, Target **page, size_t capacity, Error *error)
{
    SCOPED(sqlite3_reset)
    sqlite3_stmt *row = db_query(db, "SELECT " TARGET_COLUMNS " FROM targets WHERE layout = ? AND id >= ? ORDER BY id",
                                 DB_INT(layout), DB_INT(*next));
    for (size_t i = 0; i < capacity && db_next(db, row); i++) {
        int r = parse_target(row, &page[i], error);
        if (r < 0)
            return r;
        if (page[i]->id < *next)
            return error_set(error, -EBADMSG, "the targets are out of order");
        *next = page[i]->id + INT64_C(1);
    }
    return db_check(db, error);
}

static int visit_layout(Db *db, int64_t layout, const TargetSearch *search, Error *error)
{
    for (int64_t next = 0;;) {
        Target *page[256] = {0};
        int r = read_page(db, layout, &next, page, LENGTH_OF(page), error);
        bool last = !page[LENGTH_OF(page) - 1];
        for (size_t i = 0; i < LENGTH_OF(page) && page[i]; i++) {
            if (r >= 0 && (!search->kinds || search->kinds & KIND_BIT(page[i]->kind)))
                r = search->visit(search->context, page[i]);
            target_unref(page[i]);
        }
        if (r < 0 || last)
            return MIN(r, 0);
    }
}

int read_kinds(Db *db, int64_t session, KindSet *ret, Error *error)
{
    *ret = db_run(db,
                  "SELECT sum(DISTINCT 1 << kind) FROM layouts CROSS JOIN targets ON targets.layout = layouts.id "
                  "WHERE session = ?",
                  DB_INT(session));
    return db_check(db, error);
}

int read_targets(Db *db, const TargetSearch *search, Error *error)
{
    int64_t session = search->session;
    for (int64_t layout = 0;;) {
        int64_t next =
            db_run(db, "SELECT min(id) FROM layouts WHERE session = ? AND id > ?", DB_INT(session), DB_INT(layout));
        if (next <= layout)
            return db_check(db, error);
        int r = visit_layout(db, layout = next, search, error);
        if (r < 0)
            return r;
    }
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

Oldest read_oldest(Db *db)
{
    /* A session's chunks all come before its batches. */
    SCOPED(sqlite3_reset)
    sqlite3_stmt *row = db_query(
        db, "SELECT (SELECT min(first_ns) FROM ("
            "  SELECT (SELECT first_ns FROM chunks INDEXED BY chunks_in_full"
            "          WHERE session = id AND full_bytes > 0 ORDER BY position LIMIT 1) AS first_ns FROM sessions"
            "  UNION ALL SELECT first_ns FROM batches)),"
            " min((SELECT first_ns FROM chunks WHERE session = id ORDER BY position LIMIT 1)) FROM sessions");
    if (!db_next(db, row))
        return (Oldest){0};
    return (Oldest){sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1)};
}

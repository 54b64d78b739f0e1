/* What leaves the store: deleted sessions, data that is too old or too much, and free pages. Every row that a deletion
 * rests on is checked first. */
#include "lib/duration.h"
#include "lib/log.h"
#include "lib/number.h"
#include "lib/timestamp.h"
#include "store/chunk_writer.h"
#include "store/read_tables.h"
#include "store/segments.h"
#include "store/session_rows.h"
#include "store/upkeep_steps.h"

typedef ARRAY(int64_t) SessionIds;

static void session_ids_done(SessionIds *ids)
{
    free(ids->items);
}
DEFINE_SCOPED_VALUE(SessionIds, session_ids_done)

/* find_oldest() checks their rows. */
static SessionIds list_standing(Db *db)
{
    SessionIds ids = {0};
    SCOPED(sqlite3_reset)
    sqlite3_stmt *row = db_query(db, "SELECT id FROM sessions WHERE standing AND name IS NOT NULL");
    while (db_next(db, row))
        ARRAY_PUSH(ids, sqlite3_column_int64(row, 0));
    return ids;
}

/* A position is 0 where there is no such chunk. */
typedef struct {
    Part any, in_full;
} OldestChunks;

static void keep_older(Part *oldest, Part chunk)
{
    if (chunk.position != 0 && (oldest->position == 0 || chunk.position < oldest->position))
        *oldest = chunk;
}

/* Among those of standing sessions. "Oldest" goes by the order of recording, whatever the wall clock said. */
static OldestChunks find_oldest(Db *db, const SessionIds *standing)
{
    OldestChunks oldest = {0};
    ARRAY_FOREACH (id, *standing) {
        SessionHead head = head_read(db, *id);
        keep_older(&oldest.any, chunk_after(db, &head, head.expired));
        keep_older(&oldest.in_full, chunk_after(db, &head, MAX(head.rolled_up, head.expired)));
    }
    return oldest;
}

static void expire_full(Db *db, Part chunk)
{
    SessionHead head = head_read(db, chunk.session);
    chunk_drop_full(db, &head, &chunk);
    /* Intervals that were lost would have gone now anyway. */
    chunk.damaged &= chunk.rollup_bytes == 0;
    chunk_write(db, &chunk);
    head.rolled_up = chunk.position;
    head_write(db, &head);
}

/* Removes a session's first chunk, and returns the one that is first now. */
static Part drop_first_chunk(Db *db, SessionHead *head, Part chunk)
{
    Part next = chunk_after(db, head, chunk.position);
    chunk_drop_blocks(db, head, &chunk);
    if (chunk.base != 0 && chunk.base != next.base)
        chunk_drop_base(db, head, &chunk);
    db_run(db, "DELETE FROM chunks WHERE session = ? AND position = ?", DB_INT(chunk.session), DB_INT(chunk.position));
    db_expect_change(db);
    head->expired = chunk.position;
    head->expired_ns = chunk.last_ns;
    return next;
}

/* The layouts up to the chunk's that no frame has or will have. A live session's last layout is still in use. */
#define DEAD_LAYOUTS                                                                                                   \
    "SELECT id FROM layouts AS old WHERE session = ?1 AND id < ?2"                                                     \
    " AND (id < (SELECT max(id) FROM layouts WHERE session = ?1)"                                                      \
    "      OR (SELECT state NOT IN ('running', 'paused') FROM sessions WHERE id = ?1))"                                \
    " AND NOT EXISTS (SELECT 1 FROM chunks WHERE session = ?1 AND layout = old.id)"                                    \
    " AND NOT EXISTS (SELECT 1 FROM batches WHERE session = ?1 AND layout = old.id)"

/* A session's first chunk, with the marks and layouts that nothing later needs. */
static void expire_chunk(Db *db, const Part *chunk)
{
    SessionHead head = head_read(db, chunk->session);
    Part next = drop_first_chunk(db, &head, *chunk);
    DbValue session = DB_INT(chunk->session);
    head.marks -= rows_count(db, &marks_table,
                             db_query(db, "DELETE FROM marks WHERE session = ? AND position < ? RETURNING *", session,
                                      DB_INT(chunk->position)));
    if (next.layout != chunk->layout)
        head.layouts -= rows_count(db, &layouts_table,
                                   db_query(db, "DELETE FROM layouts WHERE id IN (" DEAD_LAYOUTS ") RETURNING *",
                                            session, DB_INT(chunk->layout + 1)));
    head_write(db, &head);
}

static int64_t file_budget(const WriterDb *writer_db)
{
    return cap_file_bytes(writer_db->retention.max_bytes);
}

static int64_t step_pages(const WriterDb *writer_db)
{
    return writer_db_step_bytes(writer_db) / writer_db->page_size + 1;
}

typedef enum {
    EXPIRE_NOTHING,
    EXPIRE_FULL,
    EXPIRE_CHUNK
} ExpiryAction;

static ExpiryAction judge_size(WriterDb *writer_db, bool has_intervals)
{
    int64_t used = writer_db_used_bytes(writer_db), budget = file_budget(writer_db);
    int64_t half = writer_db->retention.max_bytes / 2;
    if (used <= budget)
        return EXPIRE_NOTHING;
    StoreUsage usage = read_usage(&writer_db->db);
    /* The names of the cgroups that rollups mention count with them, or churn could push out every interval. */
    if (has_intervals)
        return used - usage.users - usage.standing_full > half ? EXPIRE_CHUNK : EXPIRE_FULL;
    /* Only rollups can still go. Their half has to hold the WAL and SQLite's overhead too, or the cap would break.
     * What users' sessions hold beyond the other half, as after the cap is lowered, does not push them out. */
    return used - MAX(usage.users - half, 0) > budget ? EXPIRE_CHUNK : EXPIRE_NOTHING;
}

typedef struct {
    ExpiryAction action;
    Part chunk; /* Its position is 0 if standing sessions have no chunk. */
    const char *reason;
} Expiry;

static Expiry choose_expiry(WriterDb *writer_db, const SessionIds *standing)
{
    const Retention *retention = &writer_db->retention;
    OldestChunks oldest = find_oldest(&writer_db->db, standing);
    int64_t now_ns = writer_db_clock(writer_db) - writer_db->grace_ns;
    bool has_intervals = oldest.in_full.position != 0;
    if (oldest.any.position == 0)
        return (Expiry){EXPIRE_NOTHING};
    if (oldest.any.clock_ns < now_ns - MAX(retention->rollup_ns, retention->full_ns))
        return (Expiry){EXPIRE_CHUNK, oldest.any, "keep-rollups"};
    if (has_intervals && oldest.in_full.clock_ns < now_ns - retention->full_ns)
        return (Expiry){EXPIRE_FULL, oldest.in_full, "keep-full"};
    ExpiryAction action = judge_size(writer_db, has_intervals);
    return (Expiry){action, action == EXPIRE_FULL ? oldest.in_full : oldest.any, "the size cap"};
}

/* A chunk's rows dirty some pages however small it is. */
static int64_t cost_of(const Part *chunk, ExpiryAction action)
{
    return 4096 + chunk->full_bytes + chunk->full_names_bytes +
           (action == EXPIRE_CHUNK ? chunk->rollup_bytes + chunk->names_bytes : 0);
}

/* A profile has no rollup, so it goes when the intervals of its age do. */
static bool segment_is_due(WriterDb *writer_db, const Segment *segment, const SessionIds *standing)
{
    if (segment->clock_ns < writer_db_clock(writer_db) - writer_db->retention.full_ns)
        return true;
    Part in_full = find_oldest(&writer_db->db, standing).in_full;
    return writer_db_used_bytes(writer_db) > file_budget(writer_db) &&
           (in_full.position == 0 || segment->clock_ns <= in_full.clock_ns);
}

/* Returns how many there were. */
static int64_t drop_first_marks(WriterDb *writer_db, SessionHead *head)
{
    Db *db = &writer_db->db;
    int64_t count = rows_count(db, &marks_table,
                               db_query(db,
                                        "DELETE FROM marks WHERE session = ?1 AND position IN "
                                        "(SELECT position FROM marks WHERE session = ?1 LIMIT ?2) RETURNING *",
                                        DB_INT(head->id), DB_INT(step_pages(writer_db))));
    head->marks -= count;
    return count;
}

/* Marks go with their chunks. Where no chunk is left to go, the oldest make room by themselves. */
static int expire_marks(WriterDb *writer_db, const SessionIds *standing, Error *error)
{
    Db *db = &writer_db->db;
    if (judge_size(writer_db, /* has_intervals */ false) == EXPIRE_NOTHING)
        return db_check(db, error);
    ARRAY_FOREACH (id, *standing) {
        SessionHead head = head_read(db, *id);
        if (head.marks <= 0)
            continue;
        writer_db_begin(writer_db);
        check_sessions(db);
        int64_t dropped = drop_first_marks(writer_db, &head);
        head_write(db, &head);
        return writer_db_commit(writer_db, error) ?: dropped > 0;
    }
    return db_check(db, error);
}

/* For each standing session: how many bytes of a table's rows are older than ?1, and the wall times that they span. */
#define OLDER_THAN(table, bytes)                                                                                       \
    "SELECT name, sum(" bytes "), min(old.first_ns), max(old.last_ns) FROM sessions CROSS JOIN " table " AS old "      \
    "ON old.session = sessions.id WHERE standing AND old.clock_ns < ?1 AND " bytes " > 0 GROUP BY sessions.id"

/* Returns the bytes that will go. */
static int64_t announce_age(WriterDb *writer_db, const char *sql, const char *what, const char *setting, int64_t age_ns)
{
    int64_t total = 0;
    SCOPED(sqlite3_reset)
    sqlite3_stmt *row = db_query(&writer_db->db, sql, DB_INT(writer_db_clock(writer_db) - age_ns));
    while (db_next(&writer_db->db, row)) {
        SCOPED(free) char *name = db_text(row, 0);
        int64_t bytes = sqlite3_column_int64(row, 1);
        log_warning("%s is %s: about to delete the %s of session '%s' from %s to %s (%s)", setting,
                    duration_format(age_ns).text, what, name ?: "",
                    timestamp_format_local(sqlite3_column_int64(row, 2)).text,
                    timestamp_format_local(sqlite3_column_int64(row, 3)).text, size_format(bytes).text);
        total += bytes;
    }
    return total;
}

int expire_announce(WriterDb *writer_db, Error *error)
{
    const Retention *kept = &writer_db->retention;
    const char *longer = kept->rollup_ns >= kept->full_ns ? "keep-rollups" : "keep-full";
    int64_t by_age =
        announce_age(writer_db, OLDER_THAN("chunks", "old.full_bytes"), "intervals", "keep-full", kept->full_ns);
    by_age +=
        announce_age(writer_db, OLDER_THAN("profile_segments", "old.bytes"), "profile", "keep-full", kept->full_ns);
    by_age += announce_age(writer_db, OLDER_THAN("chunks", "old.rollup_bytes"), "rollups and marks", longer,
                           MAX(kept->rollup_ns, kept->full_ns));

    int64_t used = writer_db_used_bytes(writer_db) - by_age;
    int64_t history = used - read_usage(&writer_db->db).users, excess = used - file_budget(writer_db);
    SCOPED(session_ids_done) SessionIds standing = list_standing(&writer_db->db);
    if (excess > 0 && find_oldest(&writer_db->db, &standing).any.position != 0)
        log_warning("max-size is %s: about to delete the oldest %s of the %s that standing sessions hold",
                    size_format(kept->max_bytes).text, size_format(MIN(excess, history)).text,
                    size_format(history).text);
    return db_check(&writer_db->db, error);
}

int expire_step(WriterDb *writer_db, Error *error)
{
    Db *db = &writer_db->db;
    SCOPED(session_ids_done) SessionIds standing = list_standing(db);
    Segment segment = segment_oldest_standing(db);
    if (segment.session != 0 && segment_is_due(writer_db, &segment, &standing)) {
        writer_db_begin(writer_db);
        segment_drop_some(writer_db, segment);
        return writer_db_commit(writer_db, error) ?: 1;
    }
    Expiry expiry = choose_expiry(writer_db, &standing);
    if (expiry.action == EXPIRE_NOTHING)
        return expiry.chunk.position == 0 ? expire_marks(writer_db, &standing, error) : db_check(db, error);
    log_debug("expiring %s from %s on, for %s", expiry.action == EXPIRE_FULL ? "intervals" : "rollups",
              timestamp_format(expiry.chunk.first_ns).text, expiry.reason);
    writer_db_begin(writer_db);
    check_sessions(db);
    for (int64_t cost = 0; expiry.action != EXPIRE_NOTHING && cost < writer_db_step_bytes(writer_db);) {
        if (expiry.action == EXPIRE_FULL)
            expire_full(db, expiry.chunk);
        else
            expire_chunk(db, &expiry.chunk);
        cost += cost_of(&expiry.chunk, expiry.action);
        expiry = choose_expiry(writer_db, &standing);
    }
    writer_db_save(writer_db);
    return writer_db_commit(writer_db, error) ?: 1;
}

/* Returns whether there were any. */
static bool purge_chunks_and_marks(WriterDb *writer_db, int64_t session)
{
    Db *db = &writer_db->db;
    SessionHead head = head_read(db, session);
    if (!head.deleted)
        db_fail_damaged(db, "a session cannot be found by its own key");
    int64_t cost = 0;
    Part chunk = chunk_after(db, &head, head.expired);
    while (chunk.position != 0 && cost < writer_db_step_bytes(writer_db)) {
        cost += cost_of(&chunk, EXPIRE_CHUNK);
        chunk = drop_first_chunk(db, &head, chunk);
    }
    if (cost == 0)
        cost = drop_first_marks(writer_db, &head);
    head_write(db, &head);
    return cost > 0;
}

static void purge_some(WriterDb *writer_db, int64_t id)
{
    Db *db = &writer_db->db;
    bool purged = purge_chunks_and_marks(writer_db, id);
    if (purged)
        return;
    Segment segment = segment_first_of(db, id);
    if (segment.session != 0) {
        segment_drop_some(writer_db, segment);
        return;
    }
    rows_count(db, &batches_table, db_query(db, "DELETE FROM batches WHERE session = ? RETURNING *", DB_INT(id)));
    rows_count(db, &layouts_table, db_query(db, "DELETE FROM layouts WHERE session = ? RETURNING *", DB_INT(id)));
    session_row_remove(db, id);
}

int purge_step(WriterDb *writer_db, Error *error)
{
    int64_t session = db_run(&writer_db->db, "SELECT id FROM sessions WHERE name IS NULL LIMIT 1");
    if (session == 0)
        return db_check(&writer_db->db, error);
    writer_db_begin(writer_db);
    purge_some(writer_db, session);
    writer_db_save(writer_db);
    return writer_db_commit(writer_db, error) ?: 1;
}

static int64_t free_pages_to_keep(WriterDb *writer_db)
{
    /* Others could take what the store gives back, and new intervals would then have no room. */
    if (writer_db->volume != VOLUME_ROOMY)
        return 4 * step_pages(writer_db);
    int64_t bytes = db_run(&writer_db->db, "PRAGMA page_count") * writer_db->page_size;
    return bytes > file_budget(writer_db) ? 0 : step_pages(writer_db);
}

int vacuum_step(WriterDb *writer_db, bool thorough, Error *error)
{
    Db *db = &writer_db->db;
    int64_t free_pages = db_run(db, "PRAGMA freelist_count");
    int64_t surplus = free_pages - (thorough ? 0 : free_pages_to_keep(writer_db));
    if (surplus <= 0)
        return db_check(db, error);
    int64_t pages = writer_db->volume == VOLUME_ROOMY ? step_pages(writer_db) : MIN(surplus, step_pages(writer_db));
    SCOPED(free) char *vacuum = xasprintf("PRAGMA incremental_vacuum(%d)", (int)pages);
    writer_db_begin(writer_db);
    db_script(db, vacuum);
    bool progress = db_run(db, "PRAGMA freelist_count") < free_pages;
    return writer_db_commit(writer_db, error) ?: progress;
}

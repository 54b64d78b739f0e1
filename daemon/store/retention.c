#include "lib/duration.h"
#include "lib/log.h"
#include "lib/number.h"
#include "lib/timestamp.h"
#include "store/maintenance.h"
#include "store/read_tables.h"
#include "store/segments.h"

typedef struct {
    int64_t session, position; /* 0 if there is no such chunk. */
    int64_t layout, clock_ns, full_bytes, rollup_bytes;
} Chunk;

#define CHUNK_COLUMNS "session, position, layout, clock_ns, chunks.full_bytes, chunks.rollup_bytes"

static Chunk chunk_of(Db *db, sqlite3_stmt *query)
{
    SCOPED(sqlite3_reset) sqlite3_stmt *row = query;
    if (!db_next(db, row))
        return (Chunk){0};
    return (Chunk){sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1), sqlite3_column_int64(row, 2),
                   sqlite3_column_int64(row, 3), sqlite3_column_int64(row, 4), sqlite3_column_int64(row, 5)};
}

/* "Oldest" goes by the order of recording, whatever the wall clock said. */
static Chunk oldest_standing(Db *db)
{
    return chunk_of(db, db_query(db, "SELECT " CHUNK_COLUMNS " FROM sessions CROSS JOIN chunks ON session = id "
                                     "AND position = (SELECT min(position) FROM chunks WHERE session = id) "
                                     "WHERE standing ORDER BY position LIMIT 1"));
}

static Chunk oldest_standing_in_full(Db *db)
{
    return chunk_of(db, db_query(db, "SELECT " CHUNK_COLUMNS " FROM sessions CROSS JOIN chunks ON session = id "
                                     "AND position = (SELECT position FROM chunks INDEXED BY chunks_in_full "
                                     "  WHERE session = id AND full_bytes > 0 ORDER BY position LIMIT 1) "
                                     "WHERE standing ORDER BY position LIMIT 1"));
}

static Chunk first_of_session(Db *db, int64_t session)
{
    return chunk_of(db, db_query(db, "SELECT " CHUNK_COLUMNS " FROM chunks WHERE session = ? ORDER BY position LIMIT 1",
                                 DB_INT(session)));
}

static void drop_full(WriterDb *writer_db, const Chunk *chunk)
{
    db_run(&writer_db->db, "DELETE FROM full_blocks WHERE position = ?", DB_INT(chunk->position));
    db_run(&writer_db->db, "UPDATE chunks SET full_bytes = 0 WHERE session = ? AND position = ?",
           DB_INT(chunk->session), DB_INT(chunk->position));
    db_expect_change(&writer_db->db);
    writer_db_account(writer_db, chunk->session, -chunk->full_bytes, 0, 0);
}

static void drop_chunk(WriterDb *writer_db, const Chunk *chunk)
{
    db_run(&writer_db->db, "DELETE FROM full_blocks WHERE position = ?", DB_INT(chunk->position));
    db_run(&writer_db->db, "DELETE FROM rollup_blocks WHERE position = ?", DB_INT(chunk->position));
    db_run(&writer_db->db, "DELETE FROM chunks WHERE session = ? AND position = ?", DB_INT(chunk->session),
           DB_INT(chunk->position));
    db_expect_change(&writer_db->db);
    writer_db_account(writer_db, chunk->session, -chunk->full_bytes, -chunk->rollup_bytes, 0);
}

/* The layouts up to the chunk's that no frame has or will have. A live session's last layout is still in use. */
#define DEAD_LAYOUTS                                                                                                   \
    "SELECT id FROM layouts AS old WHERE session = ?1 AND id < ?2"                                                     \
    " AND (id < (SELECT max(id) FROM layouts WHERE session = ?1)"                                                      \
    "      OR (SELECT state NOT IN ('running', 'paused') FROM sessions WHERE id = ?1))"                                \
    " AND NOT EXISTS (SELECT 1 FROM chunks WHERE session = ?1 AND layout = old.id)"                                    \
    " AND NOT EXISTS (SELECT 1 FROM batches WHERE session = ?1 AND layout = old.id)"

/* A session's first chunk, with the marks, targets and layouts that nothing later needs. */
static void expire_chunk(WriterDb *writer_db, const Chunk *chunk)
{
    Db *db = &writer_db->db;
    drop_chunk(writer_db, chunk);
    DbValue session = DB_INT(chunk->session), position = DB_INT(chunk->position), bound = DB_INT(chunk->layout + 1);
    db_run(db, "DELETE FROM marks WHERE session = ? AND position < ?", session, position);
    db_run(db, "DELETE FROM targets WHERE layout = ? AND gone <= ?", DB_INT(chunk->layout), position);
    db_run(db, "DELETE FROM targets WHERE layout IN (" DEAD_LAYOUTS ")", session, bound);
    db_run(db, "DELETE FROM layouts WHERE id IN (" DEAD_LAYOUTS ")", session, bound);
}

/* What the cap leaves for the store's own file, less room for the batches that come between two checks. */
static int64_t file_budget(const WriterDb *writer_db)
{
    return writer_db->retention.max_bytes - writer_db_wal_limit(writer_db) - 2 * writer_db_step_bytes(writer_db);
}

static int64_t step_pages(const WriterDb *writer_db)
{
    return writer_db_step_bytes(writer_db) / writer_db->page_size + 1;
}

static int64_t used_bytes(WriterDb *writer_db)
{
    return (db_run(&writer_db->db, "PRAGMA page_count") - db_run(&writer_db->db, "PRAGMA freelist_count")) *
           writer_db->page_size;
}

typedef enum {
    EXPIRE_NOTHING,
    EXPIRE_FULL,
    EXPIRE_CHUNK
} ExpiryAction;

static ExpiryAction judge_size(WriterDb *writer_db, const Chunk *in_full)
{
    int64_t used = used_bytes(writer_db), budget = file_budget(writer_db), half = writer_db->retention.max_bytes / 2;
    if (used <= budget)
        return EXPIRE_NOTHING;
    StoreUsage usage = read_usage(&writer_db->db);
    /* The names of the cgroups that rollups mention count with them, or churn could push out every interval. */
    if (in_full->position != 0)
        return used - usage.users - usage.standing_full > half ? EXPIRE_CHUNK : EXPIRE_FULL;
    /* Only rollups can still go. Their half has to hold the WAL and SQLite's overhead too, or the cap would break.
     * What users' sessions hold beyond the other half, as after the cap is lowered, does not push them out. */
    return used - MAX(usage.users - half, 0) > budget ? EXPIRE_CHUNK : EXPIRE_NOTHING;
}

/* What is to go next, and of which chunk. */
static ExpiryAction judge(WriterDb *writer_db, Chunk *ret)
{
    const Retention *retention = &writer_db->retention;
    Chunk oldest = oldest_standing(&writer_db->db), in_full = oldest_standing_in_full(&writer_db->db);
    int64_t now_ns = writer_db_clock(writer_db) - writer_db->grace_ns;
    ExpiryAction verdict;
    if (oldest.position == 0)
        verdict = EXPIRE_NOTHING;
    else if (oldest.clock_ns < now_ns - MAX(retention->rollup_ns, retention->full_ns))
        verdict = EXPIRE_CHUNK;
    else if (in_full.position != 0 && in_full.clock_ns < now_ns - retention->full_ns)
        verdict = EXPIRE_FULL;
    else
        verdict = judge_size(writer_db, &in_full);
    *ret = verdict == EXPIRE_FULL ? in_full : oldest;
    return verdict;
}

/* A chunk's rows dirty some pages however small it is. */
static int64_t cost_of(const Chunk *chunk, ExpiryAction verdict)
{
    return 4096 + chunk->full_bytes + (verdict == EXPIRE_CHUNK ? chunk->rollup_bytes : 0);
}

/* A profile has no rollup, so it goes when the intervals of its age do. */
static bool segment_is_due(WriterDb *writer_db, const Segment *segment)
{
    if (segment->clock_ns < writer_db_clock(writer_db) - writer_db->retention.full_ns)
        return true;
    Chunk in_full = oldest_standing_in_full(&writer_db->db);
    return used_bytes(writer_db) > file_budget(writer_db) &&
           (in_full.position == 0 || segment->clock_ns <= in_full.clock_ns);
}

/* Marks go with their chunks. Where no chunk is left to go, the oldest make room by themselves. */
static int expire_marks(WriterDb *writer_db, Error *error)
{
    Db *db = &writer_db->db;
    if (judge_size(writer_db, &(Chunk){0}) == EXPIRE_NOTHING)
        return db_check(db, error);
    writer_db_begin(writer_db);
    int64_t deleted = db_run(db,
                             "DELETE FROM marks WHERE (session, position) IN (SELECT session, position FROM sessions "
                             "CROSS JOIN marks ON session = id WHERE standing LIMIT ?) RETURNING 1",
                             DB_INT(step_pages(writer_db)));
    return db_commit(db, error) ?: deleted;
}

/* For each standing session: how many bytes of a table's rows are older than ?1, and the wall times that they span. */
#define OLDER_THAN(table, bytes)                                                                                       \
    "SELECT name, sum(" bytes "), min(old.first_ns), max(old.last_ns) FROM sessions CROSS JOIN " table " AS old "      \
    "ON old.session = sessions.id WHERE standing AND old.clock_ns < ?1 AND " bytes " > 0 GROUP BY sessions.id"
#define SEGMENT_BYTES                                                                                                  \
    "(SELECT sum(length(samples)) FROM profile_blocks WHERE session = old.session AND segment = old.id)"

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
        announce_age(writer_db, OLDER_THAN("profile_segments", SEGMENT_BYTES), "profile", "keep-full", kept->full_ns);
    by_age += announce_age(writer_db, OLDER_THAN("chunks", "old.rollup_bytes"), "rollups and marks", longer,
                           MAX(kept->rollup_ns, kept->full_ns));

    int64_t used = used_bytes(writer_db) - by_age;
    int64_t history = used - read_usage(&writer_db->db).users, excess = used - file_budget(writer_db);
    if (excess > 0 && oldest_standing(&writer_db->db).position != 0)
        log_warning("max-size is %s: about to delete the oldest %s of the %s that standing sessions hold",
                    size_format(kept->max_bytes).text, size_format(MIN(excess, history)).text,
                    size_format(history).text);
    return db_check(&writer_db->db, error);
}

int expire_step(WriterDb *writer_db, Error *error)
{
    Segment segment = segment_oldest_standing(&writer_db->db);
    if (segment.id != 0 && segment_is_due(writer_db, &segment)) {
        writer_db_begin(writer_db);
        segment_drop_some(writer_db, &segment);
        return db_commit(&writer_db->db, error) ?: 1;
    }
    Chunk chunk;
    ExpiryAction verdict = judge(writer_db, &chunk);
    if (verdict == EXPIRE_NOTHING)
        return chunk.position == 0 ? expire_marks(writer_db, error) : db_check(&writer_db->db, error);
    writer_db_begin(writer_db);
    for (int64_t cost = 0; verdict != EXPIRE_NOTHING && cost < writer_db_step_bytes(writer_db);) {
        if (verdict == EXPIRE_FULL)
            drop_full(writer_db, &chunk);
        else
            expire_chunk(writer_db, &chunk);
        cost += cost_of(&chunk, verdict);
        verdict = judge(writer_db, &chunk);
    }
    writer_db_save(writer_db);
    return db_commit(&writer_db->db, error) ?: 1;
}

static void purge_some(WriterDb *writer_db, int64_t id)
{
    Db *db = &writer_db->db;
    int64_t cost = 0;
    for (Chunk chunk; cost < writer_db_step_bytes(writer_db) && (chunk = first_of_session(db, id)).position != 0;) {
        drop_chunk(writer_db, &chunk);
        cost += cost_of(&chunk, EXPIRE_CHUNK);
    }
    for (Segment segment; cost < writer_db_step_bytes(writer_db) && (segment = segment_first_of(db, id)).id != 0;)
        cost += segment_drop_some(writer_db, &segment);
    if (cost > 0)
        return;
    DbValue session = DB_INT(id), rows = DB_INT(step_pages(writer_db));
    db_run(db, "DELETE FROM batches WHERE session = ?", session);
    db_run(db,
           "DELETE FROM targets WHERE (layout, id) IN (SELECT targets.layout, targets.id FROM layouts "
           "CROSS JOIN targets ON targets.layout = layouts.id WHERE session = ? LIMIT ?)",
           session, rows);
    if (sqlite3_changes(db->sql) > 0)
        return;
    db_run(
        db,
        "DELETE FROM marks WHERE session = ?1 AND position IN (SELECT position FROM marks WHERE session = ?1 LIMIT ?2)",
        session, rows);
    if (sqlite3_changes(db->sql) > 0)
        return;
    db_run(db, "DELETE FROM layouts WHERE session = ?", session);
    db_run(db, "DELETE FROM sessions WHERE id = ?", session);
    db_expect_change(db);
}

int purge_step(WriterDb *writer_db, Error *error)
{
    int64_t session = db_run(&writer_db->db, "SELECT id FROM sessions WHERE name IS NULL LIMIT 1");
    if (session == 0)
        return db_check(&writer_db->db, error);
    writer_db_begin(writer_db);
    purge_some(writer_db, session);
    writer_db_save(writer_db);
    return db_commit(&writer_db->db, error) ?: 1;
}

int vacuum_step(WriterDb *writer_db, bool thorough, Error *error)
{
    Db *db = &writer_db->db;
    int64_t free_pages = db_run(db, "PRAGMA freelist_count"), pages = db_run(db, "PRAGMA page_count");
    int64_t step = step_pages(writer_db);
    if (free_pages <= (thorough || pages * writer_db->page_size > file_budget(writer_db) ? 0 : step))
        return db_check(db, error);
    SCOPED(free) char *vacuum = xasprintf("PRAGMA incremental_vacuum(%d)", (int)step);
    writer_db_begin(writer_db);
    db_script(db, vacuum);
    bool progress = db_run(db, "PRAGMA freelist_count") < free_pages;
    return db_commit(db, error) ?: progress;
}

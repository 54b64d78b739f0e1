#include "store/writer_db.h"

#include "store/encoder.h"
#include "store/format.h"
#include "store/migration.h"

#define BUSY_TIMEOUT_MS 1000
#define WAL_PAGE_HEADER 24

static int note_commit(void *context, sqlite3 *sql, const char *name, int pages)
{
    (void)sql;
    (void)name;
    WriterDb *writer_db = context;
    writer_db->wal_bytes = pages * (writer_db->page_size + WAL_PAGE_HEADER);
    writer_db->unsynced = true;
    return SQLITE_OK;
}

static void load_state(WriterDb *writer_db)
{
    SCOPED(sqlite3_reset)
    sqlite3_stmt *row =
        db_query(&writer_db->db, "SELECT position, clock_ns, wall_ns, "
                                 "(SELECT max(position) FROM batches), (SELECT max(clock_ns) FROM batches), "
                                 "last_session, (SELECT max(id) FROM sessions) FROM state");
    if (!db_next(&writer_db->db, row)) {
        if (!db_failed(&writer_db->db))
            error_write(&writer_db->db.failure, -EBADMSG, "its state is missing");
        return;
    }
    for (int column = 0; column < sqlite3_column_count(row); column++) {
        int64_t value = sqlite3_column_int64(row, column);
        if (column != 2 /* wall_ns */ && (value > INT64_MAX / 2 || value < INT64_MIN / 2)) {
            error_write(&writer_db->db.failure, -EBADMSG, "its state is out of range");
            return;
        }
    }
    writer_db->position = MAX(writer_db->position, MAX(sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 3)));
    /* Only the wall clock knows how long pmud was away, and it may be wrong, so it is believed up to a point. */
    double away_ns = (double)clock_ns(CLOCK_REALTIME) - sqlite3_column_double(row, 2);
    int64_t credit_ns = MIN(MAX(away_ns, 0), MIN(NS_PER_DAY, writer_db->retention.full_ns / 2));
    int64_t now_ns = MAX(sqlite3_column_int64(row, 1) + credit_ns, sqlite3_column_int64(row, 4));
    writer_db->clock_offset_ns = now_ns - clock_ns(CLOCK_BOOTTIME);
}

static int prepare(WriterDb *writer_db, const char *path, Error *error)
{
    Db *db = &writer_db->db;
    db_open(db, path, SQLITE_OPEN_READWRITE);
    int version = format_read(db, error);
    if (version < 0)
        return version;
    if (version == 0)
        db_script(db, "PRAGMA page_size = 2048; PRAGMA synchronous = OFF; PRAGMA auto_vacuum = INCREMENTAL");
    /* The change of mode syncs a new file, without which its WAL would be lost with the power. */
    db_script(db, "PRAGMA synchronous = NORMAL; PRAGMA journal_mode = WAL; PRAGMA secure_delete = OFF;"
                  "PRAGMA cache_size = -192; PRAGMA temp_store = MEMORY");
    writer_db->page_size = db_run(db, "PRAGMA page_size");
    sqlite3_wal_hook(db->sql, note_commit, writer_db);
    int r = migrate(db, migrations, version, error);
    if (r < 0)
        return r;
    load_state(writer_db);
    sqlite3_busy_timeout(db->sql, BUSY_TIMEOUT_MS);
    return db_check(db, error);
}

int writer_db_open(WriterDb *writer_db, const char *path, Error *error)
{
    writer_db->compressor = compressor_new();
    int r = prepare(writer_db, path, error);
    if (r < 0)
        writer_db_close(writer_db, /* merge_wal */ false);
    return r;
}

void writer_db_close(WriterDb *writer_db, bool merge_wal)
{
    if (writer_db->db.sql)
        sqlite3_db_config(writer_db->db.sql, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, !merge_wal, NULL);
    db_close(&writer_db->db);
    ZSTD_freeCCtx(STEAL(writer_db->compressor));
    writer_db->wal_bytes = 0;
    writer_db->unsynced = false;
}

int64_t writer_db_clock(const WriterDb *writer_db)
{
    return clock_ns(CLOCK_BOOTTIME) + writer_db->clock_offset_ns;
}

void writer_db_save(WriterDb *writer_db)
{
    db_run(&writer_db->db, "UPDATE state SET position = ?, clock_ns = ?, wall_ns = ?", DB_INT(writer_db->position),
           DB_INT(writer_db_clock(writer_db)), DB_INT(clock_ns(CLOCK_REALTIME)));
}

void writer_db_account(WriterDb *writer_db, int64_t session, int64_t full, int64_t rollup, int64_t other)
{
    db_run(&writer_db->db,
           "UPDATE sessions SET full_bytes = full_bytes + ?, rollup_bytes = rollup_bytes + ?, "
           "other_bytes = other_bytes + ? WHERE id = ?",
           DB_INT(full), DB_INT(rollup), DB_INT(other), DB_INT(session));
}

/* Readers that hold it up are no failure. */
static int checkpoint(WriterDb *writer_db, int mode, Error *error)
{
    int pages = 0, moved = 0, result;
    db_note(&writer_db->db, result = sqlite3_wal_checkpoint_v2(writer_db->db.sql, NULL, mode, &pages, &moved));
    if (result == SQLITE_OK && pages == moved)
        writer_db->unsynced = false;
    if (result == SQLITE_OK && mode == SQLITE_CHECKPOINT_TRUNCATE)
        writer_db->wal_bytes = 0;
    int r = db_check(&writer_db->db, error);
    return r == -EBUSY ? 0 : r;
}

int writer_db_sync(WriterDb *writer_db, Error *error)
{
    int r = checkpoint(writer_db, SQLITE_CHECKPOINT_PASSIVE, error);
    if (r < 0 || !writer_db->unsynced)
        return r;
    /* A checkpoint that a reader leaves nothing to move does not sync either. */
    sqlite3_file *wal = NULL;
    sqlite3_file_control(writer_db->db.sql, NULL, SQLITE_FCNTL_JOURNAL_POINTER, &wal);
    if (wal && wal->pMethods)
        db_note(&writer_db->db, wal->pMethods->xSync(wal, SQLITE_SYNC_NORMAL));
    writer_db->unsynced = db_failed(&writer_db->db);
    return db_check(&writer_db->db, error);
}

int writer_db_empty_wal(WriterDb *writer_db, int timeout_ms, Error *error)
{
    sqlite3_busy_timeout(writer_db->db.sql, timeout_ms);
    int r = checkpoint(writer_db, SQLITE_CHECKPOINT_TRUNCATE, error);
    sqlite3_busy_timeout(writer_db->db.sql, BUSY_TIMEOUT_MS);
    return r;
}

void writer_db_begin(WriterDb *writer_db)
{
    if (db_failed(&writer_db->db))
        return;
    /* A WAL starts over only when no reader is in it. Ours are soon gone, so waiting is the last resort. */
    Error cause;
    int64_t limit = writer_db_wal_limit(writer_db);
    int r = 0;
    if (writer_db->wal_bytes >= limit * 3 / 4)
        r = writer_db_empty_wal(writer_db, BUSY_TIMEOUT_MS, &cause);
    else if (writer_db->wal_bytes >= MIN(limit / 4, 4 << 20))
        r = checkpoint(writer_db, SQLITE_CHECKPOINT_PASSIVE, &cause);
    if (writer_db->wal_bytes < limit * 3 / 4 && r != -EBADMSG)
        db_run(&writer_db->db, "BEGIN IMMEDIATE");
    else if (r < 0)
        writer_db->db.failure = cause;
    else
        error_write(&writer_db->db.failure, -EBUSY,
                    "the WAL is full because another program keeps a transaction open on the store; end that program");
}

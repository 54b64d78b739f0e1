#include "store/writer_db.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "lib/log.h"
#include "store/encoder.h"
#include "store/format.h"
#include "store/migration.h"
#include "store/parts.h"

#define BUSY_TIMEOUT_MS 1000
#define WAL_PAGE_HEADER 24
#define MIN_ROOM_BYTES (32 << 10)
#define WAL_INDEX_BYTES (32 << 10)

/* Deleting data takes room in the WAL first, so on a full disk a store could never shrink. Two reservations prevent
 * that. The WAL always has disk space for a few steps of upkeep, which a closed store keeps behind the end of its file.
 * And no transaction commits before its new pages have space in the store's file, so a checkpoint can always empty the
 * WAL. Neither changes the size of a file. Where the file system cannot reserve space, pmud does without. */
static int64_t wal_reserve(const WriterDb *writer_db)
{
    return MIN(cap_wal_bytes(writer_db->retention.max_bytes), 1 << 20);
}

static void reserve_wal(const WriterDb *writer_db)
{
    if (writer_db->fd < 0)
        return;
    const char *path = sqlite3_filename_wal(sqlite3_db_filename(writer_db->db.sql, "main"));
    SCOPED(close) int wal = open(path, O_WRONLY | O_CLOEXEC | O_NOFOLLOW);
    for (int64_t bytes = wal_reserve(writer_db); wal >= 0 && bytes >= WAL_INDEX_BYTES; bytes -= bytes / 4) {
        int r = fallocate(wal, FALLOC_FL_KEEP_SIZE, 0, bytes);
        if (r == 0 || errno != ENOSPC)
            return;
    }
}

/* Gives the file disk space for `bytes_in_all`, or its size if that is more, and `more` bytes behind that. Returns 0 or
 * a negative errno. */
static int reserve_after_end(int fd, int64_t bytes_in_all, int64_t more)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return -errno;
    int64_t bytes = MAX(bytes_in_all - status.st_size, 0) + more;
    return bytes > 0 && fallocate(fd, FALLOC_FL_KEEP_SIZE, status.st_size, bytes) < 0 ? -errno : 0;
}

/* As much of it as there is room for. */
static void reserve_for_next_start(const WriterDb *writer_db)
{
    int64_t bytes = wal_reserve(writer_db) + WAL_INDEX_BYTES;
    for (int r = -ENOSPC; r == -ENOSPC && bytes >= WAL_INDEX_BYTES; bytes -= bytes / 8)
        r = reserve_after_end(writer_db->fd, 0, bytes);
}

/* While a WAL is left from a crash, the space behind the end of the file is for the pages in it. */
static void release_after_end(int fd, const char *path)
{
    SCOPED(free) char *wal = xasprintf("%s-wal", path);
    struct stat status;
    if (fd < 0 || (stat(wal, &status) == 0 && status.st_size > 0) || fstat(fd, &status) < 0)
        return;
    if (status.st_blocks * 512 >= status.st_size + WAL_INDEX_BYTES && ftruncate(fd, status.st_size) < 0)
        log_debug("cannot release the space that %s has reserved: %m", path);
}

static int note_commit(void *context, sqlite3 *sql, const char *name, int pages)
{
    (void)sql;
    (void)name;
    WriterDb *writer_db = context;
    writer_db->wal_bytes = pages * (writer_db->page_size + WAL_PAGE_HEADER);
    writer_db->unsynced = writer_db->wal_has_changes = true;
    return SQLITE_OK;
}

void writer_db_load_state(WriterDb *writer_db)
{
    Db *db = &writer_db->db;
    SCOPED(sqlite3_reset) sqlite3_stmt *snapshot = db_hold_snapshot(db);
    StoreState state = state_read(db);
    SCOPED(sqlite3_reset) sqlite3_stmt *row = db_query(db, "SELECT * FROM batches ORDER BY position DESC LIMIT 1");
    Part last = {0};
    if (row_next(db, &batches_table, row))
        last = batch_of_row(row);
    if (db_failed(db))
        return;
    writer_db->position = MAX(writer_db->position, MAX(state.position, last.position));
    /* Only the wall clock knows how long pmud was away, and it may be wrong, so it is believed up to a point. */
    double away_ns = (double)clock_ns(CLOCK_REALTIME) - (double)state.wall_ns;
    int64_t credit_ns = MIN(MAX(away_ns, 0), MIN(NS_PER_DAY, writer_db->retention.full_ns / 2));
    writer_db->clock_offset_ns = MAX(state.clock_ns + credit_ns, last.clock_ns) - clock_ns(CLOCK_BOOTTIME);
}

static int prepare(WriterDb *writer_db, const char *path, Error *error)
{
    Db *db = &writer_db->db;
    release_after_end(writer_db->fd, path);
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
    writer_db_load_state(writer_db);
    reserve_wal(writer_db);
    sqlite3_busy_timeout(db->sql, BUSY_TIMEOUT_MS);
    return db_check(db, error);
}

int writer_db_open(WriterDb *writer_db, const char *path, Error *error)
{
    writer_db->compressor = compressor_new();
    writer_db->text_compressor = text_compressor_new();
    int r = prepare(writer_db, path, error);
    if (r < 0)
        writer_db_close(writer_db, /* merge_wal */ false);
    return r;
}

void writer_db_close(WriterDb *writer_db, bool merge_wal)
{
    bool was_open = writer_db->db.sql;
    if (was_open)
        sqlite3_db_config(writer_db->db.sql, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, !merge_wal, NULL);
    db_close(&writer_db->db);
    if (was_open && merge_wal && writer_db->fd >= 0)
        reserve_for_next_start(writer_db);
    ZSTD_freeCCtx(STEAL(writer_db->compressor));
    ZSTD_freeCCtx(STEAL(writer_db->text_compressor));
    writer_db->wal_bytes = writer_db->allocated_bytes = 0;
    writer_db->unsynced = writer_db->wal_has_changes = false;
}

int64_t writer_db_clock(const WriterDb *writer_db)
{
    return clock_ns(CLOCK_BOOTTIME) + writer_db->clock_offset_ns;
}

void writer_db_save(WriterDb *writer_db)
{
    StoreState state = state_read(&writer_db->db);
    state.position = writer_db->position;
    state.clock_ns = writer_db_clock(writer_db);
    state.wall_ns = clock_ns(CLOCK_REALTIME);
    state_write(&writer_db->db, &state);
}

int64_t writer_db_used_bytes(WriterDb *writer_db)
{
    int64_t pages = db_run(&writer_db->db, "PRAGMA page_count");
    return (pages - db_run(&writer_db->db, "PRAGMA freelist_count")) * writer_db->page_size;
}

/* Readers that hold it up are no failure. */
static int checkpoint(WriterDb *writer_db, int mode, Error *error)
{
    int pages = 0, moved = 0;
    errno = 0;
    int result = sqlite3_wal_checkpoint_v2(writer_db->db.sql, NULL, mode, &pages, &moved);
    db_note_result(&writer_db->db, result);
    if (result == SQLITE_OK && pages == moved)
        writer_db->unsynced = writer_db->wal_has_changes = false;
    if (result == SQLITE_OK && mode == SQLITE_CHECKPOINT_TRUNCATE) {
        writer_db->wal_bytes = 0;
        reserve_wal(writer_db);
    }
    int r = db_check(&writer_db->db, error);
    return r == -EBUSY ? 0 : r;
}

int writer_db_sync(WriterDb *writer_db, Error *error)
{
    sqlite3_file *wal = NULL;
    sqlite3_file_control(writer_db->db.sql, NULL, SQLITE_FCNTL_JOURNAL_POINTER, &wal);
    if (writer_db->unsynced && wal && wal->pMethods)
        db_note(&writer_db->db, wal->pMethods->xSync(wal, SQLITE_SYNC_NORMAL));
    writer_db->unsynced = db_failed(&writer_db->db);
    return db_check(&writer_db->db, error);
}

int writer_db_checkpoint(WriterDb *writer_db, Error *error)
{
    int r = checkpoint(writer_db, SQLITE_CHECKPOINT_PASSIVE, error);
    /* A checkpoint that a reader leaves nothing to move does not sync either. */
    return r ?: writer_db_sync(writer_db, error);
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
    int64_t limit = cap_wal_bytes(writer_db->retention.max_bytes);
    int64_t usual = writer_db->volume == VOLUME_ROOMY ? MIN(limit / 4, 4 << 20) : wal_reserve(writer_db) / 4;
    int r = 0;
    if (writer_db->wal_bytes >= limit * 3 / 4)
        r = writer_db_empty_wal(writer_db, BUSY_TIMEOUT_MS, &cause);
    else if (writer_db->wal_bytes >= usual)
        r = checkpoint(writer_db, SQLITE_CHECKPOINT_PASSIVE, &cause);
    if (writer_db->wal_bytes < limit * 3 / 4 && r != -EBADMSG)
        db_run(&writer_db->db, "BEGIN IMMEDIATE");
    else if (r < 0)
        writer_db->db.failure = cause;
    else
        error_write(&writer_db->db.failure, -EBUSY,
                    "the WAL is full because another program keeps a transaction open on the store; end that program");
}

static void reserve_new_pages(WriterDb *writer_db)
{
    Db *db = &writer_db->db;
    int64_t bytes = db_run(db, "PRAGMA page_count") * writer_db->page_size;
    if (db_failed(db))
        return;
    int r = bytes > writer_db->allocated_bytes ? reserve_after_end(writer_db->fd, bytes, 0) : 0;
    if (r == -ENOSPC || r == -EDQUOT)
        error_write(&db->failure, -ENOSPC, "the disk is full");
    else
        writer_db->allocated_bytes = bytes;
}

int writer_db_check_room(WriterDb *writer_db, Error *error)
{
    Db *db = &writer_db->db;
    int64_t lacking = MIN_ROOM_BYTES - db_run(db, "PRAGMA freelist_count") * writer_db->page_size;
    int64_t bytes = db_run(db, "PRAGMA page_count") * writer_db->page_size;
    int r = writer_db->fd >= 0 && lacking > 0 ? reserve_after_end(writer_db->fd, bytes + lacking, 0) : 0;
    if (r == -ENOSPC || r == -EDQUOT)
        error_write(&db->failure, -ENOSPC, "the disk is full");
    return db_check(db, error);
}

int writer_db_commit(WriterDb *writer_db, Error *error)
{
    if (writer_db->fd >= 0)
        reserve_new_pages(writer_db);
    int r = db_commit(&writer_db->db, error);
    /* The next checkpoint cuts the file to its committed size, and so frees what was reserved. */
    if (r < 0)
        writer_db->allocated_bytes = 0;
    return r;
}

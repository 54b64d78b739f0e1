/* The writer's connection, and the counters that all of its transactions share. For one thread. */
#pragma once

#include <zstd.h>

#include "store/db.h"
#include "store/store.h"

typedef struct {
    Db db; /* Db.sql is NULL while it is closed. */
    Retention retention;
    int64_t grace_ns; /* How much longer than that intervals and rollups stay just now. */
    ZSTD_CCtx *compressor;
    int64_t position; /* The last one given to a layout, mark or batch. They say what was recorded before what. */
    int64_t clock_offset_ns;
    int64_t page_size;
    int64_t wal_bytes; /* In use. */
    bool unsynced;     /* The WAL has commits that a power cut could lose. */
} WriterDb;

/* Brings the file to the present format. Retention must be set. */
int writer_db_open(WriterDb *writer_db, const char *path, Error *error);
/* With `merge_wal`, the WAL is moved into the store and removed; without, both are left as they are. */
void writer_db_close(WriterDb *writer_db, bool merge_wal);

/* The store's own clock, by which data ages. No step of the wall clock moves it. */
int64_t writer_db_clock(const WriterDb *writer_db);
/* Within a transaction, writes the position and the clock. */
void writer_db_save(WriterDb *writer_db);
/* Within a transaction, adds to the bytes that a session is known to hold. */
void writer_db_account(WriterDb *writer_db, int64_t session, int64_t full, int64_t rollup, int64_t other);

/* About how much of the file a row with this much text takes. SQLite gives a long one a page of its own. */
static inline int64_t writer_db_row_bytes(const WriterDb *writer_db, size_t text)
{
    return 32 + text + ((int64_t)text > writer_db->page_size / 5 ? writer_db->page_size : 0);
}

/* The part of the size cap that is kept for the WAL. */
static inline int64_t writer_db_wal_limit(const WriterDb *writer_db)
{
    return MIN(writer_db->retention.max_bytes / 8, 64 << 20);
}

/* About how many bytes one transaction of maintenance may move, so that the WAL stays small and the next commit on
 * time. */
static inline int64_t writer_db_step_bytes(const WriterDb *writer_db)
{
    return MIN(writer_db_wal_limit(writer_db) / 8, 1 << 20);
}

/* Makes every commit safe from a power cut, and moves the WAL into the store as far as readers allow. */
int writer_db_sync(WriterDb *writer_db, Error *error);
/* Moves the WAL into the store and cuts it to nothing, if its readers finish within this time. */
int writer_db_empty_wal(WriterDb *writer_db, int timeout_ms, Error *error);
/* Starts a transaction. It fails while a reader has made the WAL reach its limit. */
void writer_db_begin(WriterDb *writer_db);

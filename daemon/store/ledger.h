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
} Ledger;

/* Brings the file to the present format. Retention must be set. */
int ledger_open(Ledger *ledger, const char *path, Error *error);
/* With `merge_wal`, the WAL is moved into the store and removed; without, both are left as they are. */
void ledger_close(Ledger *ledger, bool merge_wal);

/* The store's own clock, by which data ages. No step of the wall clock moves it. */
int64_t ledger_clock(const Ledger *ledger);
/* Within a transaction, writes the position and the clock. */
void ledger_save(Ledger *ledger);
/* Within a transaction, adds to the bytes that a session is known to hold. */
void ledger_account(Ledger *ledger, int64_t session, int64_t full, int64_t rollup, int64_t other);

/* About how much of the file a row with this much text takes. SQLite gives a long one a page of its own. */
static inline int64_t ledger_row_bytes(const Ledger *ledger, size_t text)
{
    return 32 + text + ((int64_t)text > ledger->page_size / 5 ? ledger->page_size : 0);
}

/* The part of the size cap that is kept for the WAL. */
static inline int64_t ledger_wal_limit(const Ledger *ledger)
{
    return MIN(ledger->retention.max_bytes / 8, 64 << 20);
}

/* About how many bytes one transaction of upkeep may move, so that the WAL stays small and the next commit on time. */
static inline int64_t ledger_step_bytes(const Ledger *ledger)
{
    return MIN(ledger_wal_limit(ledger) / 8, 1 << 20);
}

/* Makes every commit safe from a power cut, and moves the WAL into the store as far as readers allow. */
int ledger_sync(Ledger *ledger, Error *error);
/* Moves the WAL into the store and cuts it to nothing, if its readers finish within this time. */
int ledger_empty_wal(Ledger *ledger, int patience_ms, Error *error);
/* Starts a transaction. It fails while a reader has made the WAL reach its limit. */
void ledger_begin(Ledger *ledger);

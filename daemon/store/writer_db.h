/* The writer's connection, and the counters that all of its transactions share. For one thread. */
#pragma once

#include <zstd.h>

#include "store/session_head.h"
#include "store/store.h"

typedef enum {
    VOLUME_ROOMY,
    VOLUME_SHORT, /* The store must not grow, so it reuses the pages of its oldest data. */
    VOLUME_FULL,  /* It could not grow if it tried. */
} VolumeState;

typedef struct {
    Db db;               /* Db.sql is NULL while it is closed. */
    int fd;              /* Of the same file, borrowed. -1 if no disk space is to be reserved. */
    Retention retention; /* Its max_bytes is lowered to what the volume has room for. */
    bool is_capped_by_volume;
    VolumeState volume;
    int64_t grace_ns; /* How much longer than the retention intervals and rollups stay just now. */
    ZSTD_CCtx *compressor, *text_compressor;
    int64_t position;   /* The last one given to a layout, mark or batch. They say what was recorded before what. */
    int64_t names_lost; /* Batches up to this position may have lost their names, so later ones repeat them. */
    int64_t bad_batch;  /* The position of one that a reader has met. Packing does not wait for it. */
    int64_t clock_offset_ns;
    int64_t page_size;
    int64_t allocated_bytes; /* How much of the file is known to have its disk space. */
    int64_t wal_bytes;       /* In use. */
    bool unsynced;           /* The WAL has commits that a power cut could lose. */
    bool wal_has_changes;    /* It has commits that no checkpoint has moved into the store. */
} WriterDb;

/* Brings the file to the present format. Set `retention` and `fd` first. */
int writer_db_open(WriterDb *writer_db, const char *path, Error *error);
/* With `merge_wal`, the WAL is moved into the store and removed; without, both are left as they are. */
void writer_db_close(WriterDb *writer_db, bool merge_wal);
/* Takes the position and the clock from the store. A failure is left in the Db. */
void writer_db_load_state(WriterDb *writer_db);

/* The store's own clock, by which data ages. No step of the wall clock moves it. */
int64_t writer_db_clock(const WriterDb *writer_db);
/* Within a transaction, writes the position and the clock. */
void writer_db_save(WriterDb *writer_db);
/* The pages that hold data. */
int64_t writer_db_used_bytes(WriterDb *writer_db);

/* About how much of the file a row with this much text takes. SQLite gives a long one a page of its own. */
static inline int64_t writer_db_row_bytes(const WriterDb *writer_db, size_t text)
{
    return 44 + text + ((int64_t)text > writer_db->page_size / 5 ? writer_db->page_size : 0);
}

/* The part of a size cap that is kept for the WAL. */
static inline int64_t cap_wal_bytes(int64_t cap)
{
    return MIN(cap / 8, 64 << 20);
}

/* About how many bytes one transaction of upkeep may move, so that the WAL stays small and the next commit on time. */
static inline int64_t cap_step_bytes(int64_t cap)
{
    return MIN(cap_wal_bytes(cap) / 8, 1 << 20);
}

/* What a cap leaves for the store's own file, less room for the batches that come between two checks. */
static inline int64_t cap_file_bytes(int64_t cap)
{
    return cap - cap_wal_bytes(cap) - 2 * cap_step_bytes(cap);
}

/* On a short volume, a step must fit into the disk space that the WAL has reserved. */
static inline int64_t writer_db_step_bytes(const WriterDb *writer_db)
{
    int64_t bytes = cap_step_bytes(writer_db->retention.max_bytes);
    return writer_db->volume == VOLUME_ROOMY ? bytes : MIN(bytes, 192 << 10);
}

/* How many bytes of batches make a chunk. */
static inline int64_t writer_db_chunk_bytes(const WriterDb *writer_db)
{
    return MIN(writer_db_step_bytes(writer_db), 192 << 10);
}

/* Makes every commit safe from a power cut. */
int writer_db_sync(WriterDb *writer_db, Error *error);
/* The same, and moves the WAL into the store as far as readers allow. */
int writer_db_checkpoint(WriterDb *writer_db, Error *error);
/* Moves the WAL into the store and cuts it to nothing, if its readers finish within this time. */
int writer_db_empty_wal(WriterDb *writer_db, int timeout_ms, Error *error);

/* Fails with -ENOSPC unless the store has free pages, or can grow by some. */
int writer_db_check_room(WriterDb *writer_db, Error *error);
/* Starts a transaction. It fails while a reader has made the WAL reach its limit. */
void writer_db_begin(WriterDb *writer_db);
/* As db_commit(). It fails with -ENOSPC if the disk has no room for the pages that the store would gain. */
int writer_db_commit(WriterDb *writer_db, Error *error);

/* Reads the plain tables of a store. Like scan.h, it needs only a connection: no thread, and no writer. */
#pragma once

#include "store/db.h"
#include "store/metadata.h"

/* By rising id. Unless a writer is at work, those that the store has as running or paused come as interrupted. */
int read_sessions(Db *db, bool writer_alive, SessionRecords *ret, Error *error);
/* Both give the oldest first. */
int read_marks(Db *db, int64_t session, Marks *ret, Error *error);
int read_layouts(Db *db, int64_t session, Layouts *ret, Error *error);
int read_stretches(Db *db, const Scan *scan, unsigned kinds, Stretches *ret, Error *error);
/* No transaction is open during a visit. A negative result ends it and is returned. */
int read_targets(Db *db, const TargetSearch *search, Error *error);
int read_kinds(Db *db, int64_t session, KindSet *ret, Error *error);

/* Both fail with -ENOENT where there is none. */
int read_layout(Db *db, int64_t layout, Layout **ret, Error *error);
int read_target(Db *db, int64_t layout, uint32_t id, Target **ret, Error *error);

typedef struct {
    int64_t standing_full; /* The intervals of standing sessions, as chunks and batches. */
    int64_t users;         /* All that belongs to the sessions that users started. */
} StoreUsage;

/* In bytes, without the overhead of SQLite's pages. */
StoreUsage read_usage(Db *db);

typedef struct {
    int64_t full_ns, rollup_ns; /* The wall time of the first frame recorded that is still held so, or 0. */
} Oldest;

Oldest read_oldest(Db *db);

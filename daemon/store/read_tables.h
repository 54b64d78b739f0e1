/* Reads the plain tables of a store. Like scan.h, it needs only a connection: no thread, and no writer. A row that is
 * damaged or missing is -EBADMSG. */
#pragma once

#include "store/metadata.h"
#include "store/session_head.h"

/* From a sound row. False if it is being deleted, or is malformed. */
bool session_of_row(sqlite3_stmt *row, SessionRecord *ret);

/* By rising id. Unless a writer is at work, those that the store has as running or paused come as interrupted. Those
 * that are damaged are left out, and noted in Db.damage. */
int read_sessions(Db *db, bool writer_alive, SessionRecords *ret, Error *error);
/* Both give the oldest first. */
int read_timeline(Db *db, const TimelineSearch *search, Marks *ret, Error *error);
int read_layouts(Db *db, int64_t session, Layouts *ret, Error *error);
/* -ENOENT where there is none. */
int read_layout(Db *db, int64_t layout, Layout **ret, Error *error);

typedef struct {
    int64_t standing_full; /* The intervals of standing sessions, as chunks and batches. */
    int64_t users;         /* All that belongs to the sessions that users started. */
} StoreUsage;

/* In bytes, without the overhead of SQLite's pages. For speed it checks no row: see check_sessions(). */
StoreUsage read_usage(Db *db);
/* Leaves a failure in the Db if the row of any session is damaged. */
void check_sessions(Db *db);

typedef struct {
    int64_t full_ns, rollup_ns; /* The wall time of the first frame recorded that is still held so, or 0. */
} Oldest;

Oldest read_oldest(Db *db);

/* An array of the varlink type LostTime: the latest of the times that damage is known to have cost. */
json_t *read_lost_times(Db *db);

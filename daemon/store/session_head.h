/* The rows that say what else a store must hold: its state counts the sessions, and a session's row counts its layouts,
 * marks and profile segments, and holds the ends of its chain of chunks and batches. Readers compare what they find
 * with these, and so notice a row that damage has hidden. */
#pragma once

#include "store/checksum.h"

typedef struct {
    int64_t last_session, position; /* The highest given so far. A batch's position may be higher. */
    int64_t clock_ns, wall_ns;      /* The store's clock and the wall clock, at one moment. */
    int64_t sessions;               /* Rows, those that are being deleted included. */

    /* Of the last salvage. */
    char set_aside[256];    /* The name of the damaged file, in the store's folder. Empty if there was none. */
    int64_t to_salvage;     /* The blocks of chunks up to this position may still be only in that file. */
    int64_t lost_records;   /* Sessions, marks and parts of profiles. */
    int64_t lost_before_ns; /* If nothing could be salvaged, the wall time of that. Else 0. */
} StoreState;

/* A failure is left in the Db. */
StoreState state_read(Db *db);
void state_write(Db *db, const StoreState *state);

typedef struct {
    int64_t id; /* 0 if there is no such session. */
    bool deleted, standing, live;
    int64_t started_ns;
    int64_t full_bytes, rollup_bytes, other_bytes;

    /* Positions, or 0 for none. Each chunk and batch names the one before it. */
    int64_t expired;               /* The last chunk that has gone. */
    int64_t rolled_up;             /* The last chunk whose intervals have gone. */
    int64_t packed;                /* The last chunk. */
    int64_t stored;                /* The last batch, or chunk if no batch follows. */
    int64_t expired_ns, stored_ns; /* The last midpoints of those two. */

    int64_t layouts, marks, segments;
} SessionHead;

/* From a sound row of `sessions`. For an unconverted one, it counts what the store holds. */
SessionHead head_of_row(Db *db, sqlite3_stmt *row);
/* A failure is left in the Db. */
SessionHead head_read(Db *db, int64_t session);
/* Writes the counts and positions of a head that was read in this transaction, and seals its row. */
void head_write(Db *db, const SessionHead *head);

/* Reads the rows of profiles. A failure is left in the Db. */
#pragma once

#include "store/profiles.h"
#include "store/session_head.h"

/* About what a block's row and its index entry take beside the blobs. */
#define PROFILE_ROW_BYTES 64

typedef struct {
    int64_t session, id; /* 0 if there is no such segment. */
    int64_t first_ns, last_ns;
    int64_t clock_ns; /* The store's clock at its last block. */
    int64_t parts, bytes;
} Segment;

/* From a sound row. For an unconverted one, it counts the blocks. */
Segment segment_of_row(Db *db, sqlite3_stmt *row);
/* The first row of a statement that selects `*`. It resets the statement. */
Segment segment_of_query(Db *db, sqlite3_stmt *query);
Segment segment_read(Db *db, int64_t session, int64_t id);

/* NULL if there is none. While a salvage is under way, it also looks in the file that was set aside. */
ProfileBlock *segment_read_part(Db *db, const Segment *segment, int64_t part);

/* A session's frames lie in parts: first its chunks, then its batches. This finds the parts of a range of time, and
 * shows that none is missing. */
#pragma once

#include "store/block.h"
#include "store/session_head.h"

typedef struct {
    int64_t session;
    int64_t position; /* 0 if there is no such part. */
    int64_t previous; /* The position of the part before it, or 0. */
    int64_t layout;   /* 0 if the part only stands for a time whose rows are lost. */
    int64_t first_ns, last_ns, end_ns, clock_ns;
    KindSet kinds;
    bool is_batch;
    bool unconverted; /* Of format 1: it has no `previous`, `kinds` or `run`, and its names are in `targets`. */

    /* Of a chunk. A size is 0 where there is no such block. */
    int64_t full_bytes, rollup_bytes, names_bytes, full_names_bytes;
    int64_t run;             /* The position of the first chunk since which time has not gone back. */
    int64_t base, base_uses; /* The chunk whose base_names it uses, or 0, and how many chunks have used those. */
    bool damaged;            /* A block of it was dropped for that. */

    /* Of a batch, in a PartList, which owns the bytes. */
    int64_t frames;
    Bytes block, names;
} Part;

typedef ARRAY(Part) PartList;

void parts_done(PartList *parts);
DEFINE_SCOPED_VALUE(PartList, parts_done)

/* From sound rows. A batch comes without its bytes. */
Part chunk_of_row(sqlite3_stmt *row);
Part batch_of_row(sqlite3_stmt *row);
/* Adds the batch with copies of its bytes. */
void parts_add_batch(PartList *parts, sqlite3_stmt *row);

/* All of these leave a failure in the Db. */
Part chunk_read(Db *db, int64_t session, int64_t position);
/* The chunk that follows a position in the chain. It is a failure if that one is missing. */
Part chunk_after(Db *db, const SessionHead *head, int64_t position);
/* If the chunk before a position has expired, or there never was one, it comes with only its position. */
Part chunk_before(Db *db, const SessionHead *head, int64_t position);
/* Sets `previous` and `run`. */
void chunk_link(Part *chunk, const Part *before);
void chunk_write(Db *db, const Part *chunk);
void batch_write(Db *db, const Part *batch);

static inline bool part_overlaps(const Part *part, int64_t since_ns, int64_t until_ns)
{
    return part->last_ns >= since_ns && part->first_ns < until_ns;
}

/* Gives, in order, at least the chunks that overlap the range, and all batches, whose names build on each other. Where
 * rows are lost, a part without a layout takes their place, and Db.damage is set. Call it within a snapshot. */
PartList parts_find(Db *db, const SessionHead *head, int64_t since_ns, int64_t until_ns);
/* The same for all of the session, by a way that needs no row to be sound. */
PartList parts_salvage(Db *db, const SessionHead *head);

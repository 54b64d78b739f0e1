/* Moves what is sound from a damaged store into a new one. SQLite cannot be trusted to write to a file with a damaged
 * page, so nothing is repaired in place.
 *
 * One transaction copies the small rows: sessions, layouts, marks, batches, and the rows of chunks and segments. Where
 * rows are lost, a chunk without blocks takes their place and says what time that was. Recording can then go on. The
 * blocks follow in steps, and until a block has come, readers take it from the damaged file. */
#pragma once

#include "store/upkeep_steps.h"

typedef struct {
    Db *from;                    /* NULL if the damaged file cannot be opened. */
    const char *name;            /* That file's name in the new store's folder, or "". */
    const SessionRecords *known; /* Optional. These stand in for rows that are lost. */
} SalvageSource;

/* The new store must have no session yet. */
int salvage_rows(WriterDb *writer_db, const SalvageSource *source, Error *error);
/* A step of upkeep. `from` is the damaged store, or the new one's own connection, which leads to it. */
int salvage_step(WriterDb *writer_db, Db *from, UpkeepCursor *cursor, Error *error);

/* A step of upkeep for chunks in which readers have met a bad block. It drops the blocks that are indeed bad, so that
 * the store's status can name their times. It leaves a bad batch to packing, and takes what it has checked off the
 * list. */
int verify_step(WriterDb *writer_db, ChunkKeys *suspects, Error *error);

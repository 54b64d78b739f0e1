/* The steps of upkeep. Each is one short transaction that starts from what the store holds, so a crash or a failure
 * leaves nothing to repair. A step returns 1 if it did something, and 0 if nothing is due. */
#pragma once

#include "store/writer_db.h"

/* Turns some session's oldest batches into a chunk with its rollups. */
int pack_step(WriterDb *writer_db, Error *error);

/* Removes some of a deleted session. */
int purge_step(WriterDb *writer_db, Error *error);
/* Logs what the calls of expire_step() that follow will remove. It changes nothing, and never returns 1. */
int expire_announce(WriterDb *writer_db, Error *error);
/* Removes what is too old, or what must go to keep the size cap. */
int expire_step(WriterDb *writer_db, Error *error);
/* Gives free pages back to the file system. Unless `thorough`, it leaves those that new batches will soon fill. */
int vacuum_step(WriterDb *writer_db, bool thorough, Error *error);

/* How far a pass over the store's tables has come. It only saves time: all zero starts over, which does no harm. */
typedef struct {
    int stage;
    int64_t key, second_key, part;
} UpkeepCursor;

/* Gives rows of format 1 their checksums, links and names. The last step drops what only format 1 needs. */
int convert_step(WriterDb *writer_db, UpkeepCursor *cursor, Error *error);

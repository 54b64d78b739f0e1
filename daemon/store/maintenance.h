/* The work between commits. Each step is one short transaction that starts from what the store holds, so a crash or
 * a failure leaves nothing to repair. A step returns 1 if it did something, and 0 if nothing is due. */
#pragma once

#include "store/writer_db.h"

/* Turns some session's oldest batches into a chunk with its rollups. */
int pack_step(WriterDb *writer_db, Error *error);
/* How many bytes of batches make a chunk. */
int64_t pack_size(const WriterDb *writer_db);

/* Removes some of a deleted session. */
int purge_step(WriterDb *writer_db, Error *error);
/* Logs what the calls of expire_step() that follow will remove. It changes nothing, and never returns 1. */
int expire_announce(WriterDb *writer_db, Error *error);
/* Removes what is too old, or what must go to keep the size cap. */
int expire_step(WriterDb *writer_db, Error *error);
/* Gives free pages back to the file system. Unless `thorough`, it leaves those that new batches will soon fill. */
int vacuum_step(WriterDb *writer_db, bool thorough, Error *error);

/* Adds and removes the blocks of a chunk, within a transaction. These keep the sizes in `chunk` and `head` up to date,
 * and leave it to the caller to write both. */
#pragma once

#include "store/part_reader.h"
#include "store/writer_db.h"

void chunk_add_block(Db *db, SessionHead *head, Part *chunk, BlockTable table, const Bytes *block);
/* Stores sorted names as the chunk's, and sets its kinds. `before` is the result of chunk_before(). */
void chunk_add_names(WriterDb *writer_db, SessionHead *head, Part *chunk, const Part *before, const NameTable *names);

/* Its intervals, and the names that only those have. */
void chunk_drop_full(Db *db, SessionHead *head, Part *chunk);
void chunk_drop_rollups(Db *db, SessionHead *head, Part *chunk);
/* All but the base, which other chunks may share. */
void chunk_drop_blocks(Db *db, SessionHead *head, Part *chunk);
void chunk_drop_base(Db *db, SessionHead *head, const Part *chunk);

/* `what` is "intervals" or the like. */
void log_lost_time(const Part *part, const char *what);

/* The writer's side of profiles. Each function works within a transaction. */
#pragma once

#include "store/segment_reader.h"
#include "store/writer_db.h"

/* Returns the bytes that it added. */
int64_t segment_write(WriterDb *writer_db, int64_t session, ProfileBlock *block);
/* Both write one row, and count nothing. */
void segment_row_write(Db *db, const Segment *segment);
void segment_part_write(Db *db, int64_t session, const ProfileBlock *block);

Segment segment_oldest_standing(Db *db);
Segment segment_first_of(Db *db, int64_t session);
/* Removes one step's worth, from its end, so that what is left can be read. Returns about how many bytes that moved. */
int64_t segment_drop_some(WriterDb *writer_db, Segment segment);

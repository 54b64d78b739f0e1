/* The writer's side of profiles. Each function works within a transaction. */
#pragma once

#include "store/profiles.h"
#include "store/writer_db.h"

/* Returns the bytes that it added. */
int64_t segment_write(WriterDb *writer_db, int64_t session, ProfileBlock *block);

typedef struct {
    int64_t session, id; /* 0 if there is no such segment. */
    int64_t clock_ns;    /* The store's clock at its last block. */
} Segment;

Segment segment_oldest_standing(Db *db);
Segment segment_first_of(Db *db, int64_t session);
/* Removes one step's worth, from its end, so that what is left can be read. Returns about how many bytes that moved. */
int64_t segment_drop_some(WriterDb *writer_db, const Segment *segment);

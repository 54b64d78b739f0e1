/* The writer's work between commits: packing, deletion, expiry, conversion and salvage. This chooses the next step. */
#pragma once

#include "store/upkeep_steps.h"

/* All zero but `writer_db` and `expires` is a new one. */
typedef struct {
    WriterDb *writer_db;
    bool expires;          /* It is the service's. */
    bool closing;          /* Deletion, expiry and salvage wait for the next start. */
    bool retention_is_new; /* What that deletes has yet to be logged. */
    bool trim_due;         /* All free pages, and the WAL, are to go back to the file system. */
    ChunkKeys suspects;    /* Readers have met a bad block in these. */
    UpkeepCursor conversion, salvage;

    bool is_past_deletion; /* The last step was of a kind that can take long, and comes after all deleting. */
    unsigned without_room; /* A bit for each kind of step that has met a full disk. The others may make room. */
    Error lack_of_room;
} Upkeep;

void upkeep_done(Upkeep *upkeep);
/* The store is another file now. */
void upkeep_start_over(Upkeep *upkeep);

/* Takes one step. Returns 1 if more may be due, and 0 if none is. With -EAGAIN, a reader is in the way for now. */
int upkeep_step(Upkeep *upkeep, Error *error);

/* Sends a list that may be long: in several replies, or to a caller without "more" in one, up to a limit. */
#pragma once

#include "api/call.h"
#include "lib/budget.h"
#include "proto/note.h"

typedef struct {
    Call *call;
    const char *session;
    const char *member; /* Of the replies, and what its items are called. */
    json_t *items;      /* Those that have not been sent. May be NULL. */
    MemoryCharge charge;
} LongList;

/* A RowTaker. */
int long_list_add(void *context, json_t *items, Error *error);
/* Sends the last reply. `notes` may be NULL. */
int long_list_finish(LongList *list, const NoteList *notes, Error *error);
void long_list_done(LongList *list);
DEFINE_SCOPED_VALUE(LongList, long_list_done)

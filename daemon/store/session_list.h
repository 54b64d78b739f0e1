/* Every session's record, in memory, so that finding one never waits for the disk. Safe from any thread. */
#pragma once

#include "store/metadata.h"

typedef struct {
    SessionRecord record; /* Without its details, which take a fraction of the room as text. */
    char *details;
} ListEntry;

typedef struct {
    pthread_mutex_t mutex;
    ARRAY(ListEntry) entries; /* By rising id. */
} SessionList;

void session_list_done(SessionList *list);
/* Replaces all entries. */
void session_list_load(SessionList *list, const SessionRecords *records);
/* Adds or replaces the entry with this id. */
void session_list_put(SessionList *list, const SessionRecord *record);
void session_list_remove(SessionList *list, int64_t id);

bool session_list_get(SessionList *list, int64_t id, SessionRecord *ret);
bool session_list_find(SessionList *list, const char *name, SessionRecord *ret);
SessionRecords session_list_copy(SessionList *list, bool details);

/* The times that a reader found lost to damage in the store, for its notes. */
#pragma once

#include "proto/note.h"
#include "query/range.h"

#define MAX_LOST_RANGES 8

typedef struct {
    TimeRange range;
    bool in_part; /* It stands for several ranges, with sound frames between them. */
} LostRange;

/* All zero is empty. */
typedef struct {
    LostRange ranges[MAX_LOST_RANGES];
    size_t count;
} LostTimes;

/* A range may be added again, as by each pass of a query. With `continues`, no sound frame came since the last one. */
void lost_times_add(LostTimes *times, TimeRange range, bool continues);
/* Adds a note for each range. `what` is lost, such as "intervals", and the note ends with the consequence. */
void lost_times_note(const LostTimes *times, const char *what, const char *consequence, NoteList *notes);

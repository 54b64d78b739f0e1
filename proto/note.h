/* The notes of an answer: a sentence for people, and a code for programs, which must never parse the sentence. */
#pragma once

#include "lib/json.h"

/* The varlink file documents each code. Add to note_code_names[] and to that list together. */
typedef enum {
    NOTE_OTHER, /* Also a code that this release does not know. */
    NOTE_SESSION,
    NOTE_NO_ROWS,
    NOTE_NO_MATCH,
    NOTE_NO_VALUE,
    NOTE_LEFT_OUT,
    NOTE_NOT_COUNTED,
    NOTE_NOT_STORED,
    NOTE_ROLLUPS,
    NOTE_DAMAGED,
} NoteCode;

/* Indexed by NoteCode, and ended by NULL. */
extern const char *const note_code_names[];

typedef struct {
    NoteCode code;
    char *subject; /* The column or pattern that the note is about, or NULL. */
    char *text;
} Note;

/* All zero is empty. */
typedef ARRAY(Note) NoteList;

/* Does nothing if the list already has that sentence. */
void note_add(NoteList *notes, NoteCode code, const char *format, ...) __attribute__((format(printf, 3, 4)));
void note_add_about(NoteList *notes, NoteCode code, const char *subject, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
void note_add_each(NoteList *notes, NoteCode code, const Strings *sentences);
/* Adds the members `notes` and `note_codes` of a reply. */
void note_add_from_reply(NoteList *notes, const json_t *reply);
/* Sets those members. */
void note_put_in_reply(const NoteList *notes, json_t *reply);
void note_list_done(NoteList *notes);
DEFINE_SCOPED_VALUE(NoteList, note_list_done)

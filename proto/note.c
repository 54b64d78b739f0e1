#include "proto/note.h"

#include <stdarg.h>
#include <stdio.h>

#include "lib/text.h"

const char *const note_code_names[] = {
    [NOTE_OTHER] = "other",
    [NOTE_SESSION] = "session",
    [NOTE_NO_ROWS] = "no_rows",
    [NOTE_NO_MATCH] = "no_match",
    [NOTE_NO_VALUE] = "no_value",
    [NOTE_LEFT_OUT] = "left_out",
    [NOTE_NOT_COUNTED] = "not_counted",
    [NOTE_NOT_STORED] = "not_stored",
    [NOTE_ROLLUPS] = "rollups",
    [NOTE_DAMAGED] = "damaged",
    NULL,
};

__attribute__((format(printf, 4, 0))) static void add(NoteList *notes, NoteCode code, const char *subject,
                                                      const char *format, va_list arguments)
{
    SCOPED(free) char *text = NULL;
    if (vasprintf(&text, format, arguments) < 0)
        abort();
    ARRAY_FOREACH (note, *notes)
        if (text_equal(note->text, text))
            return;
    ARRAY_PUSH(*notes, (Note){code, xstrdup(subject), STEAL(text)});
}

void note_add(NoteList *notes, NoteCode code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add(notes, code, /* subject */ NULL, format, arguments);
    va_end(arguments);
}

void note_add_about(NoteList *notes, NoteCode code, const char *subject, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add(notes, code, subject, format, arguments);
    va_end(arguments);
}

void note_add_each(NoteList *notes, NoteCode code, const Strings *sentences)
{
    ARRAY_FOREACH (sentence, *sentences)
        note_add(notes, code, "%s", *sentence);
}

static NoteCode find_code(const char *name)
{
    for (NoteCode code = 0; note_code_names[code]; code++)
        if (text_equal(note_code_names[code], name))
            return code;
    return NOTE_OTHER;
}

void note_add_from_reply(NoteList *notes, const json_t *reply)
{
    const json_t *sentences = json_object_get(reply, "notes"), *codes = json_object_get(reply, "note_codes");
    for (size_t i = 0; i < json_array_size(sentences); i++) {
        const json_t *code = json_array_get(codes, i);
        note_add_about(notes, find_code(json_get_string(code, "code")), json_get_string(code, "subject"), "%s",
                       json_string_value(json_array_get(sentences, i)) ?: "");
    }
}

void note_put_in_reply(const NoteList *notes, json_t *reply)
{
    json_t *sentences = json_array();
    SCOPED(json_decref) json_t *codes = json_array();
    ARRAY_FOREACH (note, *notes) {
        json_t *code = json_pack("{ss}", "code", note_code_names[note->code]);
        if (note->subject)
            json_object_set_new(code, "subject", json_text(note->subject));
        json_array_append_new(codes, code);
        json_array_append_new(sentences, json_text(note->text));
    }
    json_object_set_new(reply, "notes", sentences);
    if (notes->count > 0)
        json_object_set(reply, "note_codes", codes);
}

void note_list_done(NoteList *notes)
{
    ARRAY_FOREACH (note, *notes) {
        free(note->subject);
        free(note->text);
    }
    free(notes->items);
    *notes = (NoteList){0};
}

/* Events are parsed one at a time: as one tree, a trace of a million calls would take gigabytes. */
#include "client/formats/trace_file.h"

#include <math.h>
#include <stdio.h>

#include "lib/json.h"
#include "lib/text.h"

#define MAX_BYTES (2000 << 20)
#define PIECE_BYTES (1 << 20)

typedef struct {
    TraceFile *file;
    size_t at;
} TraceParser;

static int fault(const TraceParser *reader, const char *what, Error *error)
{
    size_t line = 1;
    for (size_t i = 0; i < reader->at; i++)
        line += reader->file->text.items[i] == '\n';
    return error_set(error, ERROR_USAGE, "line %zu, byte %zu: %s", line, reader->at + 1,
                     reader->at < reader->file->text.count ? what : "it ends too soon");
}

/* Steps over spaces, and then over the character if that comes next. */
static bool take(TraceParser *reader, char wanted)
{
    const Buffer *text = &reader->file->text;
    while (reader->at < text->count && text->items[reader->at] && strchr(" \t\r\n", text->items[reader->at]))
        reader->at++;
    if (reader->at == text->count || text->items[reader->at] != wanted)
        return false;
    reader->at++;
    return true;
}

static int take_value(TraceParser *reader, json_t **ret, Error *error)
{
    const Buffer *text = &reader->file->text;
    json_error_t cause;
    *ret = json_loadb(text->items + reader->at, text->count - reader->at,
                      JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &cause);
    bool at_wrong_byte = !*ret && cause.position > 0 && json_error_code(&cause) != json_error_premature_end_of_input;
    reader->at += cause.position - at_wrong_byte;
    return *ret ? 0 : fault(reader, cause.text, error);
}

static int take_event(TraceParser *reader, Error *error)
{
    TraceFile *file = reader->file;
    SCOPED(json_decref) json_t *event = NULL;
    int r = take_value(reader, &event, error);
    if (r < 0)
        return r;
    if (!json_get_string(event, "ph"))
        return fault(reader, "an event must be an object with \"ph\"", error);
    const json_t *time = json_object_get(event, "ts");
    if (json_is_number(time) && !text_equal(json_get_string(event, "ph"), "M")) {
        file->first_us = MIN(file->first_us, json_number_value(time));
        file->last_us = MAX(file->last_us, json_number_value(time) + json_number_value(json_object_get(event, "dur")));
    }
    file->has_events = true;
    file->events_end = reader->at;
    return 0;
}

/* From after the opening bracket. */
static int take_events(TraceParser *reader, Error *error)
{
    reader->file->events_end = reader->at;
    if (take(reader, ']'))
        return 0;
    int r;
    do
        r = take_event(reader, error);
    while (r == 0 && take(reader, ','));
    return r < 0 || take(reader, ']') ? r : fault(reader, "',' or ']' expected", error);
}

static int take_member(TraceParser *reader, Error *error)
{
    SCOPED(json_decref) json_t *key = NULL;
    SCOPED(json_decref) json_t *value = NULL;
    int r = take_value(reader, &key, error);
    if (r < 0)
        return r;
    if (!json_is_string(key) || !take(reader, ':'))
        return fault(reader, "a name and ':' expected", error);
    if (!text_equal(json_string_value(key), "traceEvents"))
        return take_value(reader, &value, error);
    if (reader->file->events_end > 0 || !take(reader, '['))
        return fault(reader, "\"traceEvents\" must be one array", error);
    return take_events(reader, error);
}

static int take_trace(TraceParser *reader, Error *error)
{
    if (take(reader, '['))
        return take_events(reader, error);
    if (take(reader, '\x1f'))
        return error_set(error, ERROR_USAGE, "it looks compressed; unpack it with gunzip");
    if (!take(reader, '{'))
        return fault(reader, "'{' or '[' expected, in UTF-8", error);
    int r = 0;
    for (bool first = true; r == 0 && !take(reader, '}'); first = false)
        r = first || take(reader, ',') ? take_member(reader, error) : fault(reader, "',' or '}' expected", error);
    return r < 0 || reader->file->events_end > 0 ? r : error_set(error, ERROR_USAGE, "it has no \"traceEvents\"");
}

static int read_text(const char *path, Buffer *text, Error *error)
{
    SCOPED(fclose) FILE *stream = fopen(path, "re");
    while (stream && !feof(stream) && !ferror(stream)) {
        if (text->count > MAX_BYTES)
            return error_set(error, ERROR_LIMIT, "%s is over %d MiB; trace less", path, MAX_BYTES >> 20);
        ARRAY_RESERVE(*text, text->count + PIECE_BYTES);
        text->count += fread(text->items + text->count, 1, PIECE_BYTES, stream);
    }
    return stream && !ferror(stream) ? 0 : error_set(error, -errno, "cannot read %s: %m", path);
}

int trace_file_read(const char *path, TraceFile *ret, Error *error)
{
    SCOPED(trace_file_done) TraceFile file = {.first_us = INFINITY, .last_us = -INFINITY};
    int r = read_text(path, &file.text, error);
    if (r < 0)
        return r;
    if (file.text.count >= strlen(UTF8_MARK) && text_after(file.text.items, UTF8_MARK))
        file.start = strlen(UTF8_MARK);
    TraceParser reader = {&file, file.start};
    r = take_trace(&reader, error);
    if (r == 0 && (take(&reader, '\0') || reader.at < file.text.count))
        r = error_set(error, ERROR_USAGE, "more follows its end, at byte %zu", reader.at + 1);
    if (r < 0)
        return error_prefix(error, "%s is not a JSON trace: ", path);
    *ret = EXCHANGE(file, (TraceFile){0});
    return 0;
}

void trace_file_done(TraceFile *file)
{
    buffer_done(&file->text);
}

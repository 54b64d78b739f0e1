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

static int syntax_error(const TraceParser *parser, const char *what, Error *error)
{
    size_t line = 1;
    for (size_t i = 0; i < parser->at; i++)
        line += parser->file->text.items[i] == '\n';
    return error_set(error, ERROR_USAGE, "line %zu, byte %zu: %s", line, parser->at + 1,
                     parser->at < parser->file->text.count ? what : "it ends too soon");
}

/* Steps over spaces, and then over the character if that comes next. */
static bool accept_char(TraceParser *parser, char wanted)
{
    const Buffer *text = &parser->file->text;
    while (parser->at < text->count && text->items[parser->at] && strchr(" \t\r\n", text->items[parser->at]))
        parser->at++;
    if (parser->at == text->count || text->items[parser->at] != wanted)
        return false;
    parser->at++;
    return true;
}

static int take_value(TraceParser *parser, json_t **ret, Error *error)
{
    const Buffer *text = &parser->file->text;
    json_error_t cause;
    *ret = json_loadb(text->items + parser->at, text->count - parser->at,
                      JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &cause);
    bool at_wrong_byte = !*ret && cause.position > 0 && json_error_code(&cause) != json_error_premature_end_of_input;
    parser->at += cause.position - at_wrong_byte;
    if (!*ret)
        return syntax_error(parser, cause.text, error);
    return 0;
}

static int take_event(TraceParser *parser, Error *error)
{
    TraceFile *file = parser->file;
    SCOPED(json_decref) json_t *event = NULL;
    int r = take_value(parser, &event, error);
    if (r < 0)
        return r;
    if (!json_get_string(event, "ph"))
        return syntax_error(parser, "an event must be an object with \"ph\"", error);
    const json_t *time = json_object_get(event, "ts");
    if (json_is_number(time) && !text_equal(json_get_string(event, "ph"), "M")) {
        file->first_us = MIN(file->first_us, json_number_value(time));
        file->last_us = MAX(file->last_us, json_number_value(time) + json_number_value(json_object_get(event, "dur")));
    }
    file->has_events = true;
    file->events_end = parser->at;
    return 0;
}

/* From after the opening bracket. */
static int take_events(TraceParser *parser, Error *error)
{
    parser->file->events_end = parser->at;
    if (accept_char(parser, ']'))
        return 0;
    int r;
    do
        r = take_event(parser, error);
    while (r == 0 && accept_char(parser, ','));
    if (r < 0)
        return r;
    if (!accept_char(parser, ']'))
        return syntax_error(parser, "',' or ']' expected", error);
    return 0;
}

static int take_member(TraceParser *parser, Error *error)
{
    SCOPED(json_decref) json_t *key = NULL;
    SCOPED(json_decref) json_t *value = NULL;
    int r = take_value(parser, &key, error);
    if (r < 0)
        return r;
    if (!json_is_string(key) || !accept_char(parser, ':'))
        return syntax_error(parser, "a name and ':' expected", error);
    if (!text_equal(json_string_value(key), "traceEvents"))
        return take_value(parser, &value, error);
    if (parser->file->events_end > 0 || !accept_char(parser, '['))
        return syntax_error(parser, "\"traceEvents\" must be one array", error);
    return take_events(parser, error);
}

static int take_trace(TraceParser *parser, Error *error)
{
    if (accept_char(parser, '['))
        return take_events(parser, error);
    if (accept_char(parser, '\x1f'))
        return error_set(error, ERROR_USAGE, "it looks compressed; unpack it with gunzip");
    if (!accept_char(parser, '{'))
        return syntax_error(parser, "'{' or '[' expected, in UTF-8", error);
    for (bool first = true; !accept_char(parser, '}'); first = false) {
        if (!first && !accept_char(parser, ','))
            return syntax_error(parser, "',' or '}' expected", error);
        int r = take_member(parser, error);
        if (r < 0)
            return r;
    }
    if (parser->file->events_end == 0)
        return error_set(error, ERROR_USAGE, "it has no \"traceEvents\"");
    return 0;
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
    TraceParser parser = {&file, file.start};
    r = take_trace(&parser, error);
    if (r == 0 && (accept_char(&parser, '\0') || parser.at < file.text.count))
        r = error_set(error, ERROR_USAGE, "more follows its end, at byte %zu", parser.at + 1);
    if (r < 0)
        return error_prefix(error, "%s is not a JSON trace: ", path);
    *ret = EXCHANGE(file, (TraceFile){0});
    return 0;
}

void trace_file_done(TraceFile *file)
{
    buffer_done(&file->text);
}

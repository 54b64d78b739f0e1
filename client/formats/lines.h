/* Output with one value a line: time, seconds, scope, target, name, value, unit, coverage and quality. */
#pragma once

#include "client/output.h"
#include "client/rows.h"

typedef struct {
    const char *opening, *between, *closing; /* Before all lines, between two, and after all. */
    const char *line_end;
    const char *no_number;
    /* What comes before a field, the start of the line too. */
    void (*add_key)(Buffer *buffer, const char *key, bool first);
    void (*add_text)(Buffer *buffer, const char *text);
} LineSyntax;

extern const LineSyntax json_lines_syntax, json_array_syntax;

/* All zero but for the first two members to begin with. */
typedef struct {
    const LineSyntax *syntax;
    Output *output;
    Buffer text;
    bool opened, has_lines;
} LineWriter;

/* A BatchHandler, whose context is the LineWriter. */
int lines_write(void *writer, const RecordBatch *batch, Error *error);
int lines_finish(LineWriter *writer, Error *error);
void lines_done(LineWriter *writer);
DEFINE_SCOPED_VALUE(LineWriter, lines_done)

/* Blame's findings as lines for people. */
#pragma once

#include "client/blame/blame.h"

typedef struct {
    size_t indent;
    char *text; /* A paragraph that is yet to be wrapped and made printable. */
} BlameLine;

typedef ARRAY(BlameLine) BlameLines;

/* The findings are those of blame_analyze() for this request. A sparkline is at most `width` wide, if that is not 0. */
BlameLines blame_lines(const BlameRequest *request, const json_t *findings, size_t width);
void blame_lines_done(BlameLines *lines);
DEFINE_SCOPED_VALUE(BlameLines, blame_lines_done)

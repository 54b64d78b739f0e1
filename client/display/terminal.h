/* How much room text takes, and how much a terminal has. */
#pragma once

#include <stdio.h>

#include "lib/strings.h"

#define ELLIPSIS "..."

typedef struct {
    size_t columns, lines; /* Both are 0 in a pipe or file. */
} TerminalSize;

TerminalSize terminal_size(FILE *out);

/* Whether a person reads the answer on a terminal. Text for pipes, files and JSON keeps the forms that scripts know. */
bool terminal_has_reader(void);
void terminal_set_reader(bool present);

/* How many columns printable text takes. */
size_t terminal_width(const char *text);
/* The text or, if it is wider than this, an ellipsis and its end. */
char *terminal_shorten(const char *text, size_t width);
/* Adds at least one line. It breaks at spaces, so a long word makes a line that is too wide. */
void terminal_wrap(const char *text, size_t width, Strings *lines);

/* Prints anyone's text as a paragraph that fits. The cursor must be at column `indent` already. */
void terminal_print_rest(FILE *out, size_t indent, const char *text);
/* The same as whole lines of standard output. */
void terminal_print_paragraph(size_t indent, const char *text);

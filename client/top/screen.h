/* The terminal while top has it, and text on it. */
#pragma once

#define NCURSES_WIDECHAR 1
#include <curses.h>

#include "client/display/glyphs.h"
#include "lib/error.h"
#include "lib/scoped.h"

typedef struct {
    SCREEN *terminal;
    int signal_fd;
} Screen;

/* Fails if there is no terminal, before anything else has been started. */
int screen_check(Error *error);
/* From here on, the signals that end a program or resize its terminal come through `signal_fd`. */
int screen_open(Screen *screen, Error *error);
/* Returns the number of a signal that asks top to end, or 0. */
int screen_take_signals(const Screen *screen);
void screen_done(Screen *screen);
DEFINE_SCOPED_VALUE(Screen, screen_done)

typedef enum {
    STYLE_PLAIN,
    STYLE_FAINT,
    STYLE_STRONG,
    STYLE_KEY,
    STYLE_BAR,
    STYLE_CHOSEN,
    STYLE_LIVE,
    STYLE_PAST,
    STYLE_CHART,
    STYLE_ALARM,
    STYLE_ESTIMATE,
    STYLE_UNKNOWN,
    STYLE_RETIRING,
    STYLE_SPECULATION,
    STYLE_FRONTEND,
    STYLE_BACKEND,
} Style;

/* Writes along a line, and never past `end`. */
typedef struct {
    int y, x, end;
} Pen;

static inline Pen pen_at(int y)
{
    return (Pen){y, 0, COLS};
}

/* The text may be anyone's: control characters are escaped. */
void pen_put(Pen *pen, Style style, const char *text);
void pen_print(Pen *pen, Style style, const char *format, ...) __attribute__((format(printf, 3, 4)));
/* Spaces up to the end. */
void pen_fill(Pen *pen, Style style);
/* Moves past the next columns, and returns a pen for them. */
Pen pen_take(Pen *pen, int width);
/* Aligned to the right. */
void pen_put_right(Pen *pen, Style style, const char *text);
/* If it is too long, its middle is left out, since names differ at both ends. */
void pen_put_name(Pen *pen, Style style, const char *name);
/* The columns that pen_put() would take. */
int pen_width(const char *text);

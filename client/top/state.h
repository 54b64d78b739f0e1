/* What the user has chosen, and what that makes of the values. */
#pragma once

#include "client/top/fetcher.h"
#include "client/top/notes.h"
#include "client/top/outline.h"

#define MAX_INPUT_BYTES 200

/* Choices are kept by name, since rows and columns come and go. */
typedef struct {
    char *sort; /* NULL for the first column. */
    bool by_name, reversed;
    char filter[MAX_INPUT_BYTES];
    char *selected; /* NULL for the first row. */
    bool selected_own;
    int first_row, first_column;
} Pane;

typedef enum {
    MODE_VALUES,
    MODE_HELP,
    MODE_NOTES,
    MODE_FILTER,
    MODE_GO_TO,
} Mode;

typedef struct {
    Origin *origin;
    Fetcher *fetcher;
    const Notes *notes;
    Focus focus;
    Pane panes[VIEW_COUNT];
    bool flat;
    Strings folded;
    Mode mode;
    int page_line; /* The first one shown of the help or the notes. */
    char typed_time[MAX_INPUT_BYTES];
    Error message; /* Shown until the next key. */
} Top;

void top_done(Top *top);
DEFINE_SCOPED_VALUE(Top, top_done)

static inline Pane *top_pane(Top *top)
{
    return &top->panes[top->focus.view];
}

/* The current view's contents. They are valid until the fetcher's lock is released. */
typedef struct {
    Moment moment;
    Measures measures;
    Outline outline;
    int sort;     /* An index into the measures, or -1 for the name. */
    int selected; /* An index into the outline. */
} ViewContents;

ViewContents view_contents_make(Top *top);
void view_contents_done(ViewContents *contents);
DEFINE_SCOPED_VALUE(ViewContents, view_contents_done)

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
    MODE_WAITS,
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
    Opened opened;
    bool has_vitals; /* Once their line has been drawn it stays, so that the table does not jump. */
    Mode mode;
    int page_line; /* The first one shown of a page of text. */
    char typed_time[MAX_INPUT_BYTES];
    Error message; /* Shown until the next key. */
} Top;

void top_done(Top *top);
DEFINE_SCOPED_VALUE(Top, top_done)

/* Shows the whole machine in this view. */
void top_choose_view(Top *top, TopView view);
/* Shows the commands or processes of a row of cgroups, or the processes of a command. */
void top_open(Top *top, const OutlineEntry *entry, TopView view);
/* Goes back to where that was done. */
void top_close(Top *top);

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
/* NULL if there are no rows. */
const OutlineEntry *view_contents_selected(const ViewContents *contents);
/* Whether folding the row would show. */
bool top_can_fold(Top *top, const OutlineEntry *entry);
void view_contents_done(ViewContents *contents);
DEFINE_SCOPED_VALUE(ViewContents, view_contents_done)

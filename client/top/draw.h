/* Draws the screen. All of it needs the fetcher's lock, and none of it writes to the terminal. */
#pragma once

#include "client/top/state.h"

/* The lines between the tabs and the keys. */
typedef struct {
    int y, height;
} Area;

void draw_screen(Top *top);

/* These two need contents that have a step. */
void draw_machine(Top *top, const ViewContents *contents, Area area);
void draw_table(Top *top, const ViewContents *contents, Area area);

/* Returns false if none was measured. */
bool draw_vitals(const Top *top, Pen pen);

void draw_help(Top *top, Area area);
/* Paragraphs, wrapped to fit. `first_line` is brought within bounds. */
void draw_paragraphs(const Strings *paragraphs, int *first_line, Area area);

/* The same without a gap between them. A line keeps its indentation when it is wrapped. */
void draw_lines(const Strings *lines, int *first_line, Area area);

/* The first line to show so that no room is left below the last. */
static inline int scroll_within(int first, int count, int height)
{
    return MAX(MIN(first, count - height), 0);
}

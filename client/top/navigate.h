/* Moving through time. Where a move is not possible, top's message says why. All need the fetcher's lock. */
#pragma once

#include "client/top/state.h"

/* Back if `count` is negative. Going past the latest step follows the session again. */
void navigate_steps(Top *top, int count);
void navigate_to_start(Top *top);
void navigate_to_end(Top *top);
/* Stays on the latest step, or follows again. */
void navigate_hold(Top *top);
/* To the next mark in this direction. */
void navigate_to_mark(Top *top, int direction);
/* To a time as the user writes it, or a mark's text. */
int navigate_to_text(Top *top, const char *text, Error *error);
/* To the next longer step, or the next shorter one. */
void navigate_zoom(Top *top, int direction);

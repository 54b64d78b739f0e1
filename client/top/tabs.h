/* The views as the user chooses them: their keys, and the line that lists them. */
#pragma once

#include "client/top/state.h"

/* VIEW_COUNT if the key is no view's. */
TopView tabs_view_of_key(const Top *top, int key);
void tabs_draw(Top *top, const Moment *moment, Pen pen);
/* How to get a view that the session lacks. */
char *tabs_explain_lack(TopView view);

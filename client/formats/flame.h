/* A flame graph: one <svg> element with its own style and script, which stands alone or inside a page. */
#pragma once

#include "client/formats/call_tree.h"

/* Leaves the narrowest calls out until it fits, but not out of the search. Returns its height in pixels. */
size_t flame_draw(const CallTree *tree, size_t max_bytes, Buffer *ret);

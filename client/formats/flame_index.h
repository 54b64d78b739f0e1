/* What a flame graph's script searches: the whole tree, with the calls that are too narrow to draw. */
#pragma once

#include "client/formats/call_tree.h"

/* Gzipped JSON in base64. `names` has each [label, function], or [label] if they are the same. The other members have a
 * number for each call, in the tree's order: `depth`, `name` (-1 for none), and its own weight on a CPU, `now` and with
 * a baseline `before`. */
Buffer flame_index_make(const CallTree *tree);

/* What the overview asks pmud for, where the user has left that open. */
#pragma once

#include "lib/json.h"

/* `shown` is the reply of Show, and `select` a Selection, which this completes so that the answer suits a screen.
 * Returns a sentence that says what it chose, or NULL. */
char *overview_plan_query(const json_t *shown, json_t *select);
/* The Selection of the table of cgroups that follows the machine's, or NULL if there is to be none. */
json_t *overview_plan_cgroups(const json_t *shown, const json_t *select);
/* Whether a session with this SessionSpec counts cgroups without naming them. */
bool overview_lists_cgroups(const json_t *spec);

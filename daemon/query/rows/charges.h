/* Charges the rows of a step to the callers' memory budget, and limits their number. */
#pragma once

#include "query/rows/state.h"

/* Rows are charged before they are made, so that a query that waits for memory does not hold it already. */
int rows_reserve(void *context, size_t joining, Error *error);
/* `count` is how many Sums there are. */
int rows_charge_memory(Rows *rows, size_t count, Error *error);

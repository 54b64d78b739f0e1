/* The columns and JSON members that say what a row of a ranking stands for. */
#pragma once

#include "client/display/table.h"
#include "client/profile/ranking.h"

/* A table whose rows are `numbers` columns of numbers and then these. */
Table *spot_table_new(size_t numbers, RankRequest request);
void spot_add_headings(Table *table, RankRequest request, bool python);
void spot_add_cells(Table *table, const HotSpot *spot, RankRequest request);
json_t *spot_to_json(const HotSpot *spot, RankRequest request);
/* The line below a table that does not show all its rows. */
void spot_print_left_out(size_t count, FILE *out);

/* Makes, finds and frees rows. */
#pragma once

#include "query/rows/state.h"

void row_add_span(const Rows *rows, Row *row, const char *span);
void row_drop_spans(Row *row);
Row *rows_find_or_add(Rows *rows, const RowKey *key);
/* The caller takes it out of `rows->all`. */
void rows_free_row(Rows *rows, Row *row);

/* A copy of a view's rows, in which a join looks them up. It is a temporary database, which SQLite moves to a file once
 * it outgrows a few megabytes, since `targets` can have millions of rows. */
#pragma once

#include "sql/views.h"

typedef struct CatalogCopy CatalogCopy;

/* Reads the stream to its end. */
int catalog_copy_new(const SqlView *view, ReplyStream *stream, CatalogCopy **ret, Error *error);
void catalog_copy_free(CatalogCopy *copy);
DEFINE_SCOPED(CatalogCopy, catalog_copy_free)

/* Selects the rows that have this key in the view's lookup column, or all if it is NULL. */
void catalog_copy_select(CatalogCopy *copy, const char *key);
/* Moves to the next selected row, and returns 1, or 0 after the last. */
int catalog_copy_next(CatalogCopy *copy, Error *error);
sqlite3_value *catalog_copy_value(const CatalogCopy *copy, int column);

/* What a row of a reply shows in a column: a new reference, or NULL. */
json_t *catalog_cell(const ViewColumn *column, const json_t *row);

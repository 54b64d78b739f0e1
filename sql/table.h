/* What the two kinds of virtual table share. */
#pragma once

#include "sql/views.h"

typedef struct {
    sqlite3_vtab base;
    const SqlView *view;
    ViewSource *source;
} ViewTable;

extern const sqlite3_module samples_module, catalog_module;

int table_connect(sqlite3 *sql, void *source, int argc, const char *const *argv, sqlite3_vtab **ret, char **message);
/* The same. SQLite would take a module whose two methods are one function for a table in its own right. */
int table_create(sqlite3 *sql, void *source, int argc, const char *const *argv, sqlite3_vtab **ret, char **message);
int table_disconnect(sqlite3_vtab *table);

/* Each kind of table names the rest of its methods alike. */
#define TABLE_MODULE(best_index)                                                                                       \
    {                                                                                                                  \
        .xCreate = table_create, .xConnect = table_connect, .xBestIndex = best_index, .xDisconnect = table_disconnect, \
        .xDestroy = table_disconnect, .xOpen = open_cursor, .xClose = close_cursor, .xFilter = start_scan,             \
        .xNext = next_row, .xEof = at_end, .xColumn = read_column,                                                     \
    }

/* SQLITE_OK, or if the result is negative, SQLITE_ERROR with the error passed on. */
int table_report(sqlite3_vtab *table, int result, const Error *error);

/* Whether the constraint can be used, and compares as its column does. */
bool constraint_is_plain(sqlite3_index_info *info, int index, const char *collation);
/* The text that a TEXT column must hold to equal the value, or NULL if several would do, or none. */
const char *constraint_text(sqlite3_value *value);

/* Gives a JSON scalar as the column's value. Anything else is NULL. */
void result_from_json(sqlite3_context *context, const json_t *value);

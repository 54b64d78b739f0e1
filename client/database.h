/* An SQLite connection in pmuctl, whose views are fed by pmud. */
#pragma once

#include "client/client.h"
#include "sql/views.h"

typedef struct {
    ViewSource source;
    sqlite3 *sql;
    Client *client;
    json_t *query; /* If set, the parameters of the Query whose rows `samples` shows. */
} Database;

/* `path` is that of the main schema; "" is a temporary one. The Database must not move until it is closed. */
int database_open(Database *database, Client *client, const char *path, Error *error);
void database_close(Database *database);
DEFINE_SCOPED_VALUE(Database, database_close)

/* The error for the SQLite call that has just failed. */
int database_failure(Database *database, Error *error);

DEFINE_SCOPED(sqlite3_stmt, sqlite3_finalize)

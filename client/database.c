#include "client/database.h"

#include "lib/nearest.h"
#include "lib/text.h"

/* Each call has a connection of its own, since a statement may read from several at once. */
static int call_daemon(ViewSource *source, const char *method, json_t *parameters, void **ret_call, Error *error)
{
    (void)ret_call;
    const Database *database = (Database *)source;
    if (database->query && text_equal(method, "Samples")) {
        method = "Query";
        parameters = database->query;
    }
    int socket = varlink_connect(client_socket(database->client), error);
    /* If the write fails, the reason is in the reply. */
    if (socket >= 0)
        varlink_write(socket, json_pack("{ss+ sO sb}", "method", VARLINK_INTERFACE ".", method, "parameters",
                                        parameters, "more", true));
    return socket;
}

int database_open(Database *database, Client *client, const char *path, Error *error)
{
    *database = (Database){.source = {.call = call_daemon, .note = print_note_once}, .client = client};
    /* The first call finds the service, or starts a private pmud. */
    int r = client_call(client, "List", NULL, NULL, error);
    if (r < 0)
        return r;
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    int result = sqlite3_open_v2(path, &database->sql, flags, NULL);
    if (result == SQLITE_OK)
        result = views_install(database->sql, &database->source, NULL);
    if (result != SQLITE_OK)
        return database_failure(database, error);
    return 0;
}

void database_close(Database *database)
{
    sqlite3_close(database->sql);
    json_decref(database->query);
}

static int suggest_view(const char *typed, Error *error)
{
    Nearest nearest = {.typed = typed};
    for (const SqlView *view = views; view->name; view++)
        nearest_offer(&nearest, view->name);
    return nearest_error(&nearest, "table", error);
}

static int suggest_column(const char *typed, Error *error)
{
    Nearest nearest = {.typed = strrchr(typed, '.') ? strrchr(typed, '.') + 1 : typed};
    for (const SqlView *view = views; view->name; view++)
        for (const ViewColumn *column = view->columns; column->name; column++)
            nearest_offer(&nearest, column->name);
    if (nearest.choice[0] && nearest.distance > 0)
        return nearest_error(&nearest, "column", error);
    return error_set(error, ERROR_UNKNOWN_NAME, "no such column: %s; 'pmuctl sql --views' lists them", typed);
}

int database_failure(Database *database, Error *error)
{
    const Error *failure = &database->source.failure;
    if (failure->code < 0)
        return error_set(error, failure->code, "%s", failure->message);
    const char *message = sqlite3_errmsg(database->sql);
    const char *table = text_after(message, "no such table: "), *column = text_after(message, "no such column: ");
    if (table)
        return suggest_view(table, error);
    if (column)
        return suggest_column(column, error);
    return error_set(error, sqlite3_errcode(database->sql) == SQLITE_ERROR ? ERROR_USAGE : -EIO, "%s", message);
}

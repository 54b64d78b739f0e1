#include "sql/table.h"

int table_connect(sqlite3 *sql, void *source, int argc, const char *const *argv, sqlite3_vtab **ret, char **message)
{
    const SqlView *view = argc == 4 ? sql_view_find(argv[3]) : NULL;
    if (!view || view->of_values != (sqlite3_stricmp(argv[0], "pmud_samples") == 0)) {
        *message = sqlite3_mprintf("%s takes the name of one of its views", argv[0]);
        return SQLITE_ERROR;
    }
    /* With a key, SQLite can read each side of an OR through the index, and still give each row once. */
    SCOPED(free) char *columns = sql_view_declare_columns(view, /* plain */ false);
    SCOPED(free) char *schema = xasprintf("CREATE TABLE x (%s, PRIMARY KEY (%s)) WITHOUT ROWID", columns, view->key);
    int result = sqlite3_declare_vtab(sql, schema);
    if (result == SQLITE_OK)
        *ret = xmemdup(&(ViewTable){.view = view, .source = source}, sizeof(ViewTable));
    return result;
}

int table_create(sqlite3 *sql, void *source, int argc, const char *const *argv, sqlite3_vtab **ret, char **message)
{
    return table_connect(sql, source, argc, argv, ret, message);
}

int table_disconnect(sqlite3_vtab *table)
{
    free(table);
    return SQLITE_OK;
}

int table_report(sqlite3_vtab *table, int result, const Error *error)
{
    if (result >= 0)
        return SQLITE_OK;
    error_write(&((ViewTable *)table)->source->failure, result, "%s", error->message);
    sqlite3_free(EXCHANGE(table->zErrMsg, sqlite3_mprintf("%s", error->message)));
    return SQLITE_ERROR;
}

bool constraint_is_plain(sqlite3_index_info *info, int index, const char *collation)
{
    return info->aConstraint[index].usable && sqlite3_stricmp(sqlite3_vtab_collation(info, index), collation) == 0;
}

const char *constraint_text(sqlite3_value *value)
{
    int type = sqlite3_value_type(value);
    return type == SQLITE_TEXT || type == SQLITE_INTEGER ? (const char *)sqlite3_value_text(value) : NULL;
}

void result_from_json(sqlite3_context *context, const json_t *value)
{
    if (json_is_string(value))
        sqlite3_result_text(context, json_string_value(value), json_string_length(value), SQLITE_TRANSIENT);
    else if (json_is_integer(value))
        sqlite3_result_int64(context, json_integer_value(value));
    else if (json_is_real(value))
        sqlite3_result_double(context, json_real_value(value));
    else if (json_is_boolean(value))
        sqlite3_result_int(context, json_is_true(value));
}

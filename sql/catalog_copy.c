#include "sql/catalog_copy.h"

#include "lib/buffer.h"
#include "lib/text.h"
#include "lib/timestamp.h"

struct CatalogCopy {
    const SqlView *view;
    sqlite3 *db;
    sqlite3_stmt *insert, *select_all, *select_key;
    sqlite3_stmt *selected; /* One of the last two. */
};

json_t *catalog_cell(const ViewColumn *column, const json_t *row)
{
    if (!text_equal(column->type, TYPE_TIME))
        return json_incref(json_object_get(row, column->name));
    SCOPED(free) char *member = xasprintf("%s_ns", column->name);
    const json_t *ns = json_object_get(row, member);
    return json_is_integer(ns) ? json_string(timestamp_format(json_integer_value(ns)).text) : NULL;
}

static int fail(const CatalogCopy *copy, Error *error)
{
    return error_set(error, -EIO, "cannot keep a temporary copy of the view %s: %s", copy->view->name,
                     sqlite3_errmsg(copy->db));
}

/* The table's columns have no types, so values stay as they are given. Returns an SQLite code. */
static int create_table(CatalogCopy *copy)
{
    SCOPED(buffer_done) Buffer names = {0}, places = {0};
    for (const ViewColumn *column = copy->view->columns; column->name; column++) {
        buffer_add(&names, names.count > 0 ? ", " : "");
        buffer_add(&names, column->name);
        buffer_add(&places, places.count > 0 ? ", ?" : "?");
    }
    buffer_add_char(&names, '\0');
    buffer_add_char(&places, '\0');
    SCOPED(free) char *create = xasprintf("PRAGMA journal_mode = OFF; BEGIN; CREATE TABLE copy (%s)", names.items);
    SCOPED(free) char *insert = xasprintf("INSERT INTO copy VALUES (%s)", places.items);
    int result = sqlite3_open_v2("", &copy->db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, NULL);
    if (result == SQLITE_OK)
        result = sqlite3_exec(copy->db, create, NULL, NULL, NULL);
    if (result == SQLITE_OK)
        result = sqlite3_prepare_v2(copy->db, insert, -1, &copy->insert, NULL);
    return result;
}

static int index_table(CatalogCopy *copy)
{
    SCOPED(free) char *index = xasprintf("CREATE INDEX lookup ON copy (%s)", copy->view->lookup);
    SCOPED(free) char *select = xasprintf("SELECT * FROM copy WHERE %s = ?", copy->view->lookup);
    int result = sqlite3_exec(copy->db, index, NULL, NULL, NULL);
    if (result == SQLITE_OK)
        result = sqlite3_prepare_v2(copy->db, select, -1, &copy->select_key, NULL);
    if (result == SQLITE_OK)
        result = sqlite3_prepare_v2(copy->db, "SELECT * FROM copy", -1, &copy->select_all, NULL);
    return result;
}

static void bind_json(sqlite3_stmt *statement, int index, const json_t *value)
{
    if (json_is_string(value))
        sqlite3_bind_text(statement, index, json_string_value(value), json_string_length(value), SQLITE_TRANSIENT);
    else if (json_is_integer(value))
        sqlite3_bind_int64(statement, index, json_integer_value(value));
    else if (json_is_real(value))
        sqlite3_bind_double(statement, index, json_real_value(value));
    else if (json_is_boolean(value))
        sqlite3_bind_int(statement, index, json_is_true(value));
    else
        sqlite3_bind_null(statement, index);
}

static int insert_rows(CatalogCopy *copy, const json_t *rows, Error *error)
{
    for (size_t i = 0; i < json_array_size(rows); i++) {
        for (int column = 0; copy->view->columns[column].name; column++) {
            SCOPED(json_decref) json_t *cell = catalog_cell(&copy->view->columns[column], json_array_get(rows, i));
            bind_json(copy->insert, column + 1, cell);
        }
        int result = sqlite3_step(copy->insert);
        if (result != SQLITE_DONE)
            return fail(copy, error);
        sqlite3_reset(copy->insert);
    }
    return 0;
}

int catalog_copy_new(const SqlView *view, ReplyStream *stream, CatalogCopy **ret, Error *error)
{
    SCOPED(catalog_copy_free) CatalogCopy *copy = xcalloc(1, sizeof(*copy));
    copy->view = view;
    int result = create_table(copy);
    if (result != SQLITE_OK)
        return fail(copy, error);
    while (!stream->ended) {
        SCOPED(json_decref) json_t *reply = NULL;
        int r = reply_stream_next(stream, &reply, error);
        if (r >= 0)
            r = insert_rows(copy, json_object_get(reply, "rows"), error);
        if (r < 0)
            return r;
    }
    result = index_table(copy);
    if (result != SQLITE_OK)
        return fail(copy, error);
    *ret = STEAL(copy);
    return 0;
}

void catalog_copy_free(CatalogCopy *copy)
{
    if (!copy)
        return;
    sqlite3_finalize(copy->insert);
    sqlite3_finalize(copy->select_all);
    sqlite3_finalize(copy->select_key);
    sqlite3_close(copy->db);
    free(copy);
}

void catalog_copy_select(CatalogCopy *copy, const char *key)
{
    sqlite3_reset(copy->selected);
    copy->selected = key ? copy->select_key : copy->select_all;
    if (key)
        sqlite3_bind_text(copy->selected, 1, key, -1, SQLITE_TRANSIENT);
}

int catalog_copy_next(CatalogCopy *copy, Error *error)
{
    int result = sqlite3_step(copy->selected);
    if (result != SQLITE_ROW && result != SQLITE_DONE)
        return fail(copy, error);
    return result == SQLITE_ROW;
}

sqlite3_value *catalog_copy_value(const CatalogCopy *copy, int column)
{
    return sqlite3_column_value(copy->selected, column);
}

/* The views that are small enough to hold: a cursor fetches their rows once, however often a join comes back. */
#include "lib/text.h"
#include "sql/table.h"
#include "sql/times.h"

/* A plan's arguments come in this order. */
enum {
    BY_SESSION = 1,
    BY_LOOKUP = 2,
};

typedef struct {
    sqlite3_vtab_cursor base;
    json_t *fetched; /* For each session, or "" for all: its "rows", and those by their "lookup" column. */
    const json_t *rows;
    size_t row;
} CatalogCursor;

static int find_equality(sqlite3_index_info *info, const SqlView *view, const char *column)
{
    for (int i = 0; i < info->nConstraint; i++) {
        const struct sqlite3_index_constraint *constraint = &info->aConstraint[i];
        if (constraint->op == SQLITE_INDEX_CONSTRAINT_EQ && constraint->iColumn >= 0 &&
            text_equal(view->columns[constraint->iColumn].name, column) && constraint_is_plain(info, i, "BINARY"))
            return i;
    }
    return -1;
}

static int choose_plan(sqlite3_vtab *table, sqlite3_index_info *info)
{
    const SqlView *view = ((ViewTable *)table)->view;
    int session = find_equality(info, view, "session"), lookup = find_equality(info, view, view->lookup);
    int arguments = 0;
    info->estimatedRows = view->usual_rows;
    if (session >= 0 && session != lookup) {
        info->idxNum |= BY_SESSION;
        info->aConstraintUsage[session].argvIndex = ++arguments;
        info->estimatedRows /= 2;
    }
    if (lookup >= 0) {
        info->idxNum |= BY_LOOKUP;
        info->aConstraintUsage[lookup].argvIndex = ++arguments;
        info->estimatedRows = 1;
    }
    info->estimatedCost = info->estimatedRows;
    return SQLITE_OK;
}

static int open_cursor(sqlite3_vtab *table, sqlite3_vtab_cursor **ret)
{
    (void)table;
    *ret = xmemdup(&(CatalogCursor){.fetched = json_object()}, sizeof(CatalogCursor));
    return SQLITE_OK;
}

static int close_cursor(sqlite3_vtab_cursor *cursor)
{
    json_decref(((CatalogCursor *)cursor)->fetched);
    free(cursor);
    return SQLITE_OK;
}

static json_t *index_rows(const json_t *rows, const char *column)
{
    json_t *index = json_object();
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const char *key = json_get_string(json_array_get(rows, i), column) ?: "";
        if (!json_object_get(index, key))
            json_object_set_new(index, key, json_array());
        json_array_append(json_object_get(index, key), json_array_get(rows, i));
    }
    return index;
}

static int fetch(CatalogCursor *cursor, const char *session, Error *error)
{
    const ViewTable *table = (ViewTable *)cursor->base.pVtab;
    SCOPED(reply_stream_close) ReplyStream stream = {0};
    SCOPED(json_decref) json_t *rows = json_array();
    json_t *parameters =
        json_pack("{ss so*}", "view", table->view->name, "session", *session ? json_text(session) : NULL);
    int r = reply_stream_open(table->source, "Catalog", parameters, &stream, error);
    for (json_t *reply; r >= 0 && (r = reply_stream_next(&stream, &reply, error)) > 0; json_decref(reply))
        json_array_extend(rows, json_object_get(reply, "rows"));
    if (r == 0)
        json_object_set_new_nocheck(
            cursor->fetched, session,
            json_pack("{sO so}", "rows", rows, "lookup", index_rows(rows, table->view->lookup)));
    return r;
}

static int start_scan(sqlite3_vtab_cursor *base, int plan, const char *unused, int count, sqlite3_value **arguments)
{
    (void)unused;
    CatalogCursor *cursor = (CatalogCursor *)base;
    const char *session = (plan & BY_SESSION ? constraint_text(arguments[0]) : NULL) ?: "";
    const char *key = plan & BY_LOOKUP ? constraint_text(arguments[count - 1]) : NULL;
    Error error;
    int r = json_object_get(cursor->fetched, session) ? 0 : fetch(cursor, session, &error);

    const json_t *fetched = json_object_get(cursor->fetched, session);
    cursor->rows = key ? json_object_get(json_object_get(fetched, "lookup"), key) : json_object_get(fetched, "rows");
    cursor->row = 0;
    return table_report(base->pVtab, r, &error);
}

static int next_row(sqlite3_vtab_cursor *cursor)
{
    ((CatalogCursor *)cursor)->row++;
    return SQLITE_OK;
}

static int at_end(sqlite3_vtab_cursor *base)
{
    const CatalogCursor *cursor = (CatalogCursor *)base;
    return cursor->row >= json_array_size(cursor->rows);
}

static int read_column(sqlite3_vtab_cursor *base, sqlite3_context *context, int index)
{
    const CatalogCursor *cursor = (CatalogCursor *)base;
    const ViewColumn *column = &((ViewTable *)base->pVtab)->view->columns[index];
    const json_t *row = json_array_get(cursor->rows, cursor->row);
    if (!text_equal(column->type, TYPE_TIME)) {
        result_from_json(context, json_object_get(row, column->name));
        return SQLITE_OK;
    }
    SCOPED(free) char *member = xasprintf("%s_ns", column->name);
    if (json_is_integer(json_object_get(row, member)))
        sqlite3_result_text(context, timestamp_format(json_get_integer(row, member)).text, -1, SQLITE_TRANSIENT);
    return SQLITE_OK;
}

const sqlite3_module catalog_module = TABLE_MODULE(choose_plan);

/* The views that say what a store holds. A cursor's first scan streams just the rows that it asks for, as `targets` can
 * have millions. If a join comes back for more, the cursor copies the rows once and looks them up from then on. */
#include "lib/map.h"
#include "lib/text.h"
#include "sql/catalog_copy.h"
#include "sql/table.h"

/* A plan's arguments come in this order. */
enum {
    BY_SESSION = 1,
    BY_SCOPE = 2,
    BY_LOOKUP = 4,
};

typedef struct {
    sqlite3_vtab_cursor base;
    bool has_scanned, at_end;

    /* The first scan. */
    ReplyStream stream;
    json_t *reply;
    size_t next_row;
    const json_t *row;

    /* Later ones. */
    Map copies; /* By the session and scope that were asked for. */
    Strings copy_names;
    CatalogCopy *copy; /* The one that is being read. */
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
    int scope = find_equality(info, view, "scope");
    if (scope >= 0) {
        info->idxNum |= BY_SCOPE;
        info->aConstraintUsage[scope].argvIndex = ++arguments;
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
    *ret = xcalloc(1, sizeof(CatalogCursor));
    return SQLITE_OK;
}

static int close_cursor(sqlite3_vtab_cursor *base)
{
    CatalogCursor *cursor = (CatalogCursor *)base;
    reply_stream_close(&cursor->stream);
    json_decref(cursor->reply);
    MAP_FOREACH (entry, &cursor->copies)
        catalog_copy_free(entry->value);
    map_done(&cursor->copies);
    strings_done(&cursor->copy_names);
    free(cursor);
    return SQLITE_OK;
}

/* Each is NULL for all. */
typedef struct {
    const char *session, *scope, *key;
} CatalogFilter;

static int call_catalog(const ViewTable *table, CatalogFilter filter, ReplyStream *stream, Error *error)
{
    json_t *parameters = json_pack("{ss}", "view", table->view->name);
    if (filter.session)
        json_object_set_new(parameters, "session", json_text(filter.session));
    if (filter.scope)
        json_object_set_new(parameters, "scope", json_text(filter.scope));
    if (filter.key && text_equal(table->view->lookup, "target"))
        json_object_set_new(parameters, "target", json_text(filter.key));
    return reply_stream_open(table->source, "Catalog", parameters, stream, error);
}

static int make_copy(const ViewTable *table, CatalogFilter filter, CatalogCopy **ret, Error *error)
{
    SCOPED(reply_stream_close) ReplyStream stream = {0};
    int r = call_catalog(table, (CatalogFilter){.session = filter.session, .scope = filter.scope}, &stream, error);
    if (r < 0)
        return r;
    return catalog_copy_new(table->view, &stream, ret, error);
}

static int look_up(CatalogCursor *cursor, CatalogFilter filter, Error *error)
{
    const char *scope = filter.scope ?: "", *session = filter.session ?: "";
    SCOPED(free) char *name = xasprintf("%d%d%zu %s%s", !filter.session, !filter.scope, strlen(scope), scope, session);
    cursor->copy = map_get_named(&cursor->copies, name);
    if (!cursor->copy) {
        int r = make_copy((ViewTable *)cursor->base.pVtab, filter, &cursor->copy, error);
        if (r < 0)
            return r;
        const char *kept = *ARRAY_PUSH(cursor->copy_names, STEAL(name));
        map_put_named(&cursor->copies, kept, cursor->copy);
    }
    catalog_copy_select(cursor->copy, filter.key);
    return 0;
}

/* Returns 1 at a row, and 0 after the last. */
static int next_streamed_row(CatalogCursor *cursor, Error *error)
{
    while (cursor->next_row >= json_array_size(json_object_get(cursor->reply, "rows"))) {
        json_decref(STEAL(cursor->reply));
        cursor->next_row = 0;
        int r = reply_stream_next(&cursor->stream, &cursor->reply, error);
        if (r <= 0)
            return r;
    }
    cursor->row = json_array_get(json_object_get(cursor->reply, "rows"), cursor->next_row++);
    return 1;
}

static int next_row(sqlite3_vtab_cursor *base)
{
    CatalogCursor *cursor = (CatalogCursor *)base;
    Error error;
    int r;
    if (cursor->copy)
        r = catalog_copy_next(cursor->copy, &error);
    else
        r = next_streamed_row(cursor, &error);
    cursor->at_end = r <= 0;
    return table_report(base->pVtab, r, &error);
}

static CatalogFilter read_arguments(int plan, sqlite3_value **arguments)
{
    CatalogFilter filter = {0};
    if (plan & BY_SESSION)
        filter.session = constraint_text(*arguments++);
    if (plan & BY_SCOPE)
        filter.scope = constraint_text(*arguments++);
    if (plan & BY_LOOKUP)
        filter.key = constraint_text(*arguments);
    return filter;
}

static int start_scan(sqlite3_vtab_cursor *base, int plan, const char *unused, int count, sqlite3_value **arguments)
{
    (void)unused, (void)count;
    CatalogCursor *cursor = (CatalogCursor *)base;
    CatalogFilter filter = read_arguments(plan, arguments);
    reply_stream_close(&cursor->stream);

    Error error;
    int r;
    if (cursor->has_scanned)
        r = look_up(cursor, filter, &error);
    else
        r = call_catalog((ViewTable *)base->pVtab, filter, &cursor->stream, &error);
    cursor->has_scanned = true;
    if (r < 0)
        return table_report(base->pVtab, r, &error);
    return next_row(base);
}

static int at_end(sqlite3_vtab_cursor *cursor)
{
    return ((CatalogCursor *)cursor)->at_end;
}

static int read_column(sqlite3_vtab_cursor *base, sqlite3_context *context, int index)
{
    const CatalogCursor *cursor = (CatalogCursor *)base;
    if (cursor->copy) {
        sqlite3_result_value(context, catalog_copy_value(cursor->copy, index));
        return SQLITE_OK;
    }
    SCOPED(json_decref) json_t *cell = catalog_cell(&((ViewTable *)base->pVtab)->view->columns[index], cursor->row);
    result_from_json(context, cell);
    return SQLITE_OK;
}

const sqlite3_module catalog_module = TABLE_MODULE(choose_plan);

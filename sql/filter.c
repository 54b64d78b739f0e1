#include "sql/filter.h"

#include <math.h>

#include "lib/text.h"
#include "proto/terms.h"
#include "sql/times.h"

/* For the planner, in rows. A scan has a price however little it finds, so it is better outside a join than inside. */
#define ALL_ROWS 1e9
#define SCAN_COST 1e5

static const char *operator_text(int op)
{
    switch (op) {
    case SQLITE_INDEX_CONSTRAINT_EQ:
        return "=";
    case SQLITE_INDEX_CONSTRAINT_GE:
        return ">=";
    case SQLITE_INDEX_CONSTRAINT_GT:
        return ">";
    case SQLITE_INDEX_CONSTRAINT_LE:
        return "<=";
    case SQLITE_INDEX_CONSTRAINT_LT:
        return "<";
    default:
        return NULL;
    }
}

/* By how much a term divides the work, or 0 if it cannot be used. */
static double gain_of(int column, int op)
{
    bool equal = op == SQLITE_INDEX_CONSTRAINT_EQ;
    switch (column) {
    case SAMPLE_TIME:
    case SAMPLE_TIME_NS:
        if (equal)
            return 1e4;
        return operator_text(op) ? 30 : 0;
    case SAMPLE_TARGET:
        return equal ? 100 : 0;
    case SAMPLE_SESSION:
    case SAMPLE_NAME:
        return equal ? 10 : 0;
    case SAMPLE_SCOPE:
        return equal ? 2 : 0;
    default:
        return 0;
    }
}

int filter_plan(sqlite3_vtab *table, sqlite3_index_info *info)
{
    sqlite3_str *plan = sqlite3_str_new(NULL);
    double rows = ALL_ROWS;
    for (int i = 0, terms = 0; i < info->nConstraint; i++) {
        int column = info->aConstraint[i].iColumn, op = info->aConstraint[i].op;
        double gain = gain_of(column, op);
        if (gain == 0 || !constraint_is_plain(info, i, column == SAMPLE_TIME ? TIME_COLLATION : "BINARY"))
            continue;
        sqlite3_str_appendf(plan, "%s%s%s", terms > 0 ? " " : "", ((ViewTable *)table)->view->columns[column].name,
                            operator_text(op));
        info->aConstraintUsage[i].argvIndex = ++terms;
        /* SQLite checks the other terms again. This one is met exactly, and would be parsed anew for each row. */
        info->aConstraintUsage[i].omit = column == SAMPLE_TIME;
        rows /= gain;
    }
    info->idxStr = sqlite3_str_finish(plan);
    info->needToFreeIdxStr = true;
    info->estimatedRows = MAX(rows, 1);
    info->estimatedCost = SCAN_COST + rows;
    return SQLITE_OK;
}

typedef struct {
    const ViewTable *table;
    json_t *parameters;
    ScopeSet scopes;
    int64_t first_ns, last_ns;
} Filter;

/* The rows whose time equals the value are those from `from_ns` up to, but not including, `to_ns`. */
static void bound_time(Filter *filter, const char *op, int64_t from_ns, int64_t to_ns)
{
    if (op[0] != '<')
        filter->first_ns = MAX(filter->first_ns, text_equal(op, ">") ? to_ns : from_ns);
    if (op[0] != '>')
        filter->last_ns = MIN(filter->last_ns, (text_equal(op, "<") ? from_ns : to_ns) - 1);
}

static int64_t floor_to_ms(int64_t ns)
{
    return ns - (ns % NS_PER_MS + NS_PER_MS) % NS_PER_MS;
}

static int add_time(Filter *filter, const char *op, sqlite3_value *value, Error *error)
{
    if (sqlite3_value_type(value) != SQLITE_TEXT)
        return error_set(error, ERROR_USAGE,
                         "'time' is text, such as '2026-03-01T03:10:00Z' or '@1772334600'; compare numbers with "
                         "'time_ns'");
    int64_t ns;
    int r = times_parse((const char *)sqlite3_value_text(value), &ns, error);
    if (r == 0) /* The column shows whole milliseconds. */
        bound_time(filter, op, floor_to_ms(ns + NS_PER_MS - 1), floor_to_ms(ns) + NS_PER_MS);
    return r;
}

static int add_time_ns(Filter *filter, const char *op, sqlite3_value *value, Error *error)
{
    int type = sqlite3_value_numeric_type(value);
    if (type != SQLITE_INTEGER && type != SQLITE_FLOAT)
        return error_set(error, ERROR_USAGE, "'time_ns' is nanoseconds since 1970; compare text with 'time'");
    long double ns = type == SQLITE_INTEGER ? (long double)sqlite3_value_int64(value) : sqlite3_value_double(value);
    ns = fmaxl(fminl(ns, 9e18L), -9e18L);
    bound_time(filter, op, ceill(ns), floorl(ns) + 1);
    return 0;
}

static void add_scope(Filter *filter, const char *name)
{
    for (Scope scope = 0; scope < SCOPE_COUNT; scope++) {
        if (!text_equal(scope_names[scope], name)) {
            filter->scopes &= ~SCOPE_BIT(scope);
        } else if (scope != SCOPE_SYSTEM && scope_divides_machine(scope) && scope != filter->table->view->part) {
            SCOPED(free) char *hint = xasprintf("the rows of each %1$s are in the view %1$s_samples", name);
            filter->table->source->note(hint);
        } else if (scope == SCOPE_PROCESS && filter->table->view->minutes) {
            filter->table->source->note("the view minutes has commands, and the rows of each process are in samples");
        }
    }
}

static int add_term(Filter *filter, const char *term, sqlite3_value *value, Error *error)
{
    const char *op = term + strcspn(term, "<=>");
    SCOPED(free) char *column = xstrndup(term, op - term);
    if (sqlite3_value_type(value) == SQLITE_NULL) {
        filter->scopes = 0;
        return 0;
    }
    if (text_equal(column, "time"))
        return add_time(filter, op, value, error);
    if (text_equal(column, "time_ns"))
        return add_time_ns(filter, op, value, error);
    const char *text = constraint_text(value);
    if (text && text_equal(column, "scope"))
        add_scope(filter, text);
    else if (text)
        json_object_set_new(filter->parameters, column, json_text(text));
    return 0;
}

int filter_parameters(const ViewTable *table, const char *plan, sqlite3_value **values, json_t **ret, Error *error)
{
    SCOPED(json_decref) json_t *parameters = json_object();
    Filter filter = {table, parameters, sql_view_scopes(table->view), INT64_MIN, INT64_MAX};
    SCOPED(strings_done) Strings terms = {0};
    strings_split(&terms, plan ?: "", " ");
    for (size_t i = 0; i < terms.count; i++) {
        int r = add_term(&filter, terms.items[i], values[i], error);
        if (r < 0)
            return r;
    }
    json_t *scopes = json_array();
    for (Scope scope = 0; scope < SCOPE_COUNT; scope++)
        if (filter.scopes & SCOPE_BIT(scope))
            json_array_append_new(scopes, json_string(scope_names[scope]));
    json_object_update_new(parameters,
                           json_pack("{so sI sI sb}", "scopes", scopes, "first_ns", (json_int_t)filter.first_ns,
                                     "last_ns", (json_int_t)filter.last_ns, "minutes", table->view->minutes));
    *ret = STEAL(parameters);
    return 0;
}

/* The totals over the whole range: one for everything, a table of targets, and a table for each kind of device. */
#include <math.h>

#include "client/display/column_facts.h"
#include "client/report/report.h"
#include "client/session.h"
#include "lib/ancestor.h"
#include "lib/clock.h"
#include "lib/text.h"

#define MAX_ROWS 2000
#define MAX_TABLE_VALUES 100000

static const SheetLimits one_record = {1, SIZE_MAX, .truncates = true};

static void choose_order(const Report *report, Scope by, json_t *select)
{
    if (json_object_get(select, "sort") || !scope_infos[by].runs_tasks || report_names_series(report))
        return;
    /* Ancestors must not take the few places that --top leaves. */
    bool own = by == SCOPE_CGROUP && json_object_get(select, "top") && !json_object_get(select, "cgroups");
    const char *work = layout_work_column(session_latest_layout(report->shown), own);
    if (work)
        json_object_set_new(select, "sort", json_string(work));
}

static int add_table(Report *report, Scope by, Error *error)
{
    SCOPED(json_decref) json_t *select = report_select(report, by);
    json_object_set(select, "sort", json_object_get(report->asked, "sort"));
    json_object_set(select, "top", json_object_get(report->asked, "top"));
    choose_order(report, by, select);
    SheetLimits limits = {MAX_ROWS, MAX_TABLE_VALUES, .truncates = true};
    /* Tasks come and go without bound, and only with `top` does the daemon forget them. One more row than the table
     * holds shows whether there are others. */
    if (scope_infos[by].runs_tasks) {
        json_int_t top = json_get_integer(select, "top");
        limits.max_records = top > 0 ? MIN(top, MAX_ROWS) : MAX_ROWS;
        if (top > 0 || !json_object_get(select, "top")) /* Otherwise the daemon refuses it. */
            json_object_set_new(select, "top", json_integer(limits.max_records + 1));
    }
    return report_add_sheet(report, "table", select, limits, error);
}

int gather_default_table(Report *report, Error *error)
{
    for (Scope scope = 0; scope < SCOPE_COUNT; scope++) {
        if (!scope_infos[scope].runs_tasks)
            continue;
        int r = add_table(report, scope, error);
        if (r != ERROR_USAGE)
            return r;
    }
    bool ranked = json_object_get(report->asked, "sort") || json_object_get(report->asked, "top");
    if (!ranked)
        return ERROR_USAGE;
    return add_table(report, SCOPE_CPU, error);
}

int gather_totals(Report *report, Error *error)
{
    Scope by = SCOPE_COUNT;
    int r = select_read_scope(report->asked, &by, error);
    if (r < 0)
        return r;
    SCOPED(json_decref) json_t *select = report_select(report, SCOPE_SYSTEM);
    int total = report_add_sheet(report, "total", select, one_record, error);
    if (unless_absent(total) < 0 || by == SCOPE_SYSTEM)
        return total;
    if (by != SCOPE_COUNT)
        return add_table(report, by, error);

    Error table_error;
    r = gather_default_table(report, &table_error);
    if (r == ERROR_USAGE)
        return total;
    if (r < 0)
        *error = table_error;
    return r;
}

int gather_devices(Report *report, Error *error)
{
    json_t *sheets = json_array();
    json_object_set_new(report->data, "devices", sheets);
    ScopeSet scopes = select_device_scopes(report->asked, report->shown);
    for (Scope scope = 0; scope < SCOPE_COUNT; scope++) {
        if (!(scopes & SCOPE_BIT(scope)))
            continue;
        SCOPED(json_decref) json_t *select = report_select(report, scope), *sheet = NULL;
        SheetLimits limits = {MAX_ROWS, MAX_TABLE_VALUES, .truncates = true};
        int r = sheet_query_if_present(&report->source, select, limits, &sheet, error);
        if (r < 0)
            return r;
        if (sheet)
            json_array_append(sheets, sheet);
    }
    return 0;
}

/* The row "(other)". Summing the cgroups that a table lacks would mean reading them all, so it is what the listed ones
 * leave of the whole. */

typedef struct {
    const json_t *table;
    const json_t *whole; /* A sheet whose one record includes every selected cgroup. */
    bool *is_parent;     /* For each row: whether another row is below it. */
    bool *is_nested;     /* Whether it is below another row. */
} Remainder;

/* `parent_column` gives a parent's value without its children's. If it is NULL, only the outermost rows count. */
static Value subtract_rows(const Remainder *remainder, const char *column, const char *parent_column)
{
    Value rest = sheet_value(remainder->whole, column, 0);
    for (size_t row = 0; value_has_number(&rest) && row < sheet_target_count(remainder->table); row++) {
        if (!parent_column && remainder->is_nested[row])
            continue;
        bool own = parent_column && remainder->is_parent[row];
        Value listed = sheet_value(remainder->table, own ? parent_column : column, row);
        if (!value_has_number(&listed))
            continue;
        rest.real = fmax(rest.real - listed.real, 0);
        rest.quality = MAX(rest.quality, listed.quality);
    }
    return rest;
}

static Value other_value(const Remainder *remainder, const json_t *column, bool has_parents)
{
    const char *name = json_get_string(column, "name"), *clock = json_get_string(remainder->table, "clock");
    bool count = text_equal(json_get_string(column, "kind"), "count");
    if (clock && column_is(name, TRAIT_CPU_USE)) {
        Value time = subtract_rows(remainder, clock, json_get_string(remainder->table, "own_time"));
        if (!count)
            time.real /= sheet_seconds(remainder->whole, 0) * NS_PER_S;
        return time;
    }
    /* A parent's other counts include its unlisted children's, which would then be in two rows. */
    if (count && !has_parents && !column_is(name, TRAIT_SHARE))
        return subtract_rows(remainder, name, NULL);
    return (Value){0};
}

static json_t *describe_other(const json_t *table, const json_t *whole, bool whole_is_root)
{
    size_t rows = sheet_target_count(table);
    SCOPED(free) bool *is_parent = sheet_find_parents(table), *is_nested = xcalloc(rows + 1, sizeof(bool));
    SCOPED(map_done) Map listed = {0};
    for (size_t row = 0; row < rows; row++)
        map_put_named(&listed, sheet_target_name(table, row), &is_nested[row]);
    bool has_parents = whole_is_root;
    for (size_t row = 0; row < rows; row++) {
        const char *path = sheet_target_name(table, row);
        is_nested[row] = ancestor_find(&listed, path) || (map_get_named(&listed, "/") && !path_is_root(path));
        has_parents |= is_parent[row];
    }

    Remainder remainder = {table, whole, is_parent, is_nested};
    json_t *values = json_object(), *column;
    size_t i;
    json_array_foreach (json_object_get(table, "columns"), i, column) {
        Value value = other_value(&remainder, column, has_parents);
        if (value_has_number(&value))
            json_object_set_new(values, json_get_string(column, "name"),
                                sheet_describe_value(value, json_get_string(column, "unit")));
    }
    return values;
}

/* Leaves `ret` NULL if the session does not count it. */
static int query_root(Report *report, json_t **ret, Error *error)
{
    SCOPED(json_decref) json_t *select = report_select(report, SCOPE_CGROUP);
    json_object_set_new(select, "cgroups", json_pack("[s]", "/"));
    int r = sheet_query_if_present(&report->source, select, one_record, ret, error);
    return r == ERROR_UNKNOWN_NAME ? 0 : r;
}

int gather_other_row(Report *report, Error *error)
{
    json_t *table = json_object_get(report->data, "table");
    if (sheet_scope(table) != SCOPE_CGROUP || json_get_integer(table, "left_out") == 0)
        return 0;
    SCOPED(json_decref) json_t *root = NULL;
    int r = 0;
    if (!json_object_get(report->asked, "cgroups"))
        r = query_root(report, &root, error);
    if (r < 0)
        return r;
    /* In a recording without own use the root's clock counts idle time, as the machine's does. */
    if (root ? !json_get_string(root, "own_use") : json_get_bool(report->data, "whole_machine"))
        return 0;
    const json_t *whole = root ? root : json_object_get(report->data, "total");
    return json_object_set_new(table, "other", describe_other(table, whole, /* whole_is_root */ root != NULL));
}

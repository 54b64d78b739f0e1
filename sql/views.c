#include "sql/views.h"

#include "lib/text.h"
#include "proto/terms.h"
#include "sql/table.h"
#include "sql/times.h"

static const ViewColumn sample_columns[SAMPLE_COLUMN_COUNT + 1] = {
    [SAMPLE_SESSION] = {"session", "TEXT"},   [SAMPLE_TIME] = {"time", TYPE_TIME},
    [SAMPLE_SECONDS] = {"seconds", "REAL"},   [SAMPLE_SCOPE] = {"scope", "TEXT"},
    [SAMPLE_TARGET] = {"target", "TEXT"},     [SAMPLE_NAME] = {"name", "TEXT"},
    [SAMPLE_VALUE] = {"value", "NUMERIC"},    [SAMPLE_UNIT] = {"unit", "TEXT"},
    [SAMPLE_COVERAGE] = {"coverage", "REAL"}, [SAMPLE_QUALITY] = {"quality", "TEXT"},
    [SAMPLE_KIND] = {"kind", "TEXT"},         [SAMPLE_LABEL] = {"label", "TEXT"},
    [SAMPLE_PHASE] = {"phase", "TEXT"},       [SAMPLE_TIME_NS] = {"time_ns", "INTEGER"},
};

static const ViewColumn session_columns[] = {
    {"session", "TEXT"},  {"state", "TEXT"},         {"started", TYPE_TIME},  {"ended", TYPE_TIME},
    {"interval", "REAL"}, {"owner", "INTEGER"},      {"standing", "INTEGER"}, {"reason", "TEXT"},
    {"hostname", "TEXT"}, {"kernel", "TEXT"},        {"model", "TEXT"},       {"spec", "TEXT"},
    {"notes", "TEXT"},    {"started_ns", "INTEGER"}, {"ended_ns", "INTEGER"}, {0},
};

static const ViewColumn target_columns[] = {
    {"session", "TEXT"}, {"scope", "TEXT"},   {"target", "TEXT"},
    {"label", "TEXT"},   {"aliases", "TEXT"}, {"socket", "INTEGER"},
    {"node", "INTEGER"}, {"core", "INTEGER"}, {0},
};

static const ViewColumn event_columns[] = {
    {"session", "TEXT"},    {"name", "TEXT"},        {"kind", "TEXT"},        {"unit", "TEXT"},
    {"expression", "TEXT"}, {"description", "TEXT"}, {"unsupported", "TEXT"}, {0},
};

static const ViewColumn mark_columns[] = {
    {"session", "TEXT"}, {"time", TYPE_TIME}, {"text", "TEXT"}, {"time_ns", "INTEGER"}, {0},
};

static const ViewColumn process_columns[] = {
    {"session", "TEXT"},
    {"target", "TEXT"},
    {"cgroup", "TEXT"},
    {"command", "TEXT"},
    {"pid", "INTEGER"},
    {"parent", "INTEGER"},
    {"uid", "INTEGER"},
    {"executable", "TEXT"},
    {"started", TYPE_TIME},
    {"ended", TYPE_TIME},
    {"exit_status", "INTEGER"},
    {"signal", "INTEGER"},
    {"oom_killed", "INTEGER"},
    {"command_line", "TEXT"},
    {"started_ns", "INTEGER"},
    {"ended_ns", "INTEGER"},
    {0},
};

static const ViewColumn timeline_columns[] = {
    {"session", "TEXT"},
    {"time", TYPE_TIME},
    {"kind", "TEXT"},
    {"text", "TEXT"},
    {"details", "TEXT"},
    {"time_ns", "INTEGER"},
    {0},
};

#define SAMPLES sample_columns, "session, time_ns, seconds, scope, target, name, kind", .of_values = true

/* Each way to divide the machine has a view of its own, so that a sum never counts the machine twice. */
const SqlView views[] = {
    {"samples", SAMPLES, .part = SCOPE_SYSTEM},
    {"minutes", SAMPLES, .part = SCOPE_SYSTEM, .minutes = true},
    {"socket_samples", SAMPLES, .part = SCOPE_SOCKET},
    {"node_samples", SAMPLES, .part = SCOPE_NODE},
    {"core_samples", SAMPLES, .part = SCOPE_CORE},
    {"cpu_samples", SAMPLES, .part = SCOPE_CPU},
    {"sessions", session_columns, "session", .lookup = "session", .usual_rows = 10},
    {"targets", target_columns, "session, scope, target", .lookup = "target", .usual_rows = 5000},
    {"events", event_columns, "session, name, kind", .lookup = "name", .usual_rows = 200},
    {"marks", mark_columns, "session, time_ns, text", .lookup = "text", .usual_rows = 10},
    {"processes", process_columns, "session, target, started_ns", .lookup = "target", .usual_rows = 100000},
    {"timeline", timeline_columns, "session, time_ns, kind, text", .lookup = "kind", .usual_rows = 20},
    {0},
};

const SqlView *sql_view_find(const char *name)
{
    const SqlView *view = views;
    while (view->name && !text_equal(view->name, name))
        view++;
    return view->name ? view : NULL;
}

ScopeSet sql_view_scopes(const SqlView *view)
{
    ScopeSet scopes = SCOPE_BIT(view->part) | (view->part == SCOPE_SYSTEM ? scopes_with_role(LISTS_TARGETS) : 0);
    /* Rollups keep no processes. */
    return view->minutes ? scopes & ~SCOPE_BIT(SCOPE_PROCESS) : scopes;
}

char *sql_view_declare_columns(const SqlView *view, bool plain)
{
    const char *time_type = plain ? "TEXT" : "TEXT COLLATE " TIME_COLLATION;
    SCOPED(strings_done) Strings parts = {0};
    for (const ViewColumn *column = view->columns; column->name; column++)
        strings_add_unique(&parts, "%s %s", column->name,
                           text_equal(column->type, TYPE_TIME) ? time_type : column->type);
    return strings_join(&parts, ", ");
}

int views_install(sqlite3 *sql, ViewSource *source, void (*release)(void *source))
{
    int result = sqlite3_create_module_v2(sql, "pmud_samples", &samples_module, source, release);
    if (result == SQLITE_OK)
        result = sqlite3_create_module_v2(sql, "pmud_catalog", &catalog_module, source, NULL);
    if (result == SQLITE_OK)
        result = times_install(sql);
    for (const SqlView *view = views; result == SQLITE_OK && view->name; view++) {
        SCOPED(free)
        char *statement = xasprintf("CREATE VIRTUAL TABLE temp.%1$s USING pmud_%2$s(%1$s)", view->name,
                                    view->of_values ? "samples" : "catalog");
        result = sqlite3_exec(sql, statement, NULL, NULL, NULL);
    }
    return result;
}

#include <inttypes.h>
#include <math.h>

#include "client/database.h"
#include "client/display/json.h"
#include "client/display/table.h"
#include "lib/buffer.h"
#include "lib/log.h"

/* A long table is aligned in parts, so that memory does not grow with it. */
#define ROWS_ALIGNED_TOGETHER 10000

static bool is_number(sqlite3_stmt *row, int column)
{
    int type = sqlite3_column_type(row, column);
    return type == SQLITE_INTEGER || type == SQLITE_FLOAT;
}

/* NULL for NULL, and a blob in hexadecimal. */
static char *cell_text(sqlite3_stmt *row, int column)
{
    if (sqlite3_column_type(row, column) != SQLITE_BLOB)
        return xstrdup((const char *)sqlite3_column_text(row, column));
    const uint8_t *bytes = sqlite3_column_blob(row, column);
    size_t size = sqlite3_column_bytes(row, column);
    char *text = xcalloc(size + 1, 2);
    for (size_t i = 0; i < size; i++)
        snprintf(text + 2 * i, 3, "%02X", bytes[i]);
    return text;
}

/* This and print_as_json() are given the result of the first sqlite3_step(), and return that of the last. */
static int print_as_table(sqlite3_stmt *row, int result)
{
    int columns = sqlite3_column_count(row);
    SCOPED(free) char *alignments = memset(xcalloc(columns + 1, 1), 'l', columns);
    SCOPED(table_free) Table *table = table_new(alignments);
    for (int i = 0; i < columns; i++)
        table_add(table, "%s", sqlite3_column_name(row, i));
    for (size_t count = 1; result == SQLITE_ROW && !ferror(stdout); result = sqlite3_step(row), count++) {
        for (int i = 0; i < columns; i++) {
            if (is_number(row, i))
                alignments[i] = 'r';
            SCOPED(free) char *text = cell_text(row, i);
            table_add(table, "%s", text ?: "");
        }
        if (count % ROWS_ALIGNED_TOGETHER == 0) {
            table_print(table, stdout);
            table_free(EXCHANGE(table, table_new(alignments)));
        }
    }
    table_print(table, stdout);
    return result;
}

static void add_member(Buffer *line, sqlite3_stmt *row, int column)
{
    buffer_add_json(line, sqlite3_column_name(row, column));
    buffer_add(line, ": ");
    bool number = is_number(row, column);
    SCOPED(free) char *text = cell_text(row, column);
    if (number)
        buffer_add(line, isfinite(sqlite3_column_double(row, column)) ? text : "null");
    else
        buffer_add_json(line, text);
}

static int print_as_json(sqlite3_stmt *row, int result)
{
    SCOPED(buffer_done) Buffer line = {0};
    bool empty = true;
    for (; result == SQLITE_ROW && !ferror(stdout); result = sqlite3_step(row), line.count = 0) {
        buffer_add(&line, empty ? "[\n  {" : ",\n  {");
        empty = false;
        for (int i = 0; i < sqlite3_column_count(row); i++) {
            buffer_add(&line, i > 0 ? ", " : "");
            add_member(&line, row, i);
        }
        buffer_add_char(&line, '}');
        fwrite(line.items, 1, line.count, stdout);
    }
    /* After a failure the array stays open, so that no program takes it for the whole answer. */
    puts(result != SQLITE_DONE ? "" : empty ? "[]" : "\n]");
    return result;
}

static int run_statements(Database *database, const char *text, bool json, Error *error)
{
    size_t statements = 0, tables = 0;
    while (*text) {
        SCOPED(sqlite3_finalize) sqlite3_stmt *statement = NULL;
        if (sqlite3_prepare_v2(database->sql, text, -1, &statement, &text) != SQLITE_OK)
            return database_failure(database, error);
        if (!statement)
            continue;
        statements++;
        int result = sqlite3_step(statement);
        if (sqlite3_column_count(statement) > 0 && (result == SQLITE_ROW || result == SQLITE_DONE)) {
            if (!json && tables > 0)
                putchar('\n');
            tables++;
            if (json)
                result = print_as_json(statement, result);
            else
                result = print_as_table(statement, result);
        }
        if (result != SQLITE_DONE && result != SQLITE_ROW)
            return database_failure(database, error);
    }
    return statements > 0 ? 0 : error_set(error, ERROR_USAGE, "the statement is empty; try 'SELECT * FROM sessions'");
}

static void print_views(bool json)
{
    SCOPED(table_free) Table *table = table_new("ll");
    SCOPED(json_decref) json_t *by_name = json_object();
    for (const SqlView *view = views; view->name; view++) {
        SCOPED(strings_done) Strings names = {0};
        for (const ViewColumn *column = view->columns; column->name; column++)
            strings_add(&names, column->name);
        SCOPED(free) char *list = strings_join(&names, ", ");
        table_add_field(table, view->name, "%s", list);
        json_object_set_new(by_name, view->name, json_from_strings(&names));
    }
    if (json)
        print_json(by_name);
    else
        table_print(table, stdout);
}

static int run_sql(const Invocation *invocation, Error *error)
{
    bool lists_views = json_get_bool(invocation->options, "views");
    if (lists_views == (invocation->argument_count > 0))
        return error_set(error, ERROR_USAGE, "give either a statement or --views; usage: pmuctl sql STATEMENT");
    if (lists_views) {
        print_views(invocation->json);
        return 0;
    }
    SCOPED(free) char *piped = NULL;
    if (strcmp(invocation->arguments[0], "-") == 0 && getdelim(&piped, &(size_t){0}, '\0', stdin) < 0)
        return error_set(error, ERROR_USAGE, "standard input holds no statement");

    SCOPED(database_close) Database database = {0};
    int r = database_open(&database, invocation->client, "", error);
    if (r == 0)
        r = run_statements(&database, piped ?: invocation->arguments[0], invocation->json, error);
    const ScanEffort *effort = &database.source.effort;
    if (r == 0 && json_get_bool(invocation->options, "stats") && fflush(stdout) == 0)
        log_info("read from the store: scans %" PRId64 ", intervals %" PRId64 ", stored samples %" PRId64,
                 effort->scans, effort->intervals, effort->samples);
    return r;
}

static const Option sql_options[] = {
    {"views", 0, OPTION_FLAG, NULL, "List the views and their columns"},
    {"stats", 0, OPTION_FLAG, NULL, "Say on standard error how much of the store was read"},
    {0},
};

static const Command command_sql = {
    .name = "sql",
    .usage = "STATEMENT",
    .summary = "Ask the store in SQL; - reads the statement from standard input",
    .examples = "pmuctl sql --views\n"
                "pmuctl sql \"SELECT target, sum(value) FROM samples WHERE name = 'page-faults' AND time > '-1h'"
                " GROUP BY 1\"",
    .max_arguments = 1,
    .options = {sql_options},
    .private_use = PRIVATE_READS,
    .run = run_sql,
};
REGISTER_COMMAND(command_sql);

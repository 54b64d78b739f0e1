/* One session's part of the views, as plain tables that any SQLite can read. */
#include <fcntl.h>
#include <sys/stat.h>

#include "client/database.h"
#include "client/formats/format.h"
#include "client/overwrite.h"
#include "lib/environment.h"
#include "lib/text.h"

static const char *const copied_whole[] = {"sessions", "events", "marks", "timeline"};

static int run_script(Database *database, Error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *script = sqlite3_vmprintf(format, arguments);
    va_end(arguments);
    int result = sqlite3_exec(database->sql, script, NULL, NULL, NULL);
    sqlite3_free(script);
    return result == SQLITE_OK ? 0 : database_failure(database, error);
}

static int create_table(Database *database, const char *view, Error *error)
{
    SCOPED(free) char *columns = sql_view_declare_columns(sql_view_find(view), /* plain */ true);
    return run_script(database, error, "CREATE TABLE main.%s (%s)", view, columns);
}

static int copy_rows(Database *database, const char *view, const char *session, const char *condition, Error *error)
{
    return run_script(database, error, "INSERT INTO main.%s SELECT * FROM temp.%s WHERE session = %Q AND %s", view,
                      view, session, condition);
}

static int copy_view(Database *database, const char *view, const char *session, const char *condition, Error *error)
{
    int r = create_table(database, view, error);
    if (r < 0)
        return r;
    return copy_rows(database, view, session, condition, error);
}

/* Commands and processes would multiply the file's size, so it has them only if --by asks for them. */
static int copy_usual_samples(Database *database, const char *session, Error *error)
{
    ScopeSet scopes = sql_view_scopes(sql_view_find("samples")) & ~SCOPE_BIT(SCOPE_COMMAND) & ~SCOPE_BIT(SCOPE_PROCESS);
    int r = create_table(database, "samples", error);
    for (Scope scope = 0; r == 0 && scope < SCOPE_COUNT; scope++) {
        SCOPED(free) char *condition = xasprintf("scope = '%s'", scope_names[scope]);
        if (scopes & SCOPE_BIT(scope))
            r = copy_rows(database, "samples", session, condition, error);
    }
    return r;
}

static int copy_views(Database *database, const char *session, const char *by, Error *error)
{
    int r = 0;
    for (size_t i = 0; r == 0 && i < LENGTH_OF(copied_whole); i++)
        r = copy_view(database, copied_whole[i], session, "1", error);
    if (r == 0)
        r = copy_view(database, "targets", session, text_equal(by, "command") ? "1" : "scope <> 'command'", error);
    if (r == 0 && database->query)
        r = copy_view(database, "samples", session, "1", error);
    else if (r == 0)
        r = copy_usual_samples(database, session, error);
    /* The plus keeps SQLite from asking pmud once for each target. */
    if (r == 0 && text_equal(by, "process"))
        r = copy_view(database, "processes", session, "+target IN (SELECT target FROM main.samples)", error);
    return r;
}

/* A scratch file is unlinked as soon as SQLite has it open, so that no signal can leave it behind. */
static int write_tables(const Export *export, const char *path, bool scratch, Error *error)
{
    Client *client = export->invocation->client;
    SCOPED(json_decref) json_t *shown = NULL;
    SCOPED(database_close) Database database = {0};
    int r = database_open(&database, client, path, error);
    if (scratch)
        unlink(path);
    if (r == 0)
        r = export_show(export, &shown, error);
    if (r < 0)
        return r;
    const char *session = json_get_string(json_object_get(shown, "session"), "name");
    if (json_object_size(export->select) > 0)
        database.query = json_pack("{ss sO}", "session", session, "select", export->select);

    /* The file gets its name only once it is whole, so it needs no journal. */
    r = run_script(&database, error, "PRAGMA main.journal_mode = OFF; PRAGMA main.synchronous = OFF; BEGIN");
    if (r == 0)
        r = copy_views(&database, session, json_get_string(export->select, "by"), error);
    if (r < 0)
        return r;
    return run_script(&database, error,
                      "CREATE INDEX main.samples_by_time ON samples (time);"
                      "CREATE INDEX main.samples_by_target ON samples (target, name, time);"
                      "CREATE INDEX main.samples_by_name ON samples (name, time); COMMIT");
}

static int copy_out(FILE *from, Output *output, Error *error)
{
    SCOPED(buffer_done) Buffer piece = {0};
    ARRAY_RESERVE(piece, 64 << 10);
    while (!feof(from)) {
        piece.count = fread(piece.items, 1, piece.capacity, from);
        if (ferror(from))
            return error_set(error, -errno, "cannot read the tables back: %m");
        int r = output_write(output, &piece, error);
        if (r < 0)
            return r;
    }
    return 0;
}

static int write_sqlite(const Export *export, Error *error)
{
    Output *output = export->output;
    if (isatty(fileno(output->stream)))
        return error_set(error, ERROR_USAGE, "a database is not text; name a file with -o");
    int r = overwrite_check(export->invocation->client, output->path ?: "/dev/stdout", error);
    if (r < 0)
        return r;
    /* Such a file may hold command lines. */
    struct stat status;
    int out = fileno(output->stream);
    if (text_equal(json_get_string(export->select, "by"), "process") && fstat(out, &status) == 0 &&
        S_ISREG(status.st_mode))
        fchmod(out, status.st_mode & S_IRWXU);
    if (output->temporary)
        return write_tables(export, output->temporary, /* scratch */ false, error);

    /* SQLite cannot write to a pipe. */
    SCOPED(free) char *scratch = xasprintf("%s/pmuctl-XXXXXX", environment_get("TMPDIR") ?: "/var/tmp");
    int fd = mkostemp(scratch, O_CLOEXEC);
    if (fd < 0)
        return error_set(error, -errno, "cannot create %s: %m; name a file with -o", scratch);
    SCOPED(fclose) FILE *tables = fdopen(fd, "r");
    r = write_tables(export, scratch, /* scratch */ true, error);
    if (r < 0)
        return r;
    return copy_out(tables, output, error);
}

static const Format sqlite_format = {
    .name = "sqlite", .summary = "Plain tables that any SQLite can read", .write = write_sqlite};
REGISTER_FORMAT(sqlite_format);

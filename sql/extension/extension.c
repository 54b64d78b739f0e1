/* The views as a loadable extension. A thread answers each call as pmud would, so the rows are the same. */
#include <poll.h>
#include <sys/socket.h>

#include "lib/text.h"
#include "lib/thread.h"
#include "sql/extension/file_store.h"
#include "sql/extension/host.h"
#include "sql/views.h"
#include "views/views.h"

#define OLDEST_SQLITE 3035000

SQLITE_EXTENSION_INIT1

typedef struct {
    ViewSource source;
    char *path;
} FileSource;

typedef struct {
    const char *path;
    ViewMethod *method;
    json_t *parameters;
    int socket;
    pthread_t thread;
} ViewWorker;

static int send_reply(void *worker, const char *json, size_t length, bool continues)
{
    SCOPED(free)
    char *reply = xasprintf("{\"continues\":%s,\"parameters\":%.*s}", continues ? "true" : "false", (int)length, json);
    return varlink_write_parts(((ViewWorker *)worker)->socket, &(struct iovec){reply, strlen(reply) + 1}, 1);
}

static bool is_abandoned(void *worker)
{
    return poll(&(struct pollfd){.fd = ((ViewWorker *)worker)->socket}, 1, 0) > 0;
}

/* Whoever can read the file can read all that is in it. */
static bool may_see_all(void *worker, uid_t user)
{
    (void)worker, (void)user;
    return true;
}

static void *answer(void *context)
{
    ViewWorker *worker = context;
    ReplyWriter reply_writer = {
        .send = send_reply, .abandoned = is_abandoned, .may_see = may_see_all, .context = worker, .several = true};
    SCOPED(store_close) Store *store = NULL;
    Error error = {0};
    error.code = file_store_open(worker->path, &store, &error)
                     ?: worker->method(store, worker->parameters, &reply_writer, &error);
    if (error.code < 0)
        varlink_write(worker->socket, varlink_error_reply(&error));
    return NULL;
}

static void view_worker_free(ViewWorker *worker)
{
    close(worker->socket);
    json_decref(worker->parameters);
    free(worker);
}

DEFINE_SCOPED(ViewWorker, view_worker_free)

static int start_call(ViewSource *source, const char *method, json_t *parameters, void **ret_call, Error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set(error, -errno, "cannot make a socket for the rows: %m");
    SCOPED(close) int ours = ends[0];
    SCOPED(view_worker_free) ViewWorker *worker = xcalloc(1, sizeof(*worker));
    *worker = (ViewWorker){.path = ((FileSource *)source)->path,
                           .method = text_equal(method, "Samples") ? views_samples : views_catalog,
                           .parameters = json_deep_copy(parameters),
                           .socket = ends[1]};
    int r = thread_start(&worker->thread, "pmud-view", answer, worker);
    if (r < 0)
        return error_set(error, r, "cannot start a thread to read the store: %s", strerror(-r));
    *ret_call = STEAL(worker);
    return STEAL_FD(ours);
}

static void end_call(void *call)
{
    SCOPED(view_worker_free) ViewWorker *worker = call;
    shutdown(worker->socket, SHUT_RDWR); /* A child of the host may still hold the other end. */
    pthread_join(worker->thread, NULL);
}

static void log_note(const char *text)
{
    sqlite3_log(SQLITE_NOTICE, "pmud: %s", text);
}

/* Few hosts show SQLite's log, and a sum over the rows that are left would look whole. */
static void print_warning(const char *text)
{
    sqlite3_log(SQLITE_WARNING, "pmud: %s", text);
    fprintf(stderr, "pmud: %s\n", text);
}

static void release_source(void *source)
{
    free(((FileSource *)source)->path);
    free(source);
}

static int install(sqlite3 *sql, Error *error)
{
    if (sqlite3_libversion_number() < OLDEST_SQLITE || !sqlite3_threadsafe())
        return error_set(error, -ENOTSUP, "pmud's views need SQLite 3.35 or later, built with threads");
    if (sqlite3_table_column_metadata(sql, "temp", "cpu_samples", NULL, NULL, NULL, NULL, NULL, NULL) == SQLITE_OK)
        return 0; /* It is loaded already. */
    const char *path = sqlite3_db_filename(sql, "main");
    if (!path || !*path)
        return error_set(error, ERROR_USAGE, "open a store of pmud, or a copy of one, before loading its views");
    SCOPED(store_close) Store *store = NULL;
    int r = file_store_open(path, &store, error);
    if (r < 0)
        return r;

    FileSource *file = xcalloc(1, sizeof(*file));
    *file = (FileSource){.source = {.call = start_call, .hang_up = end_call, .note = log_note, .warn = print_warning},
                         .path = xstrdup(path)};
    if (views_install(sql, &file->source, release_source) != SQLITE_OK)
        return error_set(error, -EIO, "cannot add pmud's views: %s", sqlite3_errmsg(sql));
    return 0;
}

/* SQLite derives this name from the file's. */
__attribute__((visibility("default"))) int sqlite3_pmud_init(sqlite3 *sql, char **message,
                                                             const sqlite3_api_routines *routines);

int sqlite3_pmud_init(sqlite3 *sql, char **message, const sqlite3_api_routines *routines)
{
    SQLITE_EXTENSION_INIT2(routines)
    Error error;
    if (install(sql, &error) == 0)
        return SQLITE_OK;
    *message = sqlite3_mprintf("%s", error.message);
    return SQLITE_ERROR;
}

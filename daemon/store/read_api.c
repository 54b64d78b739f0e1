/* The store's functions that read. Each call has a connection of its own, so none waits for another. */
#include "store/file_lock.h"
#include "store/format.h"
#include "store/read_tables.h"
#include "store/scan.h"
#include "store/shared.h"

int read_connection_open(ReadConnection *connection, Store *store, Error *error)
{
    LOCK_SCOPE(&store->file_mutex);
    *connection = (ReadConnection){.store = store, .generation = store->generation};
    if (store->fd < 0)
        return 0;
    if (store->mode == STORE_SERVICE && file_has_moved(store->path, store->fd))
        return error_set(error, -EBADMSG, "it was removed or replaced");
    return format_open(store->path, &connection->db, error);
}

int read_connection_close(ReadConnection *connection, int result, Error *error)
{
    Store *store = connection->store;
    result = format_confirm(store->path, &connection->db, result, error);
    db_close(&connection->db);
    if (result != -EBADMSG)
        return MIN(result, 0);
    Error cause = error ? *error : (Error){.code = result, .message = "a reader found damage"};
    if (store->mode != STORE_SERVICE)
        return error_set(error, result, "the store %s is corrupt: %s", store->path, cause.message);

    pthread_mutex_lock(&store->mutex);
    if (connection->generation == store->generation)
        store->corruption = cause;
    pthread_mutex_unlock(&store->mutex);
    store_sync(store, NULL);
    return error_set(error, result,
                     "the store is corrupt (%s); pmud sets it aside and records on in a new one: see 'pmuctl status'",
                     cause.message);
}

int store_list_marks(Store *store, int64_t session, Marks *ret, Error *error)
{
    *ret = (Marks){0};
    ReadConnection connection;
    int r = read_connection_open(&connection, store, error);
    return read_connection_close(&connection, r > 0 ? read_marks(&connection.db, session, ret, error) : r, error);
}

int store_list_layouts(Store *store, int64_t session, Layouts *ret, Error *error)
{
    *ret = (Layouts){0};
    ReadConnection connection;
    int r = read_connection_open(&connection, store, error);
    return read_connection_close(&connection, r > 0 ? read_layouts(&connection.db, session, ret, error) : r, error);
}

int store_list_stretches(Store *store, const Scan *scan, unsigned kinds, Stretches *ret, Error *error)
{
    *ret = (Stretches){0};
    ReadConnection connection;
    int r = read_connection_open(&connection, store, error);
    return read_connection_close(&connection, r > 0 ? read_stretches(&connection.db, scan, kinds, ret, error) : r,
                                 error);
}

/* A visitor's failure says nothing about the store, whatever its code, so it is kept apart. */
typedef struct {
    int (*visit)(void *context, Target *target);
    void *context;
    int result;
} TargetVisitor;

static int visit_target(void *context, Target *target)
{
    TargetVisitor *visitor = context;
    visitor->result = visitor->visit(visitor->context, target);
    return visitor->result < 0 ? -ECANCELED : 0;
}

int store_visit_targets(Store *store, const TargetSearch *search, Error *error)
{
    TargetVisitor visitor = {search->visit, search->context, 0};
    TargetSearch wrapped = *search;
    wrapped.visit = visit_target;
    wrapped.context = &visitor;
    ReadConnection connection;
    int r = read_connection_open(&connection, store, error);
    r = read_connection_close(&connection, r > 0 ? read_targets(&connection.db, &wrapped, error) : r, error);
    return visitor.result < 0 ? visitor.result : r;
}

int store_find_kinds(Store *store, int64_t session, int64_t since_ns, int64_t until_ns, KindSet *ret, Error *error)
{
    (void)since_ns, (void)until_ns;
    *ret = 0;
    ReadConnection connection;
    int r = read_connection_open(&connection, store, error);
    return read_connection_close(&connection, r > 0 ? read_kinds(&connection.db, session, ret, error) : r, error);
}

static int visit_frames(Db *db, const Scan *scan, int *visit_result, Error *error)
{
    SCOPED(cursor_close) Cursor *cursor = NULL;
    int r = cursor_open(db, scan, &cursor, error);
    const Frame *frame;
    while (r >= 0 && *visit_result >= 0 && (r = cursor_next(cursor, &frame, error)) > 0)
        *visit_result = scan->visit(scan->context, frame);
    return r;
}

int store_scan(Store *store, const Scan *scan, Error *error)
{
    ReadConnection connection;
    int visit_result = 0, r = read_connection_open(&connection, store, error);
    store->scans++;
    r = read_connection_close(&connection, r > 0 ? visit_frames(&connection.db, scan, &visit_result, error) : r, error);
    store->scans--;
    return visit_result < 0 ? visit_result : r;
}

static json_t *time_or_null(int64_t wall_ns)
{
    return wall_ns ? json_integer(wall_ns) : json_null();
}

json_t *store_status(Store *store)
{
    ReadConnection connection;
    Error error = {0};
    Oldest oldest = {0};
    StoreUsage usage = {0};
    int r = read_connection_open(&connection, store, &error);
    if (r > 0) {
        oldest = read_oldest(&connection.db);
        usage = read_usage(&connection.db);
        r = db_check(&connection.db, &error);
    }
    read_connection_close(&connection, r, &error);
    json_int_t bytes = file_bytes(store->path);

    LOCK_SCOPE(&store->mutex);
    const Error *problem = store->write_problem.code         ? &store->write_problem
                           : store->maintenance_problem.code ? &store->maintenance_problem
                                                             : &error;
    const Losses *losses = &store->losses;
    return json_pack("{so sI so sI so so sI sI so so so so}", "path", json_text(store->path), "bytes", bytes,
                     "max_bytes", store->mode == STORE_SERVICE ? json_integer(store->retention.max_bytes) : json_null(),
                     "user_bytes", (json_int_t)usage.users, "oldest_full_ns", time_or_null(oldest.full_ns),
                     "oldest_rollup_ns", time_or_null(oldest.rollup_ns), "dropped_frames", (json_int_t)losses->frames,
                     "dropped_marks", (json_int_t)losses->marks, "dropped_since_ns", time_or_null(losses->since_ns),
                     "dropped_until_ns", time_or_null(losses->until_ns), "problem",
                     json_text(problem->code ? problem->message : NULL), "set_aside", json_text(store->set_aside));
}

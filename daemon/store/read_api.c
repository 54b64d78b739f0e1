/* The store's functions that read. Each call has a connection to itself, so none waits for another. Opening one costs
 * more than a small read, so the last to be used is kept for the next call. */
#include "store/file_lock.h"
#include "store/format.h"
#include "store/read_tables.h"
#include "store/scan.h"
#include "store/shared.h"

/* More than this wait until a reader meets them again. */
#define MAX_SUSPECTS 1024

/* Positive if it is open, and 0 if the store has no tables yet. */
static int open_connection(Store *store, Db *ret, unsigned *ret_generation, Error *error)
{
    LOCK_SCOPE(&store->file_mutex);
    *ret_generation = store->generation;
    if (store->unsalvaged)
        return format_open(store->unsalvaged, ret, error);
    if (store->fd < 0)
        return 0;
    if (store->mode == STORE_SERVICE && file_has_moved(store->path, store->fd))
        return error_set(error, -EBADMSG, "it was removed or replaced");
    if (store->idle_reader.sql) {
        *ret = EXCHANGE(store->idle_reader, (Db){0});
        sqlite3_reset(db_hold_snapshot(ret));
        return db_check(ret, error) ?: 1;
    }
    return store->mode == STORE_READ_ONLY ? format_open_damaged(store->path, ret, error)
                                          : format_open(store->path, ret, error);
}

/* Only the writer knows when the file is replaced. */
static void keep_connection(Store *store, unsigned generation, Db *db)
{
    bool sound = !db_failed(db) && db->damage.code == 0 && db->bad_chunks.count == 0 && !db->set_aside;
    if (!store->writer || !db->sql || !sound || db->converting || db->unlocked_at_ns != 0)
        return;
    /* Without its cache it holds little memory, and the next call sees what is on the disk. */
    sqlite3_db_release_memory(db->sql);
    db->has_called_back = false;
    LOCK_SCOPE(&store->file_mutex);
    if (generation == store->generation && !store->unsalvaged && !store->idle_reader.sql)
        store->idle_reader = EXCHANGE(*db, (Db){0});
}

/* `damage` is to the store's pages or rows, or NULL. */
static void tell_writer(Store *store, unsigned generation, const Error *damage, const ChunkKeys *bad_chunks)
{
    if (!store->writer || (!damage && bad_chunks->count == 0))
        return;
    LOCK_SCOPE(&store->file_mutex);
    if (generation != store->generation || store->unsalvaged)
        return;
    pthread_mutex_lock(&store->mutex);
    if (damage && store->mode == STORE_SERVICE)
        store->corruption = *damage;
    for (size_t i = 0; i < bad_chunks->count && store->suspects.count < MAX_SUSPECTS; i++)
        ARRAY_PUSH(store->suspects, bad_chunks->items[i]);
    store_wake(store, 0);
    pthread_mutex_unlock(&store->mutex);
}

static int read_once(Store *store, StoreReader *read, void *context, bool *ret_called_back, Error *error)
{
    SCOPED(db_close) Db db = {0};
    unsigned generation;
    int r = open_connection(store, &db, &generation, error);
    bool has_tables = r > 0;
    if (has_tables)
        r = read(&db, context, error);
    if (db.sql)
        r = format_confirm(sqlite3_db_filename(db.sql, "main"), &db, r, error);
    const Error *passed = db.damage.code < 0 ? &db.damage : NULL;
    tell_writer(store, generation, r == -EBADMSG ? error : passed, &db.bad_chunks);
    *ret_called_back = db.has_called_back;
    if (r >= 0 && has_tables)
        keep_connection(store, generation, &db);
    return MIN(r, 0);
}

int store_read(Store *store, StoreReader *read, void *context, Error *error)
{
    Error cause;
    bool called_back;
    int r = read_once(store, read, context, &called_back, &cause);
    if (r == -EBADMSG && store->mode == STORE_SERVICE) {
        store_sync(store, NULL);
        if (!called_back)
            r = read_once(store, read, context, &called_back, &cause);
    }
    if (r == 0)
        return 0;
    if (r != -EBADMSG)
        return error_set(error, r, "%s", cause.message);
    if (store->mode == STORE_SERVICE)
        return error_set(error, r,
                         "the store is corrupt (%s); pmud salvages the rest: see 'pmuctl status', and ask again",
                         cause.message);
    return error_set(error, r, "the store %s is corrupt: %s; 'pmuctl --db FILE backup COPY' salvages the rest",
                     store->path, cause.message);
}

/* The arguments of one call. Each reader uses those that it has. */
typedef struct {
    const void *search;
    int64_t session;
    KindSet kinds;
    void *ret;
    int callback_result;
} ReadCall;

static int list_timeline(Db *db, void *context, Error *error)
{
    const ReadCall *call = context;
    return read_timeline(db, call->search, call->ret, error);
}

int store_list_timeline(Store *store, const TimelineSearch *search, Marks *ret, Error *error)
{
    *ret = (Marks){0};
    return store_read(store, list_timeline, &(ReadCall){.search = search, .ret = ret}, error);
}

int store_list_marks(Store *store, int64_t session, Marks *ret, Error *error)
{
    TimelineSearch search = notes_of_session(session);
    return store_list_timeline(store, &search, ret, error);
}

static int list_layouts(Db *db, void *context, Error *error)
{
    const ReadCall *call = context;
    return read_layouts(db, call->session, call->ret, error);
}

int store_list_layouts(Store *store, int64_t session, Layouts *ret, Error *error)
{
    *ret = (Layouts){0};
    return store_read(store, list_layouts, &(ReadCall){.session = session, .ret = ret}, error);
}

static int list_stretches(Db *db, void *context, Error *error)
{
    const ReadCall *call = context;
    return scan_stretches(db, call->search, call->kinds, call->ret, error);
}

int store_list_stretches(Store *store, const Scan *scan, KindSet kinds, Stretches *ret, Error *error)
{
    *ret = (Stretches){0};
    return store_read(store, list_stretches, &(ReadCall){.search = scan, .kinds = kinds, .ret = ret}, error);
}

static int find_kinds(Db *db, void *context, Error *error)
{
    const ReadCall *call = context;
    const Scan *range = call->search;
    return scan_kinds(db, range->session, range->since_ns, range->until_ns, call->ret, error);
}

int store_find_kinds(Store *store, int64_t session, int64_t since_ns, int64_t until_ns, KindSet *ret, Error *error)
{
    *ret = 0;
    Scan range = {.session = session, .since_ns = since_ns, .until_ns = until_ns};
    return store_read(store, find_kinds, &(ReadCall){.search = &range, .ret = ret}, error);
}

static int visit_targets(Db *db, void *context, Error *error)
{
    ReadCall *call = context;
    return scan_targets(db, call->search, &call->callback_result, error);
}

int store_visit_targets(Store *store, const TargetSearch *search, Error *error)
{
    ReadCall call = {.search = search};
    return store_read(store, visit_targets, &call, error) ?: call.callback_result;
}

static int visit_frames(Db *db, void *context, Error *error)
{
    ReadCall *call = context;
    return scan_frames_of(db, call->search, &call->callback_result, error);
}

int store_scan(Store *store, const Scan *scan, Error *error)
{
    ReadCall call = {.search = scan};
    store->scans++;
    int r = store_read(store, visit_frames, &call, error);
    store->scans--;
    return r ?: call.callback_result;
}

typedef struct {
    Oldest oldest;
    StoreUsage usage;
    StoreState state;
    json_t *lost_times;
    char *set_aside;
} StoredStatus;

static int read_status(Db *db, void *context, Error *error)
{
    StoredStatus *status = context;
    status->oldest = read_oldest(db);
    status->usage = read_usage(db);
    json_decref(EXCHANGE(status->lost_times, read_lost_times(db)));
    SCOPED(sqlite3_reset) sqlite3_stmt *snapshot = db_hold_snapshot(db);
    status->state = state_read(db);
    free(EXCHANGE(status->set_aside, format_set_aside_path(db, &status->state)));
    check_sessions(db);
    return db_check(db, error);
}

static json_t *number_or_null(int64_t number)
{
    return number ? json_integer(number) : json_null();
}

static void add_stored_status(json_t *json, const StoredStatus *stored)
{
    json_object_set_new(json, "user_bytes", json_integer(stored->usage.users));
    json_object_set_new(json, "oldest_full_ns", number_or_null(stored->oldest.full_ns));
    json_object_set_new(json, "oldest_rollup_ns", number_or_null(stored->oldest.rollup_ns));
    json_object_set_new(json, "set_aside", json_text(stored->set_aside));
    json_object_set_new(json, "salvaging", json_boolean(stored->state.to_salvage != 0));
    json_object_set_new(json, "lost", stored->lost_times ?: json_array());
    json_object_set_new(json, "lost_records", json_integer(stored->state.lost_records));
    json_object_set_new(json, "lost_before_ns", number_or_null(stored->state.lost_before_ns));
}

json_t *store_status(Store *store)
{
    Error error = {0};
    StoredStatus stored = {0};
    store_read(store, read_status, &stored, &error);
    json_int_t bytes = file_bytes(store->path);

    LOCK_SCOPE(&store->mutex);
    const Error *problem = &store->write_problem;
    if (problem->code == 0)
        problem = &store->upkeep_problem;
    if (problem->code == 0)
        problem = &error;
    const Losses *losses = &store->losses;
    json_t *json =
        json_pack("{so sI so so sI sI so so so}", "path", json_text(store->path), "bytes", bytes, "max_bytes",
                  number_or_null(store->mode == STORE_SERVICE ? store->retention.max_bytes : 0), "volume_max_bytes",
                  number_or_null(store->volume_cap), "dropped_frames", (json_int_t)losses->frames, "dropped_marks",
                  (json_int_t)losses->marks, "dropped_since_ns", number_or_null(losses->since_ns), "dropped_until_ns",
                  number_or_null(losses->until_ns), "problem", json_text(problem->code ? problem->message : NULL));
    add_stored_status(json, &stored);
    free(stored.set_aside);
    return json;
}

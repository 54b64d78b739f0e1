/* Opening and closing, sessions, and what is handed to the writer. */
#include "store/store.h"

#include "lib/log.h"
#include "lib/text.h"
#include "store/file_lock.h"
#include "store/format.h"
#include "store/read_tables.h"
#include "store/shared.h"

/* From the start of the oldest interval that waits, so that a crash loses less than a second. */
#define COMMIT_DELAY_NS (900 * NS_PER_MS)

/* Another process may be writing, so a reader does this each time that it is asked. */
static int refresh_sessions(Store *store, Error *error)
{
    if (store->mode != STORE_READ_ONLY)
        return 0;
    SCOPED(db_close) Db db = {0};
    SCOPED(session_records_done) SessionRecords records = {0};
    int r = format_open_damaged(store->path, &db, error);
    if (r <= 0)
        return r;
    r = read_sessions(&db, file_is_locked(store->fd), &records, error);
    if (r < 0)
        return r;
    session_list_load(&store->sessions, &records);
    if (db.damage.code < 0 && error)
        log_warning("the store %s is corrupt (%s), so sessions may be missing; 'pmuctl --db FILE backup COPY' salvages "
                    "their data",
                    store->path, db.damage.message);
    return 0;
}

static int open_read_only(Store *store, Error *error)
{
    store->fd = file_watch(store->path, error);
    return store->fd < 0 ? store->fd : refresh_sessions(store, error);
}

/* SQLite keeps the WAL beside the file that a link leads to, and would take some relative names for URIs. */
static char *real_path(const char *path)
{
    return realpath(path, NULL) ?: xasprintf("%s%s", path[0] == '/' ? "" : "./", path);
}

int store_open(const char *path, StoreMode mode, Retention retention, Store **ret, Error *error)
{
    SCOPED(store_close) Store *store = xcalloc(1, sizeof(*store));
    *store = (Store){
        .path = real_path(path),
        .mode = mode,
        .timer = -1,
        .fd = -1,
        .save_mutex = PTHREAD_MUTEX_INITIALIZER,
        .sessions.mutex = PTHREAD_MUTEX_INITIALIZER,
        .file_mutex = PTHREAD_MUTEX_INITIALIZER,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .progress = PTHREAD_COND_INITIALIZER,
        .oldest_ns = INT64_MAX,
        .due_ns = INT64_MAX,
        .wanted_ns = INT64_MAX,
        .commit_began_ns = INT64_MAX,
    };
    store_set_retention(store, retention);
    Error cause;
    int r = mode == STORE_READ_ONLY ? open_read_only(store, &cause) : writer_start(store, &cause);
    if (r < 0)
        return error_set(error, r, "cannot open the store %s: %s%s", path, r == -EBADMSG ? "it is corrupt: " : "",
                         cause.message);
    *ret = STEAL(store);
    return 0;
}

void store_close(Store *store)
{
    if (!store)
        return;
    db_close(&store->idle_reader);
    if (store->writer)
        writer_stop(store);
    close_scoped(&store->timer);
    close_scoped(&store->fd);
    queue_done(&store->queue);
    free(store->losses.by_session.items);
    session_list_done(&store->sessions);
    pressure_watch_free(store->pressure);
    free(store->suspects.items);
    free(store->unsalvaged);
    free(store->path);
    free(store);
}

void store_set_retention(Store *store, Retention retention)
{
    LOCK_SCOPE(&store->mutex);
    store->retention = store->mode == STORE_SERVICE ? retention : RETENTION_DEFAULT;
    store->retention.max_bytes = MAX(store->retention.max_bytes, RETENTION_MIN_BYTES);
    if (store->writer)
        store_wake(store, 0);
}

void store_watch_pressure(Store *store, const char *folder)
{
    PressureWatch *watch = store->writer ? pressure_watch_new(folder) : NULL;
    LOCK_SCOPE(&store->mutex);
    assert(!store->pressure);
    store->pressure = watch;
}

static void enqueue(Store *store, Item item, int64_t delay_ns)
{
    int64_t start_ns = clock_ns(CLOCK_MONOTONIC) - (item.kind == ITEM_FRAME ? item.frame->length_ns : 0);
    LOCK_SCOPE(&store->mutex);
    store->oldest_ns = MIN(store->oldest_ns, start_ns);
    queue_push(&store->queue, item, &store->losses);
    bool at_once = store->queue.bytes >= QUEUE_MAX_BYTES / 4 || store->under_pressure;
    if (store->writer)
        store_wake(store, at_once ? 0 : delay_ns);
}

/* Waits until the writer has brought `progress` as far as a new ticket. */
static void wait_for_writer(Store *store, const uint64_t *progress)
{
    ASSERT_LOCKED(&store->mutex);
    uint64_t ticket = ++store->tickets;
    if (progress != &store->synced)
        store->settle_ticket = ticket;
    store_wake(store, 0);
    while (*progress < ticket)
        pthread_cond_wait(&store->progress, &store->mutex);
}

static int report_problem(const Store *store, const Error *problem, const char *outlook, Error *error)
{
    if (problem->code == 0)
        return 0;
    return error_set(error, problem->code, "cannot write to the store %s: %s%s", store->path, problem->message,
                     outlook);
}

void store_save_session(Store *store, SessionRecord *record)
{
    LOCK_SCOPE(&store->save_mutex);
    if (record->id == 0)
        record->id = ++store->last_session;
    session_list_put(&store->sessions, record);
    enqueue(store, item_for_session(record), 0);
}

void store_list_sessions(Store *store, SessionRecords *ret)
{
    refresh_sessions(store, NULL);
    *ret = session_list_copy(&store->sessions, /* details */ false);
}

bool store_get_session(Store *store, int64_t id, SessionRecord *ret)
{
    return session_list_get(&store->sessions, id, ret);
}

bool store_find_session(Store *store, const char *name, SessionRecord *ret)
{
    refresh_sessions(store, NULL);
    return session_list_find(&store->sessions, name, ret);
}

int store_delete_session(Store *store, int64_t session, Error *error)
{
    if (store->mode == STORE_READ_ONLY)
        return error_set(error, -EROFS, "the store %s is open for reading only", store->path);
    pthread_mutex_lock(&store->save_mutex);
    session_list_remove(&store->sessions, session);
    enqueue(store, (Item){.kind = ITEM_DELETION, .session = session}, 0);
    pthread_mutex_unlock(&store->save_mutex);

    LOCK_SCOPE(&store->mutex);
    wait_for_writer(store, &store->purged);
    if (store->deletions_wait)
        return report_problem(store, &store->write_problem,
                              "; the session is deleted once that is mended, unless pmud is restarted first", error);
    /* Packing can lack room while deleting does not. */
    if (store->upkeep_problem.code == -ENOSPC)
        return 0;
    return report_problem(store, &store->upkeep_problem, "; the session's data goes once that is mended", error);
}

void store_add_layout(Store *store, int64_t session, Layout *layout)
{
    enqueue(store, (Item){ITEM_LAYOUT, session, .layout = layout_ref(layout)}, 0);
}

void store_add_frame(Store *store, int64_t session, Frame *frame)
{
    enqueue(store, (Item){ITEM_FRAME, session, .frame = frame_ref(frame)}, COMMIT_DELAY_NS - frame->length_ns);
}

void store_add_timeline_entry(Store *store, int64_t session, const Mark *entry)
{
    Mark *mark = xmemdup(entry, sizeof(*mark));
    mark->text = text_utf8(entry->text);
    mark->details = json_deep_copy(entry->details);
    enqueue(store, (Item){ITEM_MARK, session, .mark = mark}, COMMIT_DELAY_NS);
}

void store_add_mark(Store *store, int64_t session, int64_t wall_ns, int64_t monotonic_ns, const char *text)
{
    store_add_timeline_entry(store, session, &(Mark){wall_ns, monotonic_ns, (char *)text, .kind = MARK_NOTE});
}

bool store_add_profile(Store *store, int64_t session, ProfileBlock *block)
{
    enqueue(store, (Item){ITEM_PROFILE, session, .profile = profile_block_ref(block)}, COMMIT_DELAY_NS);
    return !block->refused;
}

int store_sync(Store *store, Error *error)
{
    if (!store->writer)
        return 0;
    LOCK_SCOPE(&store->mutex);
    wait_for_writer(store, &store->synced);
    return report_problem(store, &store->write_problem, "", error);
}

void store_wait_for_room(Store *store)
{
    pthread_mutex_lock(&store->mutex);
    bool crowded = store->queue.bytes >= QUEUE_MAX_BYTES / 4;
    pthread_mutex_unlock(&store->mutex);
    if (crowded)
        store_sync(store, NULL);
}

int store_settle(Store *store, Error *error)
{
    if (!store->writer)
        return 0;
    LOCK_SCOPE(&store->mutex);
    wait_for_writer(store, &store->settled);
    return report_problem(store, store->write_problem.code < 0 ? &store->write_problem : &store->upkeep_problem, "",
                          error);
}

bool store_users_full(Store *store)
{
    return store->users_full;
}

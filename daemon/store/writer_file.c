#include "lib/log.h"
#include "store/file_lock.h"
#include "store/format.h"
#include "store/read_tables.h"
#include "store/salvage.h"
#include "store/writer.h"

/* Checking every page of a larger store would hold up the start. Its damage is found when it is met. */
#define CHECK_AT_START_BYTES (16 << 20)
/* Each salvage leaves a file, so a disk that keeps spoiling data must not be filled with them. */
#define SALVAGE_PERIOD_NS NS_PER_HOUR
#define MAX_SALVAGES_AT_ONCE 8

/* The store was removed. Sessions that are live, or still to be written, go on in the new one. */
static void carry_sessions_over(Store *store, Queue *taken)
{
    LOCK_SCOPE(&store->save_mutex);
    SCOPED(session_records_done) SessionRecords records = session_list_copy(&store->sessions, /* details */ true);
    Queue carried = {0};
    for (size_t i = records.count; i-- > 0;) {
        const SessionRecord *record = &records.items[i];
        pthread_mutex_lock(&store->mutex);
        bool queued = queue_has_session(taken, record->id) || queue_has_session(&store->queue, record->id);
        pthread_mutex_unlock(&store->mutex);
        if (queued || session_is_live(record->state))
            ARRAY_PUSH(carried.items, item_for_session(record));
        else
            session_list_remove(&store->sessions, record->id);
    }
    queue_prepend(taken, &carried);
}

/* Returns whether there was a file to set aside. */
static int leave_file(Writer *writer, const Error *cause, Error *error)
{
    Store *store = writer->store;
    LOCK_SCOPE(&store->file_mutex);
    db_close(&store->idle_reader);
    writer_db_close(&writer->writer_db, /* merge_wal */ false);
    char *name = NULL;
    int r = file_set_aside(store->path, &name, error);
    if (r < 0)
        return r;
    if (name)
        log_error("the store %s is corrupt (%s); it is now %s, and what is sound in it is salvaged into a new one",
                  store->path, cause->message, name);
    else
        log_error("the store %s was removed; recording goes on in a new one", store->path);
    free(EXCHANGE(store->unsalvaged, name));
    close(STEAL_FD(store->fd));
    writer->writer_db.fd = -1;
    store->generation++;
    pthread_mutex_lock(&store->mutex);
    store->corruption.code = 0;
    pthread_mutex_unlock(&store->mutex);
    return name != NULL;
}

int writer_start_over(Writer *writer, Queue *taken, const Error *cause, Error *error)
{
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC), debt_ns = MAX(writer->salvage_debt_ns, now_ns);
    if (debt_ns - now_ns >= MAX_SALVAGES_AT_ONCE * SALVAGE_PERIOD_NS)
        return error_set(error, -EBADMSG, "it is corrupt again (%s), and is salvaged only once an hour; check its disk",
                         cause->message);
    int set_aside = leave_file(writer, cause, error);
    if (set_aside < 0)
        return set_aside;
    queue_writer_start_over(writer->queue_writer);
    upkeep_start_over(&writer->upkeep);
    writer->upkeep_due = true;
    if (set_aside)
        writer->salvage_debt_ns = debt_ns + SALVAGE_PERIOD_NS;
    else
        carry_sessions_over(writer->store, taken);
    return 0;
}

static int copy_sound_rows(Writer *writer, Error *error)
{
    Store *store = writer->store;
    WriterDb *writer_db = &writer->writer_db;
    StoreState state = state_read(&writer_db->db);
    int r = db_check(&writer_db->db, error);
    /* They are there if a crash came just after the copy. */
    if (r < 0 || state.last_session != 0 || !writer_db->db.converting)
        return r;
    SCOPED(db_close) Db from = {0};
    int version = format_open_damaged(store->unsalvaged, &from, error);
    if (version < 0 && !format_is_unreadable(version))
        return version;
    SCOPED(session_records_done) SessionRecords known = session_list_copy(&store->sessions, /* details */ true);
    SalvageSource source = {version > 0 ? &from : NULL, strrchr(store->unsalvaged, '/') + 1, &known};
    return salvage_rows(writer_db, &source, error);
}

static int begin_salvage(Writer *writer, Error *error)
{
    Store *store = writer->store;
    ASSERT_LOCKED(&store->file_mutex);
    int r = copy_sound_rows(writer, error) ?: writer_db_checkpoint(&writer->writer_db, error);
    if (r < 0) {
        writer_db_close(&writer->writer_db, /* merge_wal */ false);
        return r;
    }
    file_forget_unsalvaged(store->path);
    free(STEAL(store->unsalvaged));
    return 0;
}

int writer_connect(Writer *writer, Error *error)
{
    Store *store = writer->store;
    if (writer->writer_db.db.sql)
        return 0;
    LOCK_SCOPE(&store->file_mutex);
    if (store->fd < 0) {
        int fd = file_lock(store->path, error);
        if (fd < 0)
            return fd;
        store->fd = fd;
        if (!store->unsalvaged)
            store->unsalvaged = file_find_unsalvaged(store->path);
    }
    writer->writer_db.fd = store->mode == STORE_SERVICE ? store->fd : -1;
    int r = writer_db_open(&writer->writer_db, store->path, error);
    return r == 0 && store->unsalvaged ? begin_salvage(writer, error) : r;
}

static int check_pages(Db *db, Error *error)
{
    SCOPED(sqlite3_reset) sqlite3_stmt *row = db_query(db, "PRAGMA quick_check(1)");
    SCOPED(free) char *finding = NULL;
    if (db_next(db, row))
        finding = db_text(row, 0);
    if (finding && strcmp(finding, "ok") != 0)
        db_note_damage(db, strrchr(finding, '\n') ? strrchr(finding, '\n') + 1 : finding);
    return db_check(db, error);
}

static int load_sessions(Store *store, Db *db, Error *error)
{
    SCOPED(session_records_done) SessionRecords records = {0};
    int r = read_sessions(db, /* writer_alive */ false, &records, error);
    if (r < 0)
        return r;
    store->last_session = state_read(db).last_session;
    session_list_load(&store->sessions, &records);
    ARRAY_FOREACH (record, records) {
        store->last_session = MAX(store->last_session, record->id);
        if (record->state == SESSION_INTERRUPTED && head_read(db, record->id).live)
            ARRAY_PUSH(store->queue.items, item_for_session(record));
    }
    return db_check(db, error);
}

static int load_for_writing(Writer *writer, Error *error)
{
    Store *store = writer->store;
    Db *db = &writer->writer_db.db;
    bool checks_pages = store->mode == STORE_SERVICE && file_bytes(store->path) <= CHECK_AT_START_BYTES;
    int r = checks_pages ? check_pages(db, error) : 0;
    if (r == 0)
        r = load_sessions(store, db, error);
    if (r == 0 && db->damage.code < 0)
        return error_set(error, -EBADMSG, "%s", db->damage.message);
    return r;
}

/* A service starts on a full disk too, so that it can serve live values, and writes once there is room. */
static int load(Writer *writer, Error *error)
{
    Store *store = writer->store;
    int r = writer_connect(writer, error);
    if (r == 0)
        return load_for_writing(writer, error);
    if (r != -ENOSPC || store->mode != STORE_SERVICE)
        return r;
    log_error("cannot write to the store %s: %s; intervals are dropped until it works", store->path, error->message);
    store->write_problem = *error;
    if (store->fd < 0)
        return 0;
    SCOPED(db_close) Db db = {0};
    r = format_open(store->unsalvaged ?: store->path, &db, error);
    if (r > 0)
        r = load_sessions(store, &db, error);
    return r == -EBADMSG && store->unsalvaged ? 0 : r;
}

int writer_load(Writer *writer, Error *error)
{
    Store *store = writer->store;
    int r = load(writer, error);
    if (r != -EBADMSG || store->mode != STORE_SERVICE)
        return r;
    Error cause = *error;
    session_list_done(&store->sessions);
    queue_done(&store->queue);
    return writer_start_over(writer, &store->queue, &cause, error) ?: load(writer, error);
}

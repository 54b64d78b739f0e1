#include <inttypes.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <sys/timerfd.h>

#include "lib/log.h"
#include "store/file_lock.h"
#include "store/format.h"
#include "store/maintenance.h"
#include "store/queue_writer.h"
#include "store/read_tables.h"
#include "store/shared.h"

/* What a power cut may lose. */
#define CHECKPOINT_PERIOD_NS (30 * NS_PER_S)
#define RETRY_PERIOD_NS NS_PER_S
/* A trim syncs the disk, which a series of short commands should not have to wait for. */
#define WORTH_TRIMMING_NS (5 * NS_PER_S)
#define TRIM_TIMEOUT_MS 20
/* Checking every page of a larger store would hold up the start. Its damage is found when it is met. */
#define CHECK_AT_START_BYTES (16 << 20)

struct Writer {
    Store *store;
    pthread_t thread;
    WriterDb writer_db;
    QueueWriter *queue_writer;

    bool maintenance_due, trim_due, maintenance_failed, sync_failed;
    bool retention_is_new;                 /* What it deletes has yet to be logged. */
    int64_t added_bytes;                   /* Since the last maintenance. */
    int64_t maintenance_ns, checkpoint_ns; /* When each was last done, on the monotonic clock. */
    int64_t reported_drops;
};

/* One pass of the thread's loop. */
typedef struct {
    Queue queue;
    uint64_t ticket;
    bool settle, closing, failing;
    Error corruption;
} Round;

void store_wake(Store *store, int64_t delay_ns)
{
    int64_t due_ns = delay_ns > 0 ? clock_ns(CLOCK_MONOTONIC) + delay_ns : INT64_MIN;
    if (due_ns >= store->due_ns)
        return;
    store->due_ns = due_ns;
    int64_t wanted_ns = delay_ns > 0 ? due_ns : clock_ns(CLOCK_MONOTONIC);
    store->wanted_ns = MIN(store->wanted_ns, wanted_ns);
    timerfd_settime(store->timer, 0, &(struct itimerspec){.it_value = timespec_from_ns(MAX(delay_ns, 1))}, NULL);
}

/* Sessions that are live, or still to be written, go on in the new store. */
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

/* Sets the store aside and locks a new one. The sessions to write to it are put in front of `taken`. */
static int start_over(Writer *writer, Queue *taken, const Error *cause, Error *error)
{
    Store *store = writer->store;
    {
        LOCK_SCOPE(&store->file_mutex);
        writer_db_close(&writer->writer_db, /* merge_wal */ false);
        char *name = NULL;
        int r = file_set_aside(store->path, &name, error);
        if (r < 0)
            return r;
        if (name)
            log_error("the store %s is corrupt (%s); it is now %s, and recording goes on in a new one", store->path,
                      cause->message, name);
        else
            log_error("the store %s was removed; recording goes on in a new one", store->path);
        close(STEAL_FD(store->fd));
        store->generation++;
        pthread_mutex_lock(&store->mutex);
        free(EXCHANGE(store->set_aside, name));
        store->corruption.code = 0;
        pthread_mutex_unlock(&store->mutex);
    }
    queue_writer_start_over(writer->queue_writer);
    carry_sessions_over(store, taken);
    return 0;
}

static int connect_writer_db(Writer *writer, Error *error)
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
    }
    return writer_db_open(&writer->writer_db, store->path, error);
}

static int write_queue(Writer *writer, const Queue *queue, Error *error)
{
    int r = connect_writer_db(writer, error);
    int64_t bytes = r < 0 ? r : queue_writer_write(writer->queue_writer, queue, error);
    /* SQLite settles for reading where it cannot open a file for writing, and does not try again. */
    if (bytes == -EROFS)
        writer_db_close(&writer->writer_db, /* merge_wal */ false);
    if (bytes < 0)
        return bytes;
    writer->added_bytes += bytes;
    ARRAY_FOREACH (item, queue->items) {
        bool ended = item->kind == ITEM_SESSION && !session_is_live(item->record->state);
        writer->maintenance_due |= ended || item->kind == ITEM_DELETION;
        writer->trim_due |= ended && item->record->ended_ns - item->record->started_ns >= WORTH_TRIMMING_NS;
    }
    return 0;
}

static int commit(Writer *writer, Round *round, Error *error)
{
    int r = round->corruption.code;
    if (r < 0)
        *error = round->corruption;
    else if (round->queue.items.count > 0 || round->failing)
        r = write_queue(writer, &round->queue, error);
    if (r != -EBADMSG || writer->store->mode != STORE_SERVICE)
        return r;
    Error cause = *error;
    return start_over(writer, &round->queue, &cause, error) ?: write_queue(writer, &round->queue, error);
}

/* Frames that could not be written are dropped, so that memory stays bounded. The rest waits for another try. */
static void report_commit(Writer *writer, Round *round, const Error *problem)
{
    Store *store = writer->store;
    pthread_mutex_lock(&store->mutex);
    if (problem) {
        queue_drop_frames(&round->queue, &store->losses);
        queue_prepend(&store->queue, &round->queue);
        store->write_problem = *problem;
        store_wake(store, RETRY_PERIOD_NS);
    } else {
        store->write_problem.code = 0;
    }
    int64_t dropped = store->losses.frames;
    store->synced = round->ticket;
    store->commit_began_ns = INT64_MAX;
    pthread_cond_broadcast(&store->progress);
    pthread_mutex_unlock(&store->mutex);

    if (problem && !round->failing)
        log_error("cannot write to the store %s: %s; intervals are dropped until it works again", store->path,
                  problem->message);
    if (!problem && dropped > writer->reported_drops)
        log_warning("the store %s takes intervals again; %" PRId64 " were dropped%s", store->path,
                    dropped - EXCHANGE(writer->reported_drops, dropped),
                    round->failing ? "" : " because the disk was too slow");
}

/* 1 if there may be more to do. Free pages go back first, since SQLite is slow to move pages among many. */
static int maintenance_step(Writer *writer, Error *error)
{
    WriterDb *writer_db = &writer->writer_db;
    /* So that age does not overtake an export. The size cap waits for nobody. */
    writer_db->grace_ns = writer->store->scans > 0 ? NS_PER_HOUR : 0;
    int r = vacuum_step(writer_db, /* thorough */ false, error);
    if (r == 0)
        writer->trim_due |= (r = purge_step(writer_db, error)) > 0;
    r = r ?: pack_step(writer_db, error);
    if (r == 0 && writer->store->mode == STORE_SERVICE && writer->retention_is_new) {
        r = expire_announce(writer_db, error);
        writer->retention_is_new = r < 0;
    }
    if (r == 0 && writer->store->mode == STORE_SERVICE)
        writer->trim_due |= (r = expire_step(writer_db, error)) > 0;
    if (r != 0 || !writer->trim_due)
        return r;
    r = vacuum_step(writer_db, /* thorough */ true, error) ?: writer_db_empty_wal(writer_db, TRIM_TIMEOUT_MS, error);
    writer->trim_due = r != 0;
    return r;
}

static void report_maintenance(Writer *writer, const Round *round, const Error *problem)
{
    Store *store = writer->store;
    pthread_mutex_lock(&store->mutex);
    bool news = problem && store->maintenance_problem.code == 0;
    store->maintenance_problem = problem ? *problem : (Error){0};
    if (problem && problem->code == -EBADMSG && store->mode == STORE_SERVICE) {
        store->corruption = *problem;
        store_wake(store, 0);
        news = false;
    }
    store->settled = round->ticket;
    pthread_cond_broadcast(&store->progress);
    pthread_mutex_unlock(&store->mutex);
    if (news)
        log_warning("cannot pack or trim the store %s: %s", store->path, problem->message);
}

static bool commit_is_due(Store *store)
{
    return poll(&(struct pollfd){.fd = store->timer, .events = POLLIN}, 1, 0) > 0;
}

/* Goes on until all is done or a commit is due. It always takes some steps, so that commits cannot outrun it. */
static void do_maintenance(Writer *writer, const Round *round)
{
    Store *store = writer->store;
    WriterDb *writer_db = &writer->writer_db;
    Error error;
    int r, steps = 0;
    if (store->mode == STORE_SERVICE && file_has_moved(store->path, store->fd))
        r = error_set(&error, -EBADMSG, "it was removed or replaced");
    else
        while ((r = maintenance_step(writer, &error)) > 0)
            if (++steps >= 8 && !round->closing && commit_is_due(store))
                return;

    if (r == 0 && store->mode == STORE_SERVICE) {
        StoreUsage usage = read_usage(&writer_db->db);
        if ((r = db_check(&writer_db->db, &error)) == 0)
            store->users_full = usage.users >= writer_db->retention.max_bytes / 2;
    }
    malloc_trim(0);
    writer->maintenance_failed = r < 0;
    writer->maintenance_due = false;
    writer->added_bytes = 0;
    writer->maintenance_ns = clock_ns(CLOCK_MONOTONIC);
    report_maintenance(writer, round, r < 0 ? &error : NULL);
}

static int64_t maintenance_period(const Writer *writer)
{
    if (writer->maintenance_failed)
        return RETRY_PERIOD_NS;
    return MIN(MAX(writer->writer_db.retention.full_ns / 8, NS_PER_S), CHECKPOINT_PERIOD_NS);
}

/* One that fails is tried again after each commit. */
static void sync_to_disk(Writer *writer, int64_t now_ns)
{
    Error error;
    bool failed = writer_db_sync(&writer->writer_db, &error) < 0;
    if (failed && !writer->sync_failed)
        log_warning("cannot sync the store %s: %s", writer->store->path, error.message);
    writer->sync_failed = failed;
    if (!failed)
        writer->checkpoint_ns = now_ns;
}

static void after_commit(Writer *writer, const Round *round, const Error *problem)
{
    WriterDb *writer_db = &writer->writer_db;
    if (!writer_db->db.sql) {
        report_maintenance(writer, round, problem);
        return;
    }
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    writer->maintenance_due |= round->settle || round->closing || writer->added_bytes >= pack_size(writer_db) ||
                               now_ns - writer->maintenance_ns >= maintenance_period(writer);
    if (writer->maintenance_due)
        do_maintenance(writer, round);
    /* On a full disk this lets the WAL start over in the space that it has. */
    if (writer_db->unsynced && (problem || now_ns - writer->checkpoint_ns >= CHECKPOINT_PERIOD_NS))
        sync_to_disk(writer, now_ns);
}

static void take_round(Writer *writer, Round *round)
{
    Store *store = writer->store;
    LOCK_SCOPE(&store->mutex);
    round->queue = EXCHANGE(store->queue, (Queue){0});
    round->ticket = store->tickets;
    round->settle = store->settle_ticket > store->settled;
    round->closing = store->closing;
    round->failing = store->write_problem.code < 0;
    round->corruption.code = 0;
    if (store->corruption.code < 0)
        round->corruption = store->corruption;
    if (memcmp(&writer->writer_db.retention, &store->retention, sizeof(Retention)) != 0)
        writer->maintenance_due = writer->trim_due = writer->retention_is_new = true;
    writer->writer_db.retention = store->retention;
    store->wanted_ns = INT64_MAX;
    store->commit_began_ns = clock_ns(CLOCK_MONOTONIC);
    /* Setting the timer also takes back its having fired. */
    store->due_ns = INT64_MAX;
    timerfd_settime(store->timer, 0, &(struct itimerspec){0}, NULL);
}

static void *run(void *context)
{
    Writer *writer = context;
    pthread_setname_np(pthread_self(), "store");
    for (Round round = {0}; !round.closing;) {
        poll(&(struct pollfd){.fd = writer->store->timer, .events = POLLIN}, 1,
             writer->maintenance_due ? 0 : maintenance_period(writer) / NS_PER_MS);
        take_round(writer, &round);
        Error error;
        const Error *problem = commit(writer, &round, &error) < 0 ? &error : NULL;
        report_commit(writer, &round, problem);
        queue_done(&round.queue);
        after_commit(writer, &round, problem);
    }
    return NULL;
}

static int check_pages(Db *db, Error *error)
{
    SCOPED(sqlite3_reset) sqlite3_stmt *row = db_query(db, "PRAGMA quick_check(1)");
    SCOPED(free) char *finding = db_next(db, row) ? db_text(row, 0) : NULL;
    if (finding && strcmp(finding, "ok") != 0)
        db_note_damage(db, strrchr(finding, '\n') ? strrchr(finding, '\n') + 1 : finding);
    return db_check(db, error);
}

static int load_sessions(Store *store, Db *db, Error *error)
{
    int r =
        store->mode == STORE_SERVICE && file_bytes(store->path) <= CHECK_AT_START_BYTES ? check_pages(db, error) : 0;
    SCOPED(session_records_done) SessionRecords records = {0};
    r = r ?: read_sessions(db, /* writer_alive */ false, &records, error);
    if (r < 0)
        return r;
    store->last_session =
        db_run(db, "SELECT max(last_session, (SELECT coalesce(max(id), 0) FROM sessions)) FROM state");
    session_list_load(&store->sessions, &records);
    ARRAY_FOREACH (record, records)
        if (record->state == SESSION_INTERRUPTED &&
            db_run(db, "SELECT state != 'interrupted' FROM sessions WHERE id = ?", DB_INT(record->id)))
            ARRAY_PUSH(store->queue.items, item_for_session(record));
    return db_check(db, error);
}

/* A service starts on a full disk too, so that it can serve live values, and writes once there is room. */
static int load(Writer *writer, Error *error)
{
    Store *store = writer->store;
    int r = connect_writer_db(writer, error);
    if (r == 0)
        return load_sessions(store, &writer->writer_db.db, error);
    if (r != -ENOSPC || store->mode != STORE_SERVICE)
        return r;
    log_error("cannot write to the store %s: %s; intervals are dropped until it works", store->path, error->message);
    store->write_problem = *error;
    if (store->fd < 0)
        return 0;
    SCOPED(db_close) Db db = {0};
    r = format_open(store->path, &db, error);
    return r <= 0 ? r : load_sessions(store, &db, error);
}

static void writer_free(Writer *writer)
{
    queue_writer_free(writer->queue_writer);
    writer_db_close(&writer->writer_db, /* merge_wal */ false);
    free(writer);
}
DEFINE_SCOPED(Writer, writer_free)

int writer_start(Store *store, Error *error)
{
    SCOPED(writer_free) Writer *writer = xcalloc(1, sizeof(*writer));
    writer->store = store;
    writer->writer_db.retention = store->retention;
    writer->queue_writer = queue_writer_new(&writer->writer_db);
    writer->maintenance_due = true;
    writer->retention_is_new = true;
    writer->checkpoint_ns = clock_ns(CLOCK_MONOTONIC);

    int r = load(writer, error);
    if (r == -EBADMSG && store->mode == STORE_SERVICE) {
        Error cause = *error;
        session_list_done(&store->sessions);
        queue_done(&store->queue);
        r = start_over(writer, &store->queue, &cause, error) ?: load(writer, error);
    }
    if (r < 0)
        return r;
    file_make_private(store->path);
    backup_remove_leftovers(store->path);
    store->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    if (store->timer < 0)
        return error_set(error, -errno, "cannot create a timer: %m");

    /* Signals are for the caller's threads. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    errno = pthread_create(&writer->thread, NULL, run, writer);
    r = errno ? error_set(error, -errno, "cannot start its thread: %m") : 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (r == 0)
        store->writer = STEAL(writer);
    return r;
}

void writer_stop(Store *store)
{
    SCOPED(writer_free) Writer *writer = store->writer;
    pthread_mutex_lock(&store->mutex);
    store->closing = true;
    store_wake(store, 0);
    pthread_mutex_unlock(&store->mutex);
    pthread_join(writer->thread, NULL);
    writer_db_close(&writer->writer_db, /* merge_wal */ store->corruption.code == 0);
}

/* The writer's thread. Each round commits the queue, syncs if that is due, and spends a short while on upkeep. */
#include "store/writer.h"

#include <inttypes.h>
#include <malloc.h>
#include <poll.h>
#include <sys/timerfd.h>

#include "lib/log.h"
#include "lib/thread.h"
#include "store/file_lock.h"
#include "store/read_tables.h"
#include "store/volume.h"

/* From the start of the oldest interval that a power cut would lose. It leaves the sync half a second of the five that
 * are promised. A commit that comes a little earlier brings the sync forward, which saves a wakeup. */
#define SYNC_DELAY_NS (4500 * NS_PER_MS)
#define SYNC_EARLY_NS (600 * NS_PER_MS)
#define CHECKPOINT_PERIOD_NS (30 * NS_PER_S)
#define RETRY_PERIOD_NS NS_PER_S
/* A trim syncs the disk, which a series of short commands should not have to wait for. */
#define WORTH_TRIMMING_NS (5 * NS_PER_S)

/* Upkeep yields to a commit that is due, but only after a few quick steps, so that commits cannot outrun it. */
#define MIN_SLICE_STEPS 8
#define MIN_SLICE_NS (10 * NS_PER_MS)
#define MAX_SLICE_NS (200 * NS_PER_MS)
#define CLOSING_SLICE_NS (500 * NS_PER_MS)

/* One pass of the thread's loop. */
typedef struct {
    Queue queue;
    int64_t oldest_ns; /* As in Store. */
    uint64_t ticket;
    bool settle, closing;
    int last_problem; /* The code with which the last commit failed, or 0. */
    Error corruption;
    PressureWatch *pressure;
} Round;

void store_wake(Store *store, int64_t delay_ns)
{
    ASSERT_LOCKED(&store->mutex);
    int64_t due_ns = delay_ns > 0 ? clock_ns(CLOCK_MONOTONIC) + delay_ns : INT64_MIN;
    if (due_ns >= store->due_ns)
        return;
    store->due_ns = due_ns;
    int64_t wanted_ns = delay_ns > 0 ? due_ns : clock_ns(CLOCK_MONOTONIC);
    store->wanted_ns = MIN(store->wanted_ns, wanted_ns);
    timerfd_settime(store->timer, 0, &(struct itimerspec){.it_value = timespec_from_ns(MAX(delay_ns, 1))}, NULL);
}

static int write_queue(Writer *writer, const Round *round, Error *error)
{
    int r = writer_connect(writer, error);
    /* Some commits need no new page. Without this, a full disk would seem to come and go. */
    if (r == 0 && round->last_problem == -ENOSPC)
        r = writer_db_check_room(&writer->writer_db, error);
    int64_t bytes = r < 0 ? r : queue_writer_write(writer->queue_writer, &round->queue, error);
    /* SQLite settles for reading where it cannot open a file for writing, and does not try again. */
    if (bytes == -EROFS)
        writer_db_close(&writer->writer_db, /* merge_wal */ false);
    if (bytes < 0)
        return bytes;
    writer->added_bytes += bytes;
    if (round->oldest_ns != INT64_MAX)
        writer->sync_due_ns = MIN(writer->sync_due_ns, round->oldest_ns + SYNC_DELAY_NS);
    ARRAY_FOREACH (item, round->queue.items) {
        bool ended = item->kind == ITEM_SESSION && !session_is_live(item->record->state);
        writer->upkeep_due |= ended || item->kind == ITEM_DELETION;
        writer->upkeep.trim_due |= ended && item->record->ended_ns - item->record->started_ns >= WORTH_TRIMMING_NS;
    }
    return 0;
}

static int commit(Writer *writer, Round *round, Error *error)
{
    /* If no salvage is possible just now, the damaged file may still take intervals. */
    bool corrupt = round->corruption.code < 0;
    if (corrupt)
        writer_start_over(writer, &round->queue, &round->corruption, error);
    if (round->queue.items.count == 0 && round->last_problem == 0 && !corrupt)
        return 0;
    int r = write_queue(writer, round, error);
    if (r != -EBADMSG || writer->store->mode != STORE_SERVICE)
        return r;
    Error cause = *error;
    return writer_start_over(writer, &round->queue, &cause, error) ?: write_queue(writer, round, error);
}

/* After a commit has failed. Deleting is the way out of a full disk, so it must not wait behind what needs room. */
static int commit_deletions(Writer *writer, const Round *round, const Error *problem)
{
    if (problem->code != -ENOSPC || !writer->writer_db.db.sql || !queue_has_deletion(&round->queue))
        return problem->code;
    writer->upkeep_due = true;
    writer_db_checkpoint(&writer->writer_db, NULL);
    return queue_writer_delete(writer->queue_writer, &round->queue, NULL);
}

/* Frames that could not be written are dropped, so that memory stays bounded. The rest waits for another try. */
static void report_commit(Writer *writer, Round *round, const Error *problem)
{
    Store *store = writer->store;
    int deletion_result = problem ? commit_deletions(writer, round, problem) : 0;
    pthread_mutex_lock(&store->mutex);
    store->deletions_wait = deletion_result < 0 && queue_has_deletion(&round->queue);
    if (problem) {
        queue_drop_frames(&round->queue, &store->losses);
        queue_prepend(&store->queue, &round->queue);
        store->oldest_ns = MIN(store->oldest_ns, round->oldest_ns);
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

    if (problem && round->last_problem == 0)
        log_error("cannot write to the store %s: %s; intervals are dropped until it works again", store->path,
                  problem->message);
    if (!problem && dropped > writer->reported_drops) {
        log_warning("the store %s takes intervals again; %" PRId64 " were dropped%s", store->path,
                    dropped - writer->reported_drops, round->last_problem < 0 ? "" : " because the disk was too slow");
        writer->reported_drops = dropped;
    }
}

static void report_upkeep(Writer *writer, const Round *round, const Error *problem)
{
    Store *store = writer->store;
    pthread_mutex_lock(&store->mutex);
    bool news = problem && store->upkeep_problem.code == 0;
    store->upkeep_problem = problem ? *problem : (Error){0};
    if (problem && problem->code == -EBADMSG && store->mode == STORE_SERVICE) {
        store_wake(store, store->corruption.code == 0 ? 0 : RETRY_PERIOD_NS);
        store->corruption = *problem;
        news = false;
    }
    store->settled = store->purged = round->ticket;
    pthread_cond_broadcast(&store->progress);
    pthread_mutex_unlock(&store->mutex);
    if (news)
        log_warning("cannot pack or trim the store %s: %s", store->path, problem->message);
}

static bool slice_is_over(const Writer *writer, const Round *round, int steps, int64_t began_ns)
{
    int64_t spent_ns = clock_ns(CLOCK_MONOTONIC) - began_ns;
    if (round->closing)
        return spent_ns >= CLOSING_SLICE_NS;
    bool commit_is_due = poll(&(struct pollfd){.fd = writer->store->timer, .events = POLLIN}, 1, 0) > 0;
    return spent_ns >= MAX_SLICE_NS || (commit_is_due && (steps >= MIN_SLICE_STEPS || spent_ns >= MIN_SLICE_NS));
}

static int check_limits(Writer *writer, Error *error)
{
    Store *store = writer->store;
    WriterDb *writer_db = &writer->writer_db;
    if (store->mode != STORE_SERVICE)
        return 0;
    if (file_has_moved(store->path, store->fd))
        return error_set(error, -EBADMSG, "it was removed or replaced");
    volume_fit(writer_db, store->path, writer->configured.max_bytes);
    store->volume_cap = writer_db->is_capped_by_volume ? writer_db->retention.max_bytes : 0;
    /* So that age does not overtake an export. The size cap waits for nobody. */
    writer_db->grace_ns = store->scans > 0 ? NS_PER_HOUR : 0;
    return db_check(&writer_db->db, error);
}

static int check_users(Writer *writer, Error *error)
{
    WriterDb *writer_db = &writer->writer_db;
    if (writer->store->mode != STORE_SERVICE)
        return 0;
    StoreUsage usage = read_usage(&writer_db->db);
    int r = db_check(&writer_db->db, error);
    if (r == 0)
        writer->store->users_full = usage.users >= writer_db->retention.max_bytes / 2;
    return r;
}

static void report_slice(Writer *writer, const Round *round)
{
    Store *store = writer->store;
    check_users(writer, NULL);
    if (!writer->upkeep.is_past_deletion)
        return;
    LOCK_SCOPE(&store->mutex);
    store->purged = round->ticket;
    pthread_cond_broadcast(&store->progress);
}

static void do_upkeep(Writer *writer, const Round *round)
{
    Error error;
    int64_t began_ns = clock_ns(CLOCK_MONOTONIC);
    writer->upkeep.closing = round->closing;
    int r = check_limits(writer, &error) ?: 1;
    for (int steps = 0; r > 0; steps++) {
        if (steps > 0 && slice_is_over(writer, round, steps, began_ns)) {
            report_slice(writer, round);
            return;
        }
        r = upkeep_step(&writer->upkeep, &error);
    }
    Error ignored;
    int users_result = check_users(writer, r == 0 ? &error : &ignored);
    r = r ?: users_result;
    malloc_trim(0);
    writer->upkeep_failed = r < 0;
    writer->upkeep_due = false;
    writer->added_bytes = 0;
    writer->upkeep_ns = clock_ns(CLOCK_MONOTONIC);
    if (r == -EAGAIN)
        log_debug("upkeep of the store waits: %s", error.message);
    report_upkeep(writer, round, r < 0 && r != -EAGAIN ? &error : NULL);
}

static int64_t upkeep_period(const Writer *writer)
{
    if (writer->upkeep_failed)
        return RETRY_PERIOD_NS;
    return MIN(MAX(writer->configured.full_ns / 8, NS_PER_S), CHECKPOINT_PERIOD_NS);
}

static bool is_under_pressure(Writer *writer, const Round *round, int64_t now_ns)
{
    bool high = round->pressure && pressure_watch_is_high(round->pressure, now_ns);
    bool was_high = atomic_exchange(&writer->store->under_pressure, high);
    if (high != was_high)
        log_debug("memory or I/O pressure is %s", high ? "high, so each interval is synced" : "low again");
    return high;
}

/* One that fails is tried again after each commit. */
static void sync_if_due(Writer *writer, const Round *round, const Error *problem)
{
    WriterDb *writer_db = &writer->writer_db;
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    bool urgent = is_under_pressure(writer, round, now_ns) && writer->sync_due_ns != INT64_MAX;
    /* On a full disk a checkpoint lets the WAL start over in the space that it has. */
    bool checkpoint = writer_db->wal_has_changes && (problem || now_ns - writer->checkpoint_ns >= CHECKPOINT_PERIOD_NS);
    if (!checkpoint && !urgent && now_ns < writer->sync_due_ns - SYNC_EARLY_NS)
        return;
    Error error;
    int r = checkpoint ? writer_db_checkpoint(writer_db, &error) : writer_db_sync(writer_db, &error);
    if (r < 0 && !writer->sync_failed)
        log_warning("cannot sync the store %s: %s", writer->store->path, error.message);
    writer->sync_failed = r < 0;
    if (r == 0 && checkpoint)
        writer->checkpoint_ns = now_ns;
    if (!writer_db->unsynced)
        writer->sync_due_ns = INT64_MAX;
}

static void after_commit(Writer *writer, const Round *round, const Error *problem)
{
    if (!writer->writer_db.db.sql) {
        writer->upkeep_due = false;
        writer->sync_due_ns = INT64_MAX;
        report_upkeep(writer, round, problem);
        return;
    }
    sync_if_due(writer, round, problem);
    bool has_filled_up = problem && problem->code == -ENOSPC && round->last_problem != -ENOSPC;
    writer->upkeep_due |= round->settle || round->closing || has_filled_up ||
                          writer->added_bytes >= writer_db_chunk_bytes(&writer->writer_db) ||
                          clock_ns(CLOCK_MONOTONIC) - writer->upkeep_ns >= upkeep_period(writer);
    if (writer->upkeep_due)
        do_upkeep(writer, round);
}

static void take_retention(Writer *writer, Retention retention)
{
    if (memcmp(&writer->configured, &retention, sizeof(Retention)) == 0)
        return;
    writer->upkeep_due = writer->upkeep.trim_due = writer->upkeep.retention_is_new = true;
    writer->configured = retention;
    /* volume_fit() raises the cap if there is room. */
    retention.max_bytes = MIN(retention.max_bytes, writer->writer_db.retention.max_bytes);
    writer->writer_db.retention = retention;
}

static void take_round(Writer *writer, Round *round)
{
    Store *store = writer->store;
    LOCK_SCOPE(&store->mutex);
    round->queue = EXCHANGE(store->queue, (Queue){0});
    round->oldest_ns = EXCHANGE(store->oldest_ns, INT64_MAX);
    round->ticket = store->tickets;
    round->settle = store->settle_ticket > store->settled;
    round->closing = store->closing;
    round->last_problem = store->write_problem.code;
    round->pressure = store->pressure;
    round->corruption.code = 0;
    if (store->corruption.code < 0)
        round->corruption = store->corruption;
    if (writer->upkeep.suspects.count == 0 && store->suspects.count > 0) {
        store->suspects = EXCHANGE(writer->upkeep.suspects, store->suspects);
        writer->upkeep_due = true;
    }
    take_retention(writer, store->retention);
    store->wanted_ns = INT64_MAX;
    store->commit_began_ns = clock_ns(CLOCK_MONOTONIC);
    /* Setting the timer also takes back its having fired. */
    store->due_ns = INT64_MAX;
    timerfd_settime(store->timer, 0, &(struct itimerspec){0}, NULL);
}

static int sleep_ms(const Writer *writer)
{
    int64_t ns = writer->upkeep_due ? 0 : upkeep_period(writer);
    if (writer->sync_due_ns != INT64_MAX)
        ns = MIN(ns, writer->sync_failed ? RETRY_PERIOD_NS : writer->sync_due_ns - clock_ns(CLOCK_MONOTONIC));
    return MAX(ns, 0) / NS_PER_MS;
}

static void *run(void *context)
{
    Writer *writer = context;
    for (Round round = {0}; !round.closing;) {
        poll(&(struct pollfd){.fd = writer->store->timer, .events = POLLIN}, 1, sleep_ms(writer));
        take_round(writer, &round);
        Error error;
        int r = commit(writer, &round, &error);
        const Error *problem = r < 0 ? &error : NULL;
        report_commit(writer, &round, problem);
        queue_done(&round.queue);
        after_commit(writer, &round, problem);
    }
    return NULL;
}

static void writer_free(Writer *writer)
{
    queue_writer_free(writer->queue_writer);
    upkeep_done(&writer->upkeep);
    writer_db_close(&writer->writer_db, /* merge_wal */ false);
    free(writer);
}
DEFINE_SCOPED(Writer, writer_free)

int writer_start(Store *store, Error *error)
{
    SCOPED(writer_free) Writer *writer = xcalloc(1, sizeof(*writer));
    *writer = (Writer){
        .store = store,
        .writer_db = {.fd = -1, .retention = store->retention},
        .queue_writer = queue_writer_new(&writer->writer_db),
        .upkeep = {.writer_db = &writer->writer_db, .expires = store->mode == STORE_SERVICE, .retention_is_new = true},
        .configured = store->retention,
        .upkeep_due = true,
        .checkpoint_ns = clock_ns(CLOCK_MONOTONIC),
        .sync_due_ns = INT64_MAX,
    };
    int r = writer_load(writer, error);
    if (r < 0)
        return r;
    file_make_private(store->path);
    backup_remove_leftovers(store->path);
    store->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    if (store->timer < 0)
        return error_set(error, -errno, "cannot create a timer: %m");
    r = thread_start(&writer->thread, "store", run, writer);
    if (r < 0)
        return error_set(error, r, "cannot start its thread: %s", strerror(-r));
    store->writer = STEAL(writer);
    return 0;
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

#include "store/health.h"

#include "store/file_lock.h"
#include "store/shared.h"

int store_check(Store *store, Error *error)
{
    LOCK_SCOPE(&store->mutex);
    const Error *writing = &store->write_problem, *upkeep = &store->upkeep_problem;
    if (writing->code < 0)
        return error_set(error, writing->code, "cannot write to the store: %s", writing->message);
    if (store->queue.bytes >= QUEUE_MAX_BYTES)
        return error_set(error, -ENOBUFS, "the store is dropping intervals, because its disk is too slow");
    if (upkeep->code < 0)
        return error_set(error, upkeep->code, "cannot pack or trim the store: %s", upkeep->message);
    return 0;
}

bool store_writer_is_stuck(Store *store, int64_t timeout_ns)
{
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    LOCK_SCOPE(&store->mutex);
    return MIN(store->wanted_ns, store->commit_began_ns) < now_ns - timeout_ns;
}

StoreHealth store_health(Store *store)
{
    bool problem = store_check(store, NULL) < 0 || store_writer_is_stuck(store, STUCK_TIMEOUT_NS);
    int64_t bytes = file_bytes(store->path);
    LOCK_SCOPE(&store->mutex);
    return (StoreHealth){
        .bytes = bytes,
        .max_bytes = store->retention.max_bytes,
        .dropped_frames = store->losses.frames,
        .problem = problem,
    };
}

int64_t store_dropped_frames(Store *store, int64_t session)
{
    LOCK_SCOPE(&store->mutex);
    const SessionLoss *loss = losses_of(&store->losses, session);
    return loss ? loss->frames : 0;
}

int store_sync_whole(Store *store, int64_t session, int64_t dropped_before, Error *error)
{
    int r = store_sync(store, error);
    if (r == 0 && store_dropped_frames(store, session) > dropped_before)
        return error_set(error, -EIO, "the store has just dropped intervals; see 'pmuctl status'");
    return r;
}

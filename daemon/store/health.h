/* How the store is doing, without reading it. */
#pragma once

#include "store/store.h"

/* A thread whose work is this long overdue counts as stuck. */
#define STUCK_TIMEOUT_NS (5 * NS_PER_S)

typedef struct {
    int64_t bytes, max_bytes, dropped_frames;
    bool problem;
} StoreHealth;

StoreHealth store_health(Store *store);
/* Neither does any I/O. The first says why the store does not take or trim intervals just now. */
int store_check(Store *store, Error *error);
bool store_writer_is_stuck(Store *store, int64_t timeout_ns);
int64_t store_dropped_frames(Store *store, int64_t session);
/* As store_sync(), but it also fails if the session has by then lost more frames than `dropped_before`. */
int store_sync_whole(Store *store, int64_t session, int64_t dropped_before, Error *error);

/* The daemon's shared state, which sessions and methods work with. It outlives every session and every call. */
#pragma once

#include "host/tunables.h"
#include "lib/budget.h"
#include "metrics/choice.h"
#include "store/store.h"

typedef struct Sessions Sessions;
typedef struct Standing Standing;
typedef struct Health Health;

/* Receives the frames of each stored session that is not a command's. The callbacks run on the tick, so they must not
 * wait. The record's address identifies the session, and only its `name` and `standing` may be read. */
typedef struct {
    void (*on_frame)(void *context, const SessionRecord *session, Frame *frame, int64_t late_ticks);
    void (*on_halt)(void *context, const SessionRecord *session); /* The session pauses or ends. */
    void *context;                                                /* NULL if there is no observer. */
} FrameObserver;

/* Its members are set before the first session or call, and then stay as they are. */
typedef struct {
    const char *cpuid;  /* For host_read(). */
    bool is_private;    /* pmuctl started this pmud for one command. It changes tunables only on explicit flags. */
    bool is_scratch;    /* Its store is removed when it ends, although its caller wanted one that lasts. */
    int64_t started_ns; /* Monotonic. */
    EventCatalog *events;
    MetricCatalog *metrics;
    Tunables *tunables;
    MemoryBudget *memory; /* For all that callers make pmud hold. */
    Store *store;         /* NULL in a private pmud that has none. */
    Sessions *sessions;
    Standing *standing;
    Health *health; /* NULL in a private pmud. */
    FrameObserver observer;
} DaemonContext;

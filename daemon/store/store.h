/* Sessions and their frames in one SQLite file. Every function is safe from any thread. */
#pragma once

#include "lib/clock.h"
#include "store/metadata.h"

typedef struct Store Store;

typedef enum {
    STORE_SERVICE,   /* The only writer. Expires old data, and sets a corrupt file aside. */
    STORE_PRIVATE,   /* The only writer, but does neither. */
    STORE_READ_ONLY, /* Changes nothing, and works beside a writer. */
} StoreMode;

typedef struct {
    int64_t full_ns;   /* How long standing sessions keep every interval. */
    int64_t rollup_ns; /* How long they keep one-minute rollups. */
    int64_t max_bytes; /* The file and its WAL together. */
} Retention;

#define RETENTION_DEFAULT ((Retention){14 * NS_PER_DAY, 400 * NS_PER_DAY, INT64_C(2) << 30})
#define RETENTION_MIN_BYTES (INT64_C(1) << 20)

/* A writer marks the sessions that it finds running or paused as interrupted. */
int store_open(const char *path, StoreMode mode, Retention retention, Store **ret, Error *error);
/* Writes what is queued first. */
void store_close(Store *store);
DEFINE_SCOPED(Store, store_close)
void store_set_retention(Store *store, Retention retention);

/* Adds the session and sets its id if that is 0, else updates it. It never waits for the disk: the functions below
 * see the change at once, and it is written in order with the frames, or when space returns. */
void store_save_session(Store *store, SessionRecord *record);
/* By rising id, and without their details, which are dear to copy. */
void store_list_sessions(Store *store, SessionRecords *ret);
/* False if there is none of that id, or name. */
bool store_get_session(Store *store, int64_t id, SessionRecord *ret);
bool store_find_session(Store *store, const char *name, SessionRecord *ret);
/* With all of its data. Returns once that is done. */
int store_delete_session(Store *store, int64_t session, Error *error);

/* These never wait. A layout is added before its frames. A frame that finds the queue full is dropped and counted. */
void store_add_layout(Store *store, int64_t session, Layout *layout);
void store_add_frame(Store *store, int64_t session, Frame *frame);
void store_add_mark(Store *store, int64_t session, int64_t wall_ns, int64_t monotonic_ns, const char *text);
/* Returns once all that was added before is committed or counted as dropped, or says why nothing can be written. */
int store_sync(Store *store, Error *error);
/* For whoever could add faster than the store writes, and so crowd out the sessions' ticks. */
void store_wait_for_room(Store *store);
/* As store_sync(), and also waits for the packing, expiry and deletion that are due. */
int store_settle(Store *store, Error *error);

/* True while sessions that users started fill half of Retention.max_bytes, so that they must stop. Never waits. */
bool store_users_full(Store *store);

/* Both give the oldest first, and only what is committed. */
int store_list_marks(Store *store, int64_t session, Marks *ret, Error *error);
int store_list_layouts(Store *store, int64_t session, Layouts *ret, Error *error);

/* One for each layout that has frames near the scan's range, oldest first. `kinds` has a bit for each TargetKind. */
int store_list_stretches(Store *store, const Scan *scan, unsigned kinds, Stretches *ret, Error *error);

/* Calls `visit` with each target that the session has on record. A negative result ends it and is returned. */
int store_visit_targets(Store *store, int64_t session, int (*visit)(void *context, Target *target), void *context,
                        Error *error);

/* Visits, in the order of their recording and each interval once, the frames committed before the call. */
int store_scan(Store *store, const Scan *scan, Error *error);

/* The varlink type StoreStatus: size, history held, and what was dropped and why. */
json_t *store_status(Store *store);

/* Writes a consistent, compact copy of what is committed to a file, pipe or socket. A slow reader holds up nothing. */
int store_backup(Store *store, int fd, Error *error);

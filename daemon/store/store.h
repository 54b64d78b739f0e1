/* Sessions and their frames in one SQLite file. Every function is safe from any thread. */
#pragma once

#include "lib/clock.h"
#include "store/metadata.h"

typedef struct Store Store;

typedef enum {
    STORE_SERVICE,   /* The only writer. Expires old data, and salvages a damaged file. */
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
/* From then on, each interval is synced at once while the files `memory` and `io` in this folder, which is
 * /proc/pressure, show the machine to be in trouble. Call it once. */
void store_watch_pressure(Store *store, const char *folder);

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
/* The same for an entry of any kind. It takes a copy. */
void store_add_timeline_entry(Store *store, int64_t session, const Mark *entry);
/* Returns once all that was added before is committed or counted as dropped, or says why nothing can be written. */
int store_sync(Store *store, Error *error);
/* For whoever could add faster than the store writes, and so crowd out the sessions' ticks. */
void store_wait_for_room(Store *store);
/* As store_sync(), and also waits for all upkeep that is due, however long that takes. */
int store_settle(Store *store, Error *error);

/* True while sessions that users started fill half of Retention.max_bytes, so that they must stop. Never waits. */
bool store_users_full(Store *store);

/* These give the oldest first, and only what is committed. Marks are the timeline's entries of kind MARK_NOTE. */
int store_list_timeline(Store *store, const TimelineSearch *search, Marks *ret, Error *error);
int store_list_marks(Store *store, int64_t session, Marks *ret, Error *error);
int store_list_layouts(Store *store, int64_t session, Layouts *ret, Error *error);

/* The functions from here to store_scan() read a range of time. Their time and memory follow that range, not all that
 * the store holds. The store keeps targets by the chunk, which is a few minutes and at most an hour, so the first three
 * may also report what was there that long before or after the range. They pass over times that are lost to damage. */

/* One for each layout that has frames in the scan's range, oldest first. It reads no names and no frames. */
int store_list_stretches(Store *store, const Scan *scan, KindSet kinds, Stretches *ret, Error *error);
/* The kinds of target that the range has. It is as quick. */
int store_find_kinds(Store *store, int64_t session, int64_t since_ns, int64_t until_ns, KindSet *ret, Error *error);
/* Visits the targets of the range, oldest first. It remembers only one chunk's targets, so a target is visited again if
 * it leaves and returns, or if its label or aliases change. The last visit has the latest ones. */
int store_visit_targets(Store *store, const TargetSearch *search, Error *error);

/* Visits, in the order of their recording and each interval once, the frames committed before the call. It holds the
 * wanted targets of one chunk at a time. */
int store_scan(Store *store, const Scan *scan, Error *error);

/* The varlink type StoreStatus: size, history held, and what was dropped and why. */
json_t *store_status(Store *store);

/* Writes a consistent, compact copy of what is committed to a file, pipe or socket. A slow reader holds up nothing. */
int store_backup(Store *store, int fd, Error *error);

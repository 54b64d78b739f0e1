/* What the store's callers and its writer thread share.
 * docs/internals/architecture.md has the order of the locks. */
#pragma once

#include "store/db.h"
#include "store/pressure.h"
#include "store/queue.h"
#include "store/session_list.h"
#include "store/store.h"

typedef struct Writer Writer;

struct Store {
    char *path;
    StoreMode mode;
    Writer *writer; /* NULL with STORE_READ_ONLY. */
    int timer;      /* The writer sleeps on it. */
    atomic_bool users_full, under_pressure;
    _Atomic int64_t volume_cap; /* What the volume has room for, or 0 if that is no less than max_bytes. */
    atomic_uint scans;          /* Under way. */

    /* Held while a session is changed and queued, so that the list and the queue agree. */
    pthread_mutex_t save_mutex;
    SessionList sessions;
    int64_t last_session;

    /* Held while the file is opened or replaced. */
    pthread_mutex_t file_mutex;
    int fd;
    atomic_uint generation; /* Rises when the file is replaced. */
    Db idle_reader;         /* A connection for the next call that reads, or all zero. */
    char *unsalvaged;       /* A file that was set aside, until the new one has its rows. Readers use it meanwhile. */

    /* Guards the rest. It is never held across I/O, as ticks take it. */
    pthread_mutex_t mutex;
    pthread_cond_t progress;
    Retention retention;
    Queue queue;
    int64_t oldest_ns;       /* Monotonic, or INT64_MAX: the start of the oldest interval or item in the queue. */
    PressureWatch *pressure; /* Once set, it is the writer's. */
    int64_t due_ns;          /* When the timer will fire, on the monotonic clock; INT64_MAX if it is not set. */
    /* Monotonic, or INT64_MAX: when the writer was to take its next round, and when it began the commit under way. */
    int64_t wanted_ns, commit_began_ns;
    bool closing;

    /* Each wait takes the next ticket, and the writer says how far it has come. */
    uint64_t tickets, settle_ticket;
    uint64_t synced, purged, settled;

    Error write_problem, upkeep_problem; /* The code is 0 while all is well. */
    Error corruption;                    /* Met by a reader, for the writer to act on. */
    Losses losses;
    ChunkKeys suspects;  /* Readers have met a bad block in these. */
    bool deletions_wait; /* The last commit could not write them. */
};

/* With the mutex held: has the writer wake after this long at the latest. */
void store_wake(Store *store, int64_t delay_ns);

/* Locks the file, loads the sessions and starts the thread. */
int writer_start(Store *store, Error *error);
/* Writes what is queued, and ends the thread. */
void writer_stop(Store *store);

/* Removes the copies that a crash left half made. The path has a slash. */
void backup_remove_leftovers(const char *store_path);

/* Calls `read` with a connection of its own, unless the store has no tables yet. It tells the writer of any damage that
 * was met. If `read` fails for that before it has called back, the service salvages the store and calls it again. */
typedef int StoreReader(Db *db, void *context, Error *error);
int store_read(Store *store, StoreReader *read, void *context, Error *error);

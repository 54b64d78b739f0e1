/* What the store's callers and its writer thread share. */
#pragma once

#include "store/db.h"
#include "store/queue.h"
#include "store/session_list.h"
#include "store/store.h"

typedef struct Writer Writer;

struct Store {
    char *path;
    StoreMode mode;
    Writer *writer; /* NULL with STORE_READ_ONLY. */
    int timer;      /* The writer sleeps on it. */
    atomic_bool users_full;
    atomic_uint scans; /* Under way. */

    /* Held while a session is changed and queued, so that the list and the queue agree. */
    pthread_mutex_t save_mutex;
    SessionList sessions;
    int64_t last_session;

    /* Held while the file is opened or replaced. */
    pthread_mutex_t file_mutex;
    int fd;
    atomic_uint generation; /* Rises when the file is replaced. */

    /* Guards the rest. It is never held across I/O, as ticks take it. */
    pthread_mutex_t mutex;
    pthread_cond_t progress;
    Retention retention;
    Queue queue;
    int64_t due_ns; /* When the timer will fire, on the monotonic clock; INT64_MAX if it is not set. */
    /* Monotonic, or INT64_MAX: when the writer was to take its next round, and when it began the commit under way. */
    int64_t wanted_ns, commit_began_ns;
    bool closing;

    /* Each wait takes the next ticket, and the writer says how far it has come. */
    uint64_t tickets, settle_ticket;
    uint64_t synced, settled;

    Error write_problem, maintenance_problem; /* The code is 0 while all is well. */
    Error corruption;                         /* Met by a reader, for the writer to act on. */
    Losses losses;
    char *set_aside;
};

/* With the mutex held: has the writer wake after this long at the latest. */
void store_wake(Store *store, int64_t delay_ns);

/* Locks the file, loads the sessions and starts the thread. */
int writer_start(Store *store, Error *error);
/* Writes what is queued, and ends the thread. */
void writer_stop(Store *store);

/* Removes the copies that a crash left half made. The path has a slash. */
void backup_remove_leftovers(const char *store_path);

/* A connection for one call on any thread. */
typedef struct {
    Store *store;
    Db db;
    unsigned generation;
} ReadConnection;

/* Positive if it is open, and 0 if the store has no tables yet. */
int read_connection_open(ReadConnection *connection, Store *store, Error *error);
/* Closes it and returns `result`. If that says that the store is corrupt, the writer is told. */
int read_connection_close(ReadConnection *connection, int result, Error *error);

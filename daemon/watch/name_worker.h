/* Reads container runtimes' files on a thread of its own, so that a file system that hangs delays only names. Every
 * function is safe from any thread. */
#pragma once

#include "watch/tree.h"

typedef struct NameWorker NameWorker;

typedef struct {
    Cgroup *cgroup; /* It holds a reference. */
    RuntimeNames names;
} FoundNames;

typedef ARRAY(FoundNames) FoundNamesList;

int name_worker_new(NameWorker **ret, Error *error);
/* A thread that is stuck in a file system is left to end by itself. */
void name_worker_free(NameWorker *worker);

/* It asks again, less and less often, until the runtime has a name or the cgroup is gone. After that it answers
 * again whenever the container is renamed. */
void name_worker_ask(NameWorker *worker, Cgroup *cgroup);
/* Drops the waiting questions about cgroups that exist, for a caller that is about to ask them all again. */
void name_worker_cancel(NameWorker *worker);
/* Waits until each question has been asked once: for 2 s at most, and not at all for a lookup that is stuck. */
void name_worker_wait(NameWorker *worker);

/* Readable when there are answers to take. */
int name_worker_fd(const NameWorker *worker);
FoundNamesList name_worker_take(NameWorker *worker);
void found_names_done(FoundNamesList *list);
DEFINE_SCOPED_VALUE(FoundNamesList, found_names_done)

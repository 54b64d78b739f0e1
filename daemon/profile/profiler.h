/* Samples a session's targets for one stretch of time. One thread drains the rings and opens mapped files, and another
 * symbolizes, so a binary that is slow to read delays neither draining nor the session. */
#pragma once

#include "collect/spec.h"
#include "events/catalog.h"
#include "host/task.h"
#include "profile/spec.h"
#include "store/store.h"

typedef struct Profiler Profiler;

/* All that it points at must outlive the profiler. */
typedef struct {
    const ProfileSpec *spec;
    const CollectSpec *targets;
    const Pids *processes; /* Those of the targets' that are still there. Needed only while it opens. */
    EventCatalog *catalog;
    const Host *host;
    bool privileged;
    pid_t command; /* A child that has yet to execute the command, or 0. */
} ProfilerRequest;

/* Opens everything or nothing. */
int profiler_open(const ProfilerRequest *asked, Strings *notes, Profiler **ret, Error *error);

/* Of the first event. */
typedef struct {
    const char *event;
    bool user_only;
    size_t ring_bytes;
} ProfilerFacts;

ProfilerFacts profiler_facts(const Profiler *profiler);

/* Returns once it is sampling. */
void profiler_start(Profiler *profiler, Store *store, int64_t session, bool standing);
/* Stops sampling at once. */
void profiler_stop(Profiler *profiler);
/* Returns once the last samples are named and with the store. What went wrong is added to `notes`. */
void profiler_close(Profiler *profiler, Strings *notes);

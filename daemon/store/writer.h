/* The state of the writer's thread, which writer.c runs. writer_file.c opens, loads and replaces its file. */
#pragma once

#include "store/queue_writer.h"
#include "store/shared.h"
#include "store/upkeep.h"

struct Writer {
    Store *store;
    pthread_t thread;
    WriterDb writer_db;
    QueueWriter *queue_writer;
    Upkeep upkeep;
    Retention configured;

    bool upkeep_due, upkeep_failed, sync_failed;
    int64_t added_bytes; /* Since the last upkeep. */
    int64_t reported_drops;

    /* On the monotonic clock. */
    int64_t upkeep_ns, checkpoint_ns; /* When each was last done. */
    int64_t sync_due_ns;              /* INT64_MAX while no data waits for a sync. */
    int64_t salvage_debt_ns;          /* Each salvage moves it further into the future. */
};

/* Opens the file and loads its sessions. The service salvages a damaged one. */
int writer_load(Writer *writer, Error *error);
/* Opens the file if it is not open. */
int writer_connect(Writer *writer, Error *error);
/* Sets a damaged file aside, or gives up one that was removed, so that writer_connect() starts a new one. Sessions that
 * must be written again are put in front of `taken`. */
int writer_start_over(Writer *writer, Queue *taken, const Error *cause, Error *error);

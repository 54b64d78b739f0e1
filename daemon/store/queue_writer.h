/* Writes a queue in one transaction: frames as batches, and the layouts and names that they need. */
#pragma once

#include "store/queue.h"
#include "store/writer_db.h"

typedef struct QueueWriter QueueWriter;

QueueWriter *queue_writer_new(WriterDb *writer_db);
void queue_writer_free(QueueWriter *queue_writer);

/* All or nothing. Returns about how many bytes it added. */
int64_t queue_writer_write(QueueWriter *queue_writer, const Queue *queue, Error *error);
/* Writes only its deletions, which need no room on the disk. Writing them again later does no harm. */
int queue_writer_delete(QueueWriter *queue_writer, const Queue *queue, Error *error);
/* The store is a new one, so live layouts and targets must be written again. */
void queue_writer_start_over(QueueWriter *queue_writer);

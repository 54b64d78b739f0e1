/* A running session's frames, as they end, for one reader. */
#pragma once

#include "lib/budget.h"
#include "model/frame.h"

typedef struct FrameQueue FrameQueue;

/* A backlog is charged to the reader's share of the budget. NULL, with errno set, if there is no descriptor for it. */
FrameQueue *frame_queue_new(Layout *layout, MemoryBudget *budget, uid_t reader);
FrameQueue *frame_queue_ref(FrameQueue *frame_queue);
void frame_queue_unref(FrameQueue *frame_queue);
DEFINE_SCOPED(FrameQueue, frame_queue_unref)

/* The layout that the session had when the queue was made. */
Layout *frame_queue_layout(const FrameQueue *frame_queue);

/* Waits for a frame, and returns 1 with a reference to it, or 0 once the session has ended. -EPIPE if the peer of
 * `socket` hangs up meanwhile, and ERROR_LIMIT if the reader fell too far behind, or the budget had no room for its
 * backlog. */
int frame_queue_next(FrameQueue *frame_queue, int socket, Frame **ret, Error *error);

/* For the reader, when it leaves. It frees the backlog at once, though the session may keep its reference. */
void frame_queue_close(FrameQueue *frame_queue);

/* For the session. Neither waits, and frame_queue_push() is false once the reader has gone. */
bool frame_queue_push(FrameQueue *frame_queue, Frame *frame);
void frame_queue_end(FrameQueue *frame_queue);

/* What waits to be written, in order. */
#pragma once

#include "store/profiles.h"

typedef enum {
    ITEM_FRAME,
    ITEM_LAYOUT,
    ITEM_MARK,
    ITEM_PROFILE,
    ITEM_SESSION,
    ITEM_DELETION,
} ItemKind;

/* It owns what it points at. */
typedef struct {
    ItemKind kind;
    int64_t session;
    union {
        Frame *frame;
        Layout *layout;
        Mark *mark;
        ProfileBlock *profile;
        SessionRecord *record;
    };
    size_t bytes; /* Of memory, as far as it counts towards the queue's limit. queue_push() sets it. */
} Item;

typedef struct {
    ARRAY(Item) items;
    size_t bytes;
} Queue;

#define QUEUE_MAX_BYTES (4 << 20)

typedef struct {
    int64_t session, frames;
} SessionLoss;

typedef struct {
    int64_t frames, marks;
    int64_t since_ns, until_ns; /* The wall time from the first frame's start to the last one's end. */
    ARRAY(SessionLoss) by_session;
} Losses;

/* NULL if the session has lost no frame. */
SessionLoss *losses_of(const Losses *losses, int64_t session);

Item item_for_session(const SessionRecord *record);

/* Takes the item over. A frame or a mark that finds the queue full is dropped and counted, and a block of a
 * profile is refused. */
void queue_push(Queue *queue, Item item, Losses *losses);
/* Puts all of `earlier` in front, and empties it. */
void queue_prepend(Queue *queue, Queue *earlier);
bool queue_has_session(const Queue *queue, int64_t session);
bool queue_has_deletion(const Queue *queue);

void queue_drop_frames(Queue *queue, Losses *losses);

void queue_done(Queue *queue);
DEFINE_SCOPED_VALUE(Queue, queue_done)

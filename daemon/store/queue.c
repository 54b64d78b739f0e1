#include "store/queue.h"

#include <string.h>

Item item_for_session(const SessionRecord *record)
{
    SessionRecord copy = session_record_copy(record);
    return (Item){ITEM_SESSION, record->id, .record = xmemdup(&copy, sizeof(copy))};
}

static void item_done(Item *item)
{
    if (item->kind == ITEM_FRAME) {
        frame_unref(item->frame);
    } else if (item->kind == ITEM_LAYOUT) {
        layout_unref(item->layout);
    } else if (item->kind == ITEM_MARK) {
        mark_done(item->mark);
        free(item->mark);
    } else if (item->kind == ITEM_PROFILE) {
        profile_block_unref(item->profile);
    } else if (item->kind == ITEM_SESSION) {
        session_record_done(item->record);
        free(item->record);
    }
}

static size_t target_bytes(const Target *target)
{
    size_t bytes = sizeof(Target) + strlen(target->name) + strlen(target->label ?: "") + strlen(target->details ?: "");
    ARRAY_FOREACH (alias, target->aliases)
        bytes += sizeof(*alias) + strlen(*alias);
    return bytes;
}

/* A roster that the frame before does not share, and the targets that it has dropped: only the queue keeps those. */
static size_t roster_bytes(const Queue *queue, const Frame *frame)
{
    const Roster *now = frame->roster, *before = NULL;
    for (size_t i = queue->items.count; i > 0 && !before; i--) {
        const Item *item = &queue->items.items[i - 1];
        if (item->kind == ITEM_FRAME && item->frame->layout == frame->layout)
            before = item->frame->roster;
    }
    if (before == now)
        return 0;
    size_t bytes = sizeof(Roster) + now->count * sizeof(Target *);
    for (size_t i = 0, j = 0; before && i < before->count; i++) {
        while (j < now->count && now->targets[j]->id < before->targets[i]->id)
            j++;
        if (j == now->count || now->targets[j] != before->targets[i])
            bytes += target_bytes(before->targets[i]);
    }
    return bytes;
}

/* The other kinds are never dropped, and are as few as the sessions. */
static size_t item_bytes(const Queue *queue, const Item *item)
{
    if (item->kind == ITEM_FRAME)
        return sizeof(Item) + sizeof(Frame) + item->frame->samples.count * sizeof(Sample) +
               roster_bytes(queue, item->frame);
    if (item->kind == ITEM_PROFILE)
        return sizeof(Item) + sizeof(ProfileBlock) + item->profile->names.capacity + item->profile->samples.capacity;
    return item->kind == ITEM_MARK ? sizeof(Item) + sizeof(Mark) + strlen(item->mark->text) : 0;
}

/* A session that is saved again and again while nothing can be written takes one place. */
static bool replace_record(Queue *queue, Item item)
{
    for (size_t i = queue->items.count; i-- > 0;) {
        Item *earlier = &queue->items.items[i];
        if (earlier->session != item.session || earlier->kind != ITEM_SESSION)
            continue;
        if (!session_is_live(earlier->record->state) || !session_is_live(item.record->state))
            return false;
        item_done(earlier);
        *earlier = item;
        return true;
    }
    return false;
}

SessionLoss *losses_of(const Losses *losses, int64_t session)
{
    ARRAY_FOREACH (loss, losses->by_session)
        if (loss->session == session)
            return loss;
    return NULL;
}

static void drop(Item *item, Losses *losses)
{
    losses->marks += item->kind == ITEM_MARK;
    if (item->kind == ITEM_PROFILE)
        item->profile->refused = true;
    if (item->kind == ITEM_FRAME) {
        if (losses->frames == 0)
            losses->since_ns = item->frame->wall_ns - item->frame->length_ns;
        losses->frames++;
        losses->until_ns = item->frame->wall_ns;
        SessionLoss *own = losses_of(losses, item->session);
        if (!own)
            own = ARRAY_PUSH(losses->by_session, (SessionLoss){.session = item->session});
        own->frames++;
    }
    item_done(item);
}

void queue_push(Queue *queue, Item item, Losses *losses)
{
    item.bytes = item_bytes(queue, &item);
    if (item.bytes > 0 && queue->bytes >= QUEUE_MAX_BYTES) {
        drop(&item, losses);
        return;
    }
    bool replaced = item.kind == ITEM_SESSION && replace_record(queue, item);
    if (!replaced)
        ARRAY_PUSH(queue->items, item);
    queue->bytes += item.bytes;
}

void queue_prepend(Queue *queue, Queue *earlier)
{
    ARRAY_FOREACH (item, queue->items)
        ARRAY_PUSH(earlier->items, *item);
    earlier->bytes += queue->bytes;
    free(queue->items.items);
    *queue = EXCHANGE(*earlier, (Queue){0});
}

bool queue_has_session(const Queue *queue, int64_t session)
{
    ARRAY_FOREACH (item, queue->items)
        if (item->session == session && item->kind == ITEM_SESSION)
            return true;
    return false;
}

bool queue_has_deletion(const Queue *queue)
{
    ARRAY_FOREACH (item, queue->items)
        if (item->kind == ITEM_DELETION)
            return true;
    return false;
}

void queue_drop_frames(Queue *queue, Losses *losses)
{
    size_t kept = 0;
    ARRAY_FOREACH (item, queue->items) {
        if (item->kind != ITEM_FRAME) {
            queue->items.items[kept++] = *item;
            continue;
        }
        queue->bytes -= item->bytes;
        drop(item, losses);
    }
    queue->items.count = kept;
}

void queue_done(Queue *queue)
{
    ARRAY_FOREACH (item, queue->items)
        item_done(item);
    free(queue->items.items);
    *queue = (Queue){0};
}

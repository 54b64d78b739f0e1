#include "session/frame_queue.h"

#include <poll.h>
#include <sys/eventfd.h>

#define MAX_FRAMES 1024
#define MAX_SAMPLES (1 << 20)
/* A backlog this small is not charged, so that a reader who keeps up is never cut off for its user's other calls. */
#define MAX_UNCHARGED_BYTES (256 << 10)

typedef struct {
    Frame *frame;
    size_t bytes;
} QueuedFrame;

struct FrameQueue {
    atomic_uint references;
    Layout *layout;
    int wake_fd;

    pthread_mutex_t lock; /* Guards the rest. */
    QueuedFrame ring[MAX_FRAMES];
    size_t first, count, samples, bytes;
    MemoryAccount account;
    MemoryCharge charge;
    bool ended, overrun;
};

FrameQueue *frame_queue_new(Layout *layout, MemoryBudget *budget, uid_t reader)
{
    int wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (wake_fd < 0)
        return NULL;
    FrameQueue *frame_queue = xcalloc(1, sizeof(*frame_queue));
    frame_queue->references = 1;
    frame_queue->layout = layout_ref(layout);
    frame_queue->wake_fd = wake_fd;
    frame_queue->account = (MemoryAccount){.budget = budget, .user = reader, .never_waits = true};
    frame_queue->charge.account = &frame_queue->account;
    pthread_mutex_init(&frame_queue->lock, NULL);
    return frame_queue;
}

FrameQueue *frame_queue_ref(FrameQueue *frame_queue)
{
    frame_queue->references++;
    return frame_queue;
}

/* One frame alone is no backlog, however large it is. */
static int charge_backlog(FrameQueue *frame_queue)
{
    size_t bytes = frame_queue->count > 1 ? frame_queue->bytes : 0;
    return memory_charge_set(&frame_queue->charge, bytes > MAX_UNCHARGED_BYTES ? bytes : 0, NULL);
}

static void add_newest(FrameQueue *frame_queue, Frame *frame)
{
    ASSERT_LOCKED(&frame_queue->lock);
    assert(frame_queue->count < MAX_FRAMES);
    size_t end = frame_queue->first + frame_queue->count;
    size_t bytes = sizeof(*frame) + frame->samples.capacity * sizeof(Sample);
    if (frame_queue->count == 0 || frame_queue->ring[(end - 1) % MAX_FRAMES].frame->roster != frame->roster)
        bytes += frame->roster->count * sizeof(Target *);
    frame_queue->ring[end % MAX_FRAMES] = (QueuedFrame){frame_ref(frame), bytes};
    frame_queue->count++;
    frame_queue->samples += frame->samples.count;
    frame_queue->bytes += bytes;
}

static Frame *take_oldest(FrameQueue *frame_queue)
{
    assert(frame_queue->count > 0);
    QueuedFrame oldest = frame_queue->ring[frame_queue->first];
    frame_queue->first = (frame_queue->first + 1) % MAX_FRAMES;
    frame_queue->count--;
    frame_queue->samples -= oldest.frame->samples.count;
    frame_queue->bytes -= oldest.bytes;
    return oldest.frame;
}

static void discard_all(FrameQueue *frame_queue)
{
    while (frame_queue->count > 0)
        frame_unref(take_oldest(frame_queue));
    memory_charge_done(&frame_queue->charge);
}

void frame_queue_unref(FrameQueue *frame_queue)
{
    if (!frame_queue || --frame_queue->references > 0)
        return;
    discard_all(frame_queue);
    layout_unref(frame_queue->layout);
    close(frame_queue->wake_fd);
    free(frame_queue);
}

Layout *frame_queue_layout(const FrameQueue *frame_queue)
{
    return frame_queue->layout;
}

bool frame_queue_push(FrameQueue *frame_queue, Frame *frame)
{
    if (frame_queue->references == 1)
        return false;
    LOCK_SCOPE(&frame_queue->lock);
    frame_queue->overrun |= frame_queue->count == MAX_FRAMES || frame_queue->samples > MAX_SAMPLES;
    if (!frame_queue->overrun) {
        add_newest(frame_queue, frame);
        int r = charge_backlog(frame_queue);
        frame_queue->overrun = r < 0;
    }
    if (frame_queue->overrun)
        discard_all(frame_queue);
    eventfd_write(frame_queue->wake_fd, 1);
    return !frame_queue->overrun;
}

void frame_queue_close(FrameQueue *frame_queue)
{
    LOCK_SCOPE(&frame_queue->lock);
    frame_queue->overrun = true;
    discard_all(frame_queue);
}

void frame_queue_end(FrameQueue *frame_queue)
{
    LOCK_SCOPE(&frame_queue->lock);
    frame_queue->ended = true;
    eventfd_write(frame_queue->wake_fd, 1);
}

/* As frame_queue_next(), but -EAGAIN in place of waiting. */
static int try_next(FrameQueue *frame_queue, Frame **ret, Error *error)
{
    LOCK_SCOPE(&frame_queue->lock);
    if (frame_queue->overrun)
        return error_set(error, ERROR_LIMIT, "the reader fell too far behind the session; 'pmuctl query' has it all");
    if (frame_queue->count == 0)
        return frame_queue->ended ? 0 : -EAGAIN;
    *ret = take_oldest(frame_queue);
    charge_backlog(frame_queue); /* It only falls, which cannot fail. */
    return 1;
}

int frame_queue_next(FrameQueue *frame_queue, int socket, Frame **ret, Error *error)
{
    for (;;) {
        int r = try_next(frame_queue, ret, error);
        if (r != -EAGAIN)
            return r;
        /* Only POLLHUP matters on the socket: a peer that has shut down writing may still be reading. */
        struct pollfd watched[] = {{.fd = frame_queue->wake_fd, .events = POLLIN}, {.fd = socket}};
        if (poll(watched, LENGTH_OF(watched), -1) > 0 && watched[1].revents)
            return error_set(error, -EPIPE, "the caller has gone");
        eventfd_t ignored;
        eventfd_read(frame_queue->wake_fd, &ignored);
    }
}

/* Merges the records of all rings in the order of time. */
#include <sys/epoll.h>

#include "lib/clock.h"
#include "profile/sample_events_state.h"

/* Every record has this: a sample at its start, and any other at its end. */
typedef struct {
    uint32_t pid, tid;
    uint64_t time;
} Stamp;

static Stamp stamp_of(const Ring *ring, struct perf_event_header header)
{
    Stamp stamp;
    ring_copy(ring, header.type == PERF_RECORD_SAMPLE ? sizeof(header) : header.size - sizeof(stamp), &stamp,
              sizeof(stamp));
    return stamp;
}

/* Sets the ring's `next_ns`, and returns whether it has a record from before `until_ns`. */
static bool look_ahead(SampleEventRing *source, int64_t until_ns)
{
    struct perf_event_header header = ring_peek(&source->ring);
    source->next_ns = header.size > 0 ? (int64_t)stamp_of(&source->ring, header).time : INT64_MAX;
    return source->next_ns < until_ns;
}

static void sift_down(SampleEvents *sample_events, size_t at)
{
    SampleEventRing **heap = sample_events->due.items;
    while (2 * at + 1 < sample_events->due.count) {
        size_t child = 2 * at + 1;
        child += child + 1 < sample_events->due.count && heap[child + 1]->next_ns < heap[child]->next_ns;
        if (heap[at]->next_ns <= heap[child]->next_ns)
            break;
        heap[at] = EXCHANGE(heap[child], heap[at]);
        at = child;
    }
}

static SampleEventRecord take_record(SampleEvents *sample_events, SampleEventRing *source)
{
    struct perf_event_header header = ring_peek(&source->ring);
    Stamp stamp = stamp_of(&source->ring, header);
    ring_copy(&source->ring, 0, sample_events->record, header.size);
    ring_skip(&source->ring, header.size);
    if (header.type == PERF_RECORD_LOST)
        sample_events->by_kind[source->kind].lost += sample_events->record[2];
    if (header.type == PERF_RECORD_LOST_SAMPLES)
        sample_events->by_kind[source->kind].lost += sample_events->record[1];
    sample_events->by_kind[source->kind].throttles += header.type == PERF_RECORD_THROTTLE;
    return (SampleEventRecord){source->kind, source->cpu, stamp.time,
                               stamp.pid,    stamp.tid,   (const void *)sample_events->record};
}

void sample_events_drain(SampleEvents *sample_events, void (*visit)(void *context, const SampleEventRecord *record),
                         void *context)
{
    struct epoll_event events[64];
    while (epoll_wait(sample_events->epoll, events, LENGTH_OF(events), 0) == LENGTH_OF(events))
        continue;
    /* Records after this time wait for the next drain: an earlier one that they depend on may still arrive in a ring
     * that was already checked. */
    int64_t until_ns = clock_ns(CLOCK_MONOTONIC);
    ARRAY_FOREACH (source, sample_events->rings)
        if (look_ahead(source, until_ns))
            ARRAY_PUSH(sample_events->due, source);
    for (size_t i = sample_events->due.count / 2; i-- > 0;)
        sift_down(sample_events, i);
    while (sample_events->due.count > 0) {
        SampleEventRecord record = take_record(sample_events, sample_events->due.items[0]);
        visit(context, &record);
        if (!look_ahead(sample_events->due.items[0], until_ns))
            sample_events->due.items[0] = sample_events->due.items[--sample_events->due.count];
        sift_down(sample_events, 0);
    }
}

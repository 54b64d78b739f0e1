/* What sample_events.c, which opens the sample events, shares with drain.c, which reads them. */
#pragma once

#include "profile/ring.h"
#include "profile/sample_events.h"

typedef struct {
    SampleEventKind kind;
    int cpu;
    Ring ring;
    ARRAY(int) fds;      /* The first has the ring. */
    uint64_t enabled_ns; /* Its enabled time at the last check. */
    int64_t next_ns;     /* While it is drained: the time of its next record. */
} SampleEventRing;

typedef struct {
    struct perf_event_attr attr;
    size_t ring_size;
    bool settled; /* The kernel has accepted its attributes. */
    uint64_t lost, throttles;
} SampleEvent;

/* An event for whatever runs on these CPUs, whenever they are online. */
typedef struct {
    SampleEventKind kind;
    struct perf_event_attr attr;
    CpuSet cpus;
} CpuWideEvent;

struct SampleEvents {
    SampleEvent by_kind[SAMPLE_EVENT_KINDS];
    ARRAY(SampleEventRing) rings;
    ARRAY(CpuWideEvent) cpu_wide;
    CpuSet online;
    ARRAY(SampleEventRing *) due; /* A heap, earliest first. */
    int epoll;
    bool stopped;
    size_t wakeup_offset;
    size_t max_ring_bytes;
    uint64_t record[(UINT16_MAX + 1) / sizeof(uint64_t)];
};

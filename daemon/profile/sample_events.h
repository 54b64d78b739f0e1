/* The perf events of a profile and their rings. Each kind of event has a ring on each CPU. */
#pragma once

#include <linux/perf_event.h>

#include "collect/spec.h"
#include "events/plan.h"
#include "host/topology.h"
#include "profile/spec.h"

typedef enum {
    SAMPLE_EVENT_TASKS, /* Forks, names, mappings and new cgroups. It wakes its reader at once, while the process is
                         * still there.
                         */
    SAMPLE_EVENT_SWITCHES,
    SAMPLE_EVENT_WAKEUPS,
    SAMPLE_EVENT_SAMPLES,                                      /* Of the first source. Those of the others follow. */
    SAMPLE_EVENT_SLEEPS = SAMPLE_EVENT_SAMPLES + SLEEP_SOURCE, /* A thread's stack, whenever it leaves a CPU. */
    SAMPLE_EVENT_KINDS,
} SampleEventKind;

typedef struct {
    pid_t pid, tid;
    uid_t owner; /* Unless it is root, the thread must be this user's. */
} SampleEventThread;

typedef ARRAY(SampleEventThread) SampleEventThreads;

typedef struct {
    const ProfileSpec *spec;
    const CollectSpec *targets;
    Plan *const *plans; /* Each of one event to sample. */
    size_t plan_count;
    const Topology *topology;
    const CpuSet *sampled;
    const SampleEventThreads *threads; /* With all that they start. NULL for whatever runs. */
    bool on_exec;                      /* It begins when they execute a program, and not with sample_events_start(). */
} SampleEventRequest;

typedef struct SampleEvents SampleEvents;

int sample_events_open(const SampleEventRequest *request, Strings *notes, SampleEvents **ret, Error *error);
void sample_events_free(SampleEvents *sample_events);
DEFINE_SCOPED(SampleEvents, sample_events_free)

/* Returns 0, or the negative errno of an event that would not start. */
int sample_events_start(SampleEvents *sample_events);
/* Opens the events of CPUs that have come online, and says whether there were any. Call it after a drain, at most once
 * a second. */
bool sample_events_follow_cpus(SampleEvents *sample_events);
void sample_events_stop(SampleEvents *sample_events);

/* Readable when some ring should be drained. */
int sample_events_fd(const SampleEvents *sample_events);
/* The size of each ring of this kind, or 0 if there is none. */
size_t sample_events_ring_bytes(const SampleEvents *sample_events, SampleEventKind kind);
/* Whether samples end with their cgroup's id. */
bool sample_events_give_cgroups(const SampleEvents *sample_events, SampleEventKind kind);
/* Where the woken thread's id lies in a wakeup's raw data. */
size_t sample_events_wakeup_offset(const SampleEvents *sample_events);

typedef struct {
    SampleEventKind kind;
    int cpu;
    int64_t monotonic_ns;
    pid_t pid, tid; /* What was running. */
    const struct perf_event_header *header;
} SampleEventRecord;

/* Visits what has been written until now, in the order of time. */
void sample_events_drain(SampleEvents *sample_events, void (*visit)(void *context, const SampleEventRecord *record),
                         void *context);
/* How many records the kernel has had no room for. A ring tells of them only with its next record, so the
 * figure is whole only after sample_events_stop(), and from Linux 6.0. */
uint64_t sample_events_lost(SampleEvents *sample_events, SampleEventKind kind);
/* How often the kernel has stopped an event of this kind until the next timer tick, for firing too fast. */
uint64_t sample_events_throttles(const SampleEvents *sample_events, SampleEventKind kind);

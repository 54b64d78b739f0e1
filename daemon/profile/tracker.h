/* Follows the records of the rings, and makes raw samples of those that the session wants. For one thread. */
#pragma once

#include "collect/spec.h"
#include "host/task.h"
#include "profile/raw_sample.h"
#include "profile/sample_events.h"

typedef struct Tracker Tracker;

typedef struct {
    const ProfileSpec *spec;
    const CollectSpec *targets;
    Pids processes;  /* Those of the targets' that are still there. */
    CpuSet cpus;     /* Whatever runs on these is wanted, */
    bool everything; /* or all that the sample events give. */
    /* Takes the raw sample over. */
    void (*emit)(void *context, RawSample *raw_sample);
    void *context;
} TrackerSetup;

/* Borrows the sample events and the profile's spec. */
Tracker *tracker_new(const TrackerSetup *setup, SampleEvents *sample_events);
void tracker_free(Tracker *tracker);

void tracker_drain(Tracker *tracker);
/* Whether some CPU was online for a moment before it was sampled. */
bool tracker_met_hotplug(const Tracker *tracker);
/* Ends the state that each thread is in. */
void tracker_finish(Tracker *tracker, int64_t end_ns);

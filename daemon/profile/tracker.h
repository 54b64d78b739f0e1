/* Follows the records of the rings, and makes sightings of those that the session wants. For one thread. */
#pragma once

#include "collect/spec.h"
#include "host/task.h"
#include "profile/sighting.h"
#include "profile/taps.h"

typedef struct Tracker Tracker;

typedef struct {
    const ProfileSpec *spec;
    const CollectSpec *targets;
    Pids processes;  /* Those of the targets' that are still there. */
    CpuSet cpus;     /* Whatever runs on these is wanted, */
    bool everything; /* or all that the taps give. */
    /* Takes the sighting over. */
    void (*emit)(void *context, Sighting *sighting);
    void *context;
} TrackerSetup;

/* Borrows the taps and the profile's spec. */
Tracker *tracker_new(const TrackerSetup *setup, Taps *taps);
void tracker_free(Tracker *tracker);

void tracker_drain(Tracker *tracker);
/* Whether some CPU was online for a moment before it was sampled. */
bool tracker_met_hotplug(const Tracker *tracker);
/* Ends the state that each thread is in. */
void tracker_finish(Tracker *tracker, int64_t end_ns);

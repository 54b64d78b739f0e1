/* Who was slowed down, and when. A cgroup is a victim once for each resource and episode. */
#pragma once

#include "client/blame/kills.h"

/* A workload whose use of a resource rose with a victim's trouble, or was high throughout it. */
typedef struct {
    const Workload *workload;
    Signal signal;
    Rise rise;          /* Of its use on the CPUs or disks that matter. For a steady victim, from 0. */
    double correlation; /* NaN for a steady victim. */
    double weight;      /* Against the victim's other contenders. */
    const char *disk;   /* The one that they share, or NULL. */
    char *command;      /* The one that did most of it, or NULL. */
    int pid;            /* Likewise, or 0. */
    bool looked_up;     /* Those two have been looked for. */
} Contender;

typedef ARRAY(Contender) Contenders;

typedef enum {
    CAUSE_UNEXPLAINED,
    CAUSE_CROWDED,
    CAUSE_THROTTLED,
    CAUSE_SELF,
    CAUSE_OOM_KILL,
} Cause;

typedef enum {
    EXTENT_RISE,
    EXTENT_CHRONIC,
    EXTENT_WINDOW, /* It was asked about, and had neither. This includes its children. */
    EXTENT_KILLS,  /* OOM kills outside any episode of memory pressure. */
} VictimExtent;

typedef struct {
    const Workload *workload;
    const Resource *resource;
    Signal signal;
    const float *values; /* Of that signal. Only a victim of kills, or of the window, may have none. */
    VictimExtent extent;
    StepSpan span;
    StepSpan context; /* Its neighbours are judged by these steps. */
    bool *ignored;    /* For each step: it belongs to another episode. */
    Rise rise;
    double lost_seconds;
    size_t kills;
    const BlamedKill *first_kill;

    /* The analysis fills in the rest. */
    CpuSet cpus;      /* Those that share the resource with it. Empty for all. */
    uint64_t disks;   /* As in Workload.disks; 0 if they are not known. */
    const char *disk; /* The one that matters most, or NULL. */
    Cause cause;
    bool throttling_measured; /* By cpu.throttled, and not just inferred from its idle CPUs. */
    Rise throttling;
    const Workload *quota; /* Whose quota it was, if that cgroup is counted. */
    bool quota_possible;   /* Throttling was neither shown nor ruled out. */
    Contender own;         /* Its own use, weighed like a neighbour's. */
    bool own_load;         /* That rose as a hog's does. */
    double too_little;     /* The CPUs that its contenders used, if that cannot explain its wait. Otherwise 0. */
    bool also_suspect;
    Contenders contenders; /* The strongest first. */
} Victim;

typedef ARRAY(Victim) Victims;

/* What is left to this method where CPU waits are measured too. */
typedef struct {
    int64_t since_ns, until_ns; /* Measured. Empty if nothing is. */
    const Strings *still_waiting;
} MeasuredPart;

/* Marks the steps near them in the timeline. Returns how many lesser ones it had no room for. */
size_t victims_find(Victims *victims, Timeline *timeline, const MeasuredPart *measured, const BlamedKills *kills);
void victim_done(Victim *victim);

/* The symptom that the timeline has for this resource. */
Signal symptom_of(const Timeline *timeline, const Resource *resource);

static inline bool victim_is_for(const Victim *victim, size_t resource)
{
    return victim->resource == &resources[resource];
}

/* Whether it is judged by its level, for lack of a rise. */
static inline bool victim_is_steady(const Victim *victim)
{
    return victim->extent != EXTENT_RISE;
}

/* The rise of a series in the victim's span, without its other episodes. For a steady victim it is from 0. */
Rise victim_measure(const Steps *steps, const Victim *victim, const float *values);

/* Finds the victims of a timeline, the cause of each, and the suspects. */
#pragma once

#include "client/blame/placement.h"

/* A workload whose use of a resource rose with a victim's trouble. */
typedef struct {
    const Workload *workload;
    Signal signal;
    Rise rise; /* Of its use on the CPUs that matter. */
    double correlation;
    double weight; /* Against the victim's other contenders. */
} Contender;

typedef ARRAY(Contender) Contenders;

typedef enum {
    SHARED_BY_CPU,
    SHARED_BY_SOCKET,
    SHARED_BY_MACHINE,
} Sharing;

typedef struct {
    const char *name, *title;
    Signal symptoms[2]; /* The first that the session has shows a victim. */
    Signal uses[2];     /* The first that rose shows a suspect. */
    Sharing sharing;
    const char *symptom_remedy, *use_remedy; /* For a session that lacks them. */
} Resource;

#define RESOURCE_COUNT 4
extern const Resource resources[RESOURCE_COUNT];

typedef enum {
    CAUSE_CROWDED,
    CAUSE_THROTTLED,
    CAUSE_UNEXPLAINED,
    CAUSE_OWN_LOAD, /* So it is no victim. */
} Cause;

typedef struct {
    const Workload *workload;
    const Resource *resource;
    Signal signal;
    StepSpan span;
    Rise rise;
    double lost_seconds;
    CpuSet cpus; /* Those that share the resource with it. Empty for all. */
    Cause cause;
    bool throttling_measured; /* If it was throttled: that was not just inferred from its idle CPUs. */
    Rise throttling;
    const Workload *quota; /* Whose quota it was, if that cgroup is counted. */
    bool quota_possible;   /* Neither shown nor ruled out. */
    bool also_suspect;
    Contenders contenders; /* The strongest first. */
} Victim;

typedef struct {
    const Victim *victim;       /* The worst that it is suspected for, */
    const Contender *contender; /* and why. */
    double score;               /* Its share of all its victims' lost seconds. */
} Suspect;

typedef struct {
    Timeline *timeline;
    Placement *placement;
    ARRAY(Victim) victims; /* Both are ranked. */
    ARRAY(Suspect) suspects;
} Analysis;

int analysis_run(Analysis *analysis, Timeline *timeline, Error *error);
void analysis_done(Analysis *analysis);
DEFINE_SCOPED_VALUE(Analysis, analysis_done)

/* NULL unless the workload is one of its suspects. */
const Contender *victim_find_contender(const Victim *victim, const Workload *workload);

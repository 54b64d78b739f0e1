/* Finds the victims of a timeline, the cause of each, and the suspects. */
#pragma once

#include "client/blame/placement.h"

/* A tenant whose use of a resource rose with a victim's trouble. */
typedef struct {
    const Tenant *tenant;
    Signal signal;
    Rise rise; /* Of its use on the CPUs that matter. */
    double correlation;
    double weight; /* Against the victim's other leads. */
} Lead;

typedef ARRAY(Lead) Leads;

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
    const Tenant *tenant;
    const Resource *resource;
    Signal signal;
    Span span;
    Rise rise;
    double lost_seconds;
    CpuSet cpus; /* Those that share the resource with it. Empty for all. */
    Cause cause;
    bool throttling_measured; /* If it was throttled: that was not just inferred from its idle CPUs. */
    Rise throttling;
    const Tenant *quota; /* Whose quota it was, if that cgroup is counted. */
    bool quota_possible; /* Neither shown nor ruled out. */
    bool also_suspect;
    Leads leads; /* The strongest first. */
} Victim;

typedef struct {
    const Victim *victim; /* The worst that it is suspected for, */
    const Lead *lead;     /* and why. */
    double score;         /* Its share of all its victims' lost seconds. */
} Suspect;

typedef struct {
    Timeline *timeline;
    Placement *placement;
    ARRAY(Victim) victims; /* Both are ranked. */
    ARRAY(Suspect) suspects;
} Inquiry;

int inquiry_run(Inquiry *inquiry, Timeline *timeline, Error *error);
void inquiry_done(Inquiry *inquiry);
DEFINE_SCOPED_VALUE(Inquiry, inquiry_done)

/* NULL unless the tenant is one of its suspects. */
const Lead *victim_find_lead(const Victim *victim, const Tenant *tenant);

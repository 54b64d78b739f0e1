/* Events, encoded and put into groups that fit this machine's counters. */
#pragma once

#include <linux/perf_event.h>

#include "events/catalog.h"
#include "events/syntax.h"
#include "proto/terms.h"

#define PLAN_MAX_EVENTS EVENT_MAX_COUNT
/* Above a read of a register, and below a VM exit. */
#define MIN_SLOW_READ_NS 300

typedef struct {
    char *name; /* Unique: as typed, or its name= term. A second copy for a metric is NAME#2. */
    char *unit; /* Of count * scale; "" for a plain count. */
    double scale;
    bool gauge;           /* A sysfs .snapshot event: never differenced. */
    bool hidden;          /* A copy that only a metric reads. */
    bool some_cpus;       /* A cpu= term narrows it, so it cannot follow a task. */
    bool fraction;        /* One of Intel's top-down events, which the kernel works out from 8-bit fractions. */
    int64_t slow_read_ns; /* What one read costs, if reads were timed and that is MIN_SLOW_READ_NS or more. Else 0. */
    PmuKind kind;         /* PMU_UNCORE events cannot be counted for a cgroup or process. */
    Scope scope;          /* The narrowest scope of the machine at which it is true. */
    char *unsupported;    /* Why this machine cannot count it, and the remedy. If set, it is in no group. */
} Event;

typedef struct {
    size_t event;                /* Index into Plan.events. */
    struct perf_event_attr attr; /* Type, config words and exclude bits only. */
} GroupMember;

/* An event is in one group for each PMU that counts it: each uncore box, each type of core. */
typedef struct {
    char *pmu;
    PmuKind kind;               /* Of the leader. */
    CpuSet cpus;                /* Where it may be opened. For PMU_UNCORE, on each of these and nowhere else. */
    bool topdown;               /* Led by slots, which BPF cannot read. */
    bool crowded;               /* The groups of its PMU do not all fit the free counters at once. */
    ARRAY(GroupMember) members; /* The leader first. */
} EventGroup;

typedef struct {
    ARRAY(Event) events;
    ARRAY(EventGroup) groups;
    bool wants_watchdog_counter;
} Plan;

void plan_free(Plan *plan);
DEFINE_SCOPED(Plan, plan_free)

/* How many turns the groups of this PMU need until each has run once: 1 if nothing is multiplexed. */
unsigned plan_turns(const Plan *plan, const char *pmu);
/* Whether a core PMU would multiplex less with the counter that the NMI watchdog holds now. */
bool plan_wants_watchdog_counter(const Plan *plan);
/* Whether the event is cpu-clock or task-clock, under any name and with any modifiers, which a clock ignores. */
bool plan_event_is_clock(const Plan *plan, size_t event);
/* Whether it counts every context switch. */
bool plan_event_is_switches(const Plan *plan, size_t event);
/* The same events, with those in no group. The result borrows from `plan`; free it with plan_free_subset(). */
Plan *plan_without_switches(const Plan *plan);
Plan *plan_without_slow_reads(const Plan *plan);
void plan_free_subset(Plan *plan);
/* Whether it counts migrations or major faults, of which most of a task's turns on a CPU have none. */
bool plan_event_is_occasional(const Plan *plan, size_t event);

/* Puts events into groups that the counters can hold. The kernel knows each PMU's constraints, so it is asked.
 *
 * Software events, tracepoints and msr events form one group, so a tick is one read for each place. A metric reuses
 * a group that has all its inputs, and otherwise gets copies, such as cycles#2, which queries do not show. A session
 * of only processes leaves room for the running sessions of CPUs, which the kernel schedules first. */
#pragma once

#include "events/candidate.h"

/* Events of one family of PMUs that are counted at the same time. It becomes an EventGroup on each of those PMUs. */
typedef struct {
    ARRAY(size_t) events;
    bool closed; /* The user wrote it in braces, so nothing joins it. */
    unsigned refusals;
} PendingGroup;

typedef struct {
    EventChecker checker;
    Candidates events;
    ARRAY(PendingGroup) pending_groups;
    Strings notes;
} Packing;

void packing_done(Packing *packing);

/* Whether a pending group's events and these others would run as one group. Both may be NULL. */
bool packing_fits(const Packing *packing, const PendingGroup *pending, const Candidates *others);
void packing_join(Packing *packing, PendingGroup *pending, size_t event);
/* Places the events that are in no pending group yet, and adds the groups of all to the plan. */
void packing_finish(Packing *packing, Plan *plan);

/* A session without its hardware counters. Its sources count a plan that has only the software events, and each frame
 * then gets the hardware columns back, as unknown.
 *
 * Suspending and resuming each reopen the session's counters, and that moment is in no interval. If reopening fails,
 * the session has no rows until it succeeds. It is tried again after each tick, at most once a second. */
#pragma once

#include "events/plan.h"
#include "model/frame.h"

typedef struct Suspension Suspension;

bool plan_uses_hardware(const Plan *plan);

/* The plan must outlive it. */
Suspension *suspension_new(const Plan *plan);
void suspension_free(Suspension *suspension);

/* The same events, of which only those that need no counter are in groups. */
const Plan *suspension_plan(const Suspension *suspension);
/* The frame must not have been handed on yet. */
void suspension_mark_unknown(Suspension *suspension, Frame *frame);

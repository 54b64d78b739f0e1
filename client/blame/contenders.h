/* Weighs a victim's neighbours by their use of what it lacked.
 *
 * A suspect's use is a tenth above its earlier level, and correlates with the victim's symptom by 0.3 or more. I/O
 * may be booked 5 s late, and memory use 10 s. Neighbours that used less CPU time than half of the wait are too
 * small to be suspects. Nor is a fellow victim one, though its cache misses or faults may have risen. */
#pragma once

#include "client/blame/placement.h"
#include "client/blame/victims.h"

/* It has no weight unless the workload's use rose with the victim's trouble or, for a steady victim, was high. The
 * victim's CPUs, disks and quota must be known. */
Contender contender_weigh(const Placement *placement, const Victim *victim, const Workload *workload, Signal signal);
/* Fills in the victim's contenders. Each use of the resource is in at most one of them. */
void contenders_gather(const Placement *placement, Victim *victim, Signal signal);

/* Whether it is the measured CPU time of a parent's own tasks. */
static inline bool contender_is_own_work(const Contender *contender)
{
    return contender->workload->own_time_measured && contender->signal == SIGNAL_CPU_TIME;
}

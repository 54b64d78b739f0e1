/* One event's sum over CPUs, threads or child cgroups for one interval. All zero is an exact 0.
 *
 * A multiplexed count is scaled for each part, and only then summed. Where a cgroup or process ran on one CPU only
 * while the group was off, its other CPUs give the rate for that time. */
#pragma once

#include "model/frame.h"

typedef struct {
    uint64_t count, value;
    uint64_t enabled_ns, running_ns;
    uint64_t uncounted_ns; /* Of enabled_ns: that of the parts which never had a counter. */
    bool estimated;        /* Even with a counter throughout, it is no true count. */
    bool measured;         /* Some part was counted. */
    bool missing;          /* Some part was not. */
} Tally;

/* Scales one counter's change over the interval, and adds it. */
void tally_add(Tally *tally, uint64_t count, uint64_t enabled_ns, uint64_t running_ns);
/* Adds each of `parts` to its place in `sums`. */
void tallies_merge(Tally *sums, const Tally *parts, size_t count);
Sample tally_sample(const Tally *tally, uint32_t target, size_t column);

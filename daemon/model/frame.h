/* One interval of one session: all that passes from collection to the store and to queries. */
#pragma once

#include "lib/cpuset.h"
#include "model/target.h"

#define COVERAGE_FULL 1000000

/* Column COLUMN_CPUS_USED + N of a cgroup or process holds, as bits, which of CPUs 64N to 64N + 63 it ran on. */
#define COLUMN_CPUS_USED LAYOUT_MAX_COLUMNS
/* The column after those holds, as bits, which of the `disks` of the layout's Machine a cgroup read or wrote. Bit
 * MAX_NAMED_DISKS stands for any other. */
#define COLUMN_DISKS_USED (COLUMN_CPUS_USED + CPUSET_WORDS)
#define MAX_NAMED_DISKS 63

typedef struct {
    uint32_t target;
    uint16_t column;
    uint8_t quality;   /* A Quality, but never QUALITY_UNSUPPORTED: Target.columns says that. */
    uint32_t coverage; /* Running over enabled time, out of COVERAGE_FULL. */
    uint64_t count;    /* As the counter gave it. */
    uint64_t value;    /* The estimate where it was multiplexed, else the count. */
} Sample;

/* What a rollup keeps of the intervals that were summed into one sample. */
typedef struct {
    uint64_t lowest, highest; /* Values of single intervals, those with an exact 0 included. */
    uint32_t samples;         /* How many had a sample. A gauge's mean, and coverage, are over these. */
} Spread;

/* Shared between threads, and constant once handed on. */
typedef struct {
    atomic_uint references;
    Layout *layout;
    Roster *roster;
    int64_t wall_ns, monotonic_ns; /* At its end. */
    int64_t length_ns;             /* Measured on the monotonic clock. */
    char *phase;                   /* NULL outside any. */
    uint32_t repeat;               /* Which run of a measured command, from 1; otherwise 0. */

    /* By target, then column. A column that a target of the roster has, and that has no sample here, is an exact 0,
     * so an idle series costs nothing. A gauge without a sample was not read. A cgroup includes its descendants. */
    ARRAY(Sample) samples;

    /* A rollup is the sum of consecutive frames of one layout, minute, phase and repeat. Other frames have 1 and NULL.
     */
    uint32_t intervals;
    Spread *spreads;     /* One for each sample. */
    int64_t *present_ns; /* One for each target of the roster; NULL if all were there throughout. */
} Frame;

/* Takes its own references. */
Frame *frame_new(Layout *layout, Roster *roster);
Frame *frame_ref(Frame *frame);
void frame_unref(Frame *frame);
DEFINE_SCOPED(Frame, frame_unref)

/* A frame belongs, whole, to the range, step and minute that hold this time, so tick jitter moves nothing. */
static inline int64_t frame_midpoint(const Frame *frame)
{
    return frame->wall_ns - frame->length_ns / 2;
}

/* The quality of the sum of two values. */
static inline Quality quality_of_sum(Quality a, Quality b)
{
    if (a == b)
        return a;
    return a >= QUALITY_PARTIAL || b >= QUALITY_PARTIAL ? QUALITY_PARTIAL : QUALITY_SCALED;
}

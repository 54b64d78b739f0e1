/* A session's counts, cut into slices of one length of measured time, whatever its own intervals were. An interval
 * that crosses a cut is shared out by time, so totals are kept. */
#pragma once

#include "client/rows.h"
#include "lib/map.h"
#include "lib/name_hash.h"

typedef struct {
    double count;
    float known_s, running_s; /* For how long it had a value, and a counter. */
} Slice;

typedef struct {
    char *name;
    ARRAY(Slice) *columns; /* Empty for one that it never had. Slices past the end of one have no value. */
} SlicedTarget;

/* Set the first two members, and leave the rest zero. */
typedef struct {
    int64_t slice_ns;
    bool skips_late_targets; /* Those that first come after the first slice are only counted. */

    Strings columns;
    ARRAY(SlicedTarget *) targets; /* In the order in which they came. */
    Map targets_by_name;
    ARRAY(int64_t) starts_ns; /* The wall time at which each slice begins. */
    int64_t measured_ns;      /* The length of all slices, of which the last may be short. */
    int64_t longest_ns;       /* Of the session's intervals. */
    bool has_gaps;
    HashSet late_targets;
    char *last_late_target;

    size_t slices_held;
    int64_t interval_start_ns, monotonic_ns;
} Resampler;

/* A BatchHandler, for a query with "monotonic" and no step. */
int resampler_add(void *resampler, const RecordBatch *batch, Error *error);
void resampler_done(Resampler *resampler);
DEFINE_SCOPED_VALUE(Resampler, resampler_done)

/* The first of `count` slices in which the column has no value, or `count`. */
size_t sliced_find_hole(const SlicedTarget *target, size_t column, size_t count);
/* The count over `length_ns`, scaled up if part of that time has no value. The slice must have one. */
double slice_estimate(const Slice *slice, int64_t length_ns);

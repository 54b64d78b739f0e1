/* What share of its targets' CPU time a profile covers. The CPU time comes from the session's counters, so the share is
 * of whole intervals: those that the selection reaches into. */
#pragma once

#include "profile/filter.h"

/* All zero is empty. */
typedef struct {
    ARRAY(TimeRange) times;    /* Of those intervals, in order and apart. */
    double cpu_ns;             /* In those times. */
    double user_ns, system_ns; /* Of the whole session, if it ran a command. */
    int64_t selected_ns;       /* How much of the selection the session recorded. */
} CountedTime;

int counted_time_read(Store *store, const SessionRecord *session, const ProfileFilter *filter, CountedTime *ret,
                      Error *error);
void counted_time_done(CountedTime *counted);
bool counted_time_has(const CountedTime *counted, int64_t wall_ns);

/* One source's samples in the counted times. */
typedef struct {
    int64_t samples, lost;
    double cpu_weight;
} SampledTime;

/* From 0 to 1, or NAN if it is not known. */
double cpu_share(const CountedTime *counted, const StoredProfileSource *source, const SampledTime *sampled);

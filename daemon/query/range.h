/* The stretch of wall time that --since and --until mean. */
#pragma once

#include "query/selection.h"
#include "store/store.h"

typedef struct {
    int64_t since_ns, until_ns;
} TimeRange;

#define TIME_RANGE_ALL ((TimeRange){INT64_MIN / 2, INT64_MAX / 2})
/* It is empty, and joining it with a range gives that range. */
#define TIME_RANGE_NONE ((TimeRange){INT64_MAX / 2, INT64_MIN / 2})

static inline TimeRange time_range_widen(TimeRange range, int64_t by_ns)
{
    return (TimeRange){MAX(range.since_ns, TIME_RANGE_ALL.since_ns) - by_ns,
                       MIN(range.until_ns, TIME_RANGE_ALL.until_ns) + by_ns};
}

/* The least range that holds both. */
static inline TimeRange time_range_join(TimeRange a, TimeRange b)
{
    return (TimeRange){MIN(a.since_ns, b.since_ns), MAX(a.until_ns, b.until_ns)};
}

/* Whether the step that ends at `end_ns` should sum any of a range. A step of one frame sums just that frame. */
static inline bool step_overlaps(int64_t end_ns, int64_t step_ns, TimeRange range)
{
    if (step_ns == STEP_EACH_FRAME || range.since_ns >= range.until_ns)
        return false;
    return step_ns == STEP_ALL || (range.since_ns < end_ns && range.until_ns > end_ns - step_ns);
}

/* Text that is not a time is looked up among the session's marks. `store` may be NULL, and then there are none. */
int time_range_resolve(const Selection *selection, Store *store, int64_t session, TimeRange *ret, Error *error);

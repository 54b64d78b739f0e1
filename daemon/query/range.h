/* The stretch of wall time that --since and --until mean. */
#pragma once

#include "query/selection.h"
#include "store/store.h"

typedef struct {
    int64_t since_ns, until_ns;
} TimeRange;

#define TIME_RANGE_ALL ((TimeRange){INT64_MIN / 2, INT64_MAX / 2})
/* Widening it to hold a range gives that range. */
#define RANGE_NONE ((TimeRange){INT64_MAX / 2, INT64_MIN / 2})

/* Text that is not a time is looked up among the session's marks. `store` may be NULL, and then there are none. */
int time_range_resolve(const Selection *selection, Store *store, int64_t session, TimeRange *ret, Error *error);

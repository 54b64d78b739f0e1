/* How things stood at the end of a range. */
#pragma once

#include "query/cgroup_filter.h"
#include "query/history.h"

typedef struct {
    Roster *roster; /* The cgroups of the last frame. */
    Map present;    /* The same by path. */
    bool measured;  /* They have the account. A command's session may have its columns and yet count without BPF. */
    /* A wait is booked when it ends, so these cgroups' pressure is well above their wait. */
    Strings still_waiting;
} WaitEnding;

/* `measured` is the time that has the account. */
int wait_ending_read(History *history, TimeRange measured, int64_t interval_ns, WaitEnding *ret, Error *error);
void wait_ending_done(WaitEnding *ending);
DEFINE_SCOPED_VALUE(WaitEnding, wait_ending_done)

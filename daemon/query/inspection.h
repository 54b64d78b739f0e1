/* Tells a grouping what it must know of a stored session before the first frame: which kinds of target it has, and
 * which cgroups the --cgroup arguments mean. It reads names only for the latter, and stops early if every pattern is a
 * path and has matched. It looks outside the range only to tell a mistyped name from a cgroup of another time. */
#pragma once

#include "query/history.h"

typedef enum {
    INSPECT_TO_ANSWER,
    INSPECT_TO_MATCH, /* It is enough to know whether each pattern matches. */
} InspectionPurpose;

int inspect_session(const History *history, Grouping *grouping, InspectionPurpose purpose, Error *error);
/* The part of that which finds the cgroups. */
int inspect_cgroups(const History *history, CgroupFilter *filter, InspectionPurpose purpose, Error *error);

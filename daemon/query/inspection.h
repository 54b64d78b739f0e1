/* Tells a grouping what it must know of a stored session before the first frame: which kinds of target it has, and
 * which cgroups the --cgroup arguments mean. It reads names only for the latter, and looks outside the range only to
 * explain why something is not in it. */
#pragma once

#include "query/history.h"

typedef enum {
    INSPECT_TO_ANSWER,
    INSPECT_TO_MATCH, /* It is enough to know whether each pattern matches. */
} InspectionPurpose;

int inspect_session(const History *history, Grouping *grouping, InspectionPurpose purpose, Error *error);
/* The part of that which finds the cgroups. */
int inspect_cgroups(const History *history, CgroupFilter *filter, InspectionPurpose purpose, Error *error);

/* Which targets a query's --cgroup arguments select: the cgroups that match, and what runs in or below those.
 *
 * A command or process passes if the path in its name matches, or an ancestor of that path does. */
#pragma once

#include "lib/budget.h"
#include "lib/map.h"
#include "lib/name_hash.h"
#include "lib/nearest.h"
#include "model/target.h"

typedef struct {
    Nearest nearest; /* Its `typed` is the pattern. */
    bool matched;
} PatternSearch;

typedef struct {
    PatternSearch *searches;
    size_t count;            /* 0 lets every target pass. */
    PatternSearch *misspelt; /* The pattern for which it is looking for the nearest name, or NULL. */

    char *first_match; /* The path of the first cgroup that matched. */
    bool sole_match;   /* No other path has matched, and that cgroup is measured whenever it exists. */
    /* The paths that matched only by a label or an alias. A container gets its name some time after its cgroup
     * appears, so its first frames may lack it. */
    HashSet matched_by_name;
    MemoryCharge charge;

    bool saw_any;             /* It has inspected some cgroup. */
    bool saw_whole_range;     /* It has inspected every cgroup of the query's range. */
    bool names_lost;          /* A pattern that has matched nothing may match in a part of the range that is damaged. */
    bool skipped_other_times; /* A pattern that has matched nothing may match outside the range. */
} CgroupFilter;

/* The patterns must outlive it. */
CgroupFilter cgroup_filter_begin(const Strings *patterns);
void cgroup_filter_done(CgroupFilter *filter);
DEFINE_SCOPED_VALUE(CgroupFilter, cgroup_filter_done)

/* Call it with the session's cgroups before the first frame. */
void cgroup_filter_inspect(CgroupFilter *filter, const Target *cgroup);
/* The same for a command, whose cgroup the session need not count by itself. */
void cgroup_filter_inspect_command(CgroupFilter *filter, const Target *command);
/* Charges what it has gathered to the memory budget. */
int cgroup_filter_charge(CgroupFilter *filter, Error *error);
/* Whether no pattern can match by a label or an alias. */
bool cgroup_filter_has_only_paths(const CgroupFilter *filter);
/* The first pattern that has matched nothing, or NULL. With `globs` false it skips those. */
PatternSearch *cgroup_filter_unmatched(const CgroupFilter *filter, bool globs);
/* If a name has matched nothing, makes further calls of cgroup_filter_inspect() look for the nearest one, and returns
 * true, once. That search is slow, so it is not done from the start. */
bool cgroup_filter_seek_nearest(CgroupFilter *filter);

bool cgroup_filter_passes(const CgroupFilter *filter, const Target *target);

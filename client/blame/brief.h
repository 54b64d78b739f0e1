/* Which short-lived cgroups are worth a timeline of their own, when there are too many to give each one. */
#pragma once

#include "client/blame/timeline.h"

/* A cgroup's amounts in one step, before they are made rates. NaN where it has none. */
typedef struct {
    uint32_t step;
    float amounts[SIGNAL_COUNT];
} StepAmounts;

typedef ARRAY(StepAmounts) StepAmountList;

typedef enum {
    ROLE_VICTIM,
    ROLE_SUSPECT,
    ROLE_RECURRING, /* Its path was seen before, so an earlier life may be its earlier level. */
    ROLE_COUNT,
} BriefRole;

typedef struct {
    double score;  /* Ranks it among the others in this role. 0 if it has no claim to it. */
    bool possible; /* It meets the conditions of the role that can be checked without the other cgroups. */
} RoleScore;

/* For both, the steps in the list must be in order, and their lengths final. */
RoleScore brief_score_as_victim(const Steps *steps, const StepAmountList *life, int64_t window_start_ns);
/* With no episodes, it may be a suspect at any time. `cpus` are those that it used in the episodes, or NULL if that is
 * not known. */
RoleScore brief_score_as_suspect(const Steps *steps, const StepAmountList *life, const char *path, const CpuSet *cpus,
                                 const VictimSpans *episodes);

/* The descriptors of one group of perf events in one place. */
#pragma once

#include "collect/counters.h"

typedef struct OpenGroup OpenGroup;

/* What read() gives for a group. All but `members` are cumulative. */
typedef struct {
    uint64_t members, enabled_ns, running_ns;
    uint64_t counts[PLAN_MAX_EVENTS + 1];
} GroupReading;

static inline bool place_is_whole_cpu(CounterPlace place)
{
    return place.cgroup_fd < 0 && place.thread == 0;
}

/* For a whole CPU, a further reference to an identical group if any session has one open there. */
int open_group_acquire(const Plan *plan, const EventGroup *group, CounterPlace place, OpenGroup **ret, Error *error);
void open_group_release(OpenGroup *group);
/* It has stopped counting: whoever asks for the same group next gets a new one. */
void open_group_invalidate(OpenGroup *group);

int open_group_fd(const OpenGroup *group, size_t member);
/* One for each member, and perhaps one after those for a companion that pmud adds. */
size_t event_group_descriptors(const EventGroup *group, CounterPlace place);

/* Returns 0 or a negative errno: -ENODEV if the group no longer has this many members because its CPU went offline, or
 * -ECHILD while a task that inherited it has only some of them. */
int event_group_read(int leader_fd, size_t members, GroupReading *ret);

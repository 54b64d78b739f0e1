/* One simulated perf descriptor. */
#pragma once

#include "tests/sim/scenario.h"

typedef struct Counter Counter;
typedef ARRAY(Counter *) CounterList;

struct Counter {
    int fd;
    struct perf_event_attr attr;
    uint32_t type;      /* Of the PMU that took it. */
    uint64_t config[3]; /* In that PMU's own encoding. */

    int cpu;      /* -1 for any. For an uncore unit, the first CPU that it serves. */
    pid_t pid;    /* -1 for none, 0 for the daemon itself. */
    char *cgroup; /* From the cgroup root, or NULL. */

    Counter *leader;     /* Itself, if it leads. */
    CounterList members; /* Of a leader: itself first. */
    bool enabled;
    bool unplugged; /* Its CPU went offline, so it never counts again. */
    bool failed;    /* It is pinned and did not fit. */

    double count;
    int64_t enabled_ns, running_ns;
    int64_t read_ns; /* The instant that its last read saw. */
};

/* Everything that is open, and the time up to which it has counted. */
typedef struct {
    Scenario *scenario;
    CounterList leaders; /* In the order of opening. */
    int64_t counted_ns;
    int64_t began_ns; /* When the scenario did. */
} Simulation;

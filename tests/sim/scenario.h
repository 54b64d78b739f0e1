/* What the simulated machine is and does, as tests/support/simulation.py writes it. */
#pragma once

#include <linux/perf_event.h>

#include "host/pmu.h"
#include "lib/json.h"

typedef struct {
    const char *name;
    uint32_t type;
    PmuKind kind;
    CpuSet cpus;
    ARRAY(CpuSet) domains; /* Of an uncore PMU: the CPUs that each of its units serves. */
    int counters;          /* General ones. */
    int held;              /* General counters that others have pinned. */
    int narrow_counters;   /* How many of the counters the narrow event codes can use. */
    int64_t read_ns;       /* What a read of one of its counters takes. */
    uint64_t filter_mask;  /* The bits of config1 that its driver keeps. */
    bool saturates;        /* Its counters stop at 48 bits. */
    bool filters;          /* Takes exclude bits. */
    bool checks_fit;       /* Refuses an oversized group at open. */
    bool topdown;          /* Has the slots counter and its metrics. */
    bool by_cpu;           /* Is found by the CPU for generic and raw events, as on Arm. */
    bool by_high_bits;     /* Can be chosen in the high bits of a generic event. */
    /* Arrays of configs. `valid` is NULL if any will do. */
    const json_t *valid, *fixed, *fixed_only, *narrow;
    const json_t *generic; /* "TYPE:CONFIG" to this PMU's own config. */
} SimPmu;

/* Something that runs on some CPUs for a share of their time. */
typedef struct {
    const char *cgroup;
    pid_t pid;
    CpuSet cpus;
    double share;
    int64_t runs_ns; /* It stops so long after the scenario began. Negative if it never does. */
} Load;

typedef struct {
    uint32_t type;
    uint64_t config[3];
    CpuSet cpus;
    const char *cgroup; /* NULL for any. */
    pid_t pid;          /* -1 for any. */
    double per_second;
    double kernel_share;
    bool gauge; /* Reads as per_second itself. */
} Rate;

typedef struct {
    json_t *json; /* Owns every string and array here. */
    int64_t written_ns, wall_step_ns, suspended_ns, stalled_ns;
    const char *cgroup_root;
    CpuSet possible, online;
    const json_t *unplugs; /* For each CPU, how often it has gone offline. */
    const json_t *fault;
    ARRAY(SimPmu) pmus;
    ARRAY(Load) loads;
    ARRAY(Rate) rates;
} Scenario;

/* The file that $PMUD_SIM names. */
const char *scenario_path(void);
/* The scenario if its file is new since the last call, else NULL. Ends the process if it cannot be read. */
Scenario *scenario_read_changed(void);
void scenario_free(Scenario *scenario);

const SimPmu *scenario_pmu(const Scenario *scenario, uint32_t type);
/* The last rate that matches; one of zero if none does. */
const Rate *scenario_rate(const Scenario *scenario, uint32_t type, const uint64_t config[3], int cpu, const Load *load);
int64_t scenario_unplugs(const Scenario *scenario, int cpu);

bool configs_contain(const json_t *configs, uint64_t config);
/* This PMU's own config for a generic event, or -1. */
int64_t sim_pmu_generic(const SimPmu *pmu, uint32_t type, uint64_t config);
bool cgroup_contains(const char *ancestor, const char *path);

/* One origin of a session's samples: its CPUs, its uncore, its processes, its cgroups. */
#pragma once

#include "collect/builder.h"
#include "collect/spec.h"
#include "events/plan.h"
#include "host/cpu_times.h"
#include "model/values.h"

typedef struct {
    Tally switches, wait_us;
} HookCpuTallies;

/* What the scheduler hook counts for each CPU. An open perf event for context switches would add as much to each switch
 * as a quarter of the whole hook. */
typedef struct {
    Plan *other_events;         /* What is left to open on a CPU. */
    ARRAY(HookCpuTallies) cpus; /* By number, for the interval that the cgroup source read last. */
    bool has_waits;
} HookCpus;

/* Something that happened at one moment. It owns its members. */
typedef struct {
    int64_t wall_ns, monotonic_ns;
    char *text;
    json_t *details;
} TimelineEntry;

typedef ARRAY(TimelineEntry) TimelineEntries;

void timeline_entries_done(TimelineEntries *entries);
DEFINE_SCOPED_VALUE(TimelineEntries, timeline_entries_done)

/* Outlives the sources. The collector calls them from one thread at a time. */
typedef struct {
    const CollectSpec *spec;
    const Host *host;
    const Plan *plan;
    const Layout *layout;
    FrameBuilder *builder;
    Strings *notes; /* What a user should know, each said once. Add at any time; the session logs and shows them. */
    CpuSet online;  /* Kept current by the collector, as is the next. */
    CpuSet untyped; /* Those of them whose type of core the plan does not know. */
    const char *backend;       /* Set by the cgroup source to "perf" or "bpf". */
    Error bpf_failure;         /* Set by it too: why it fell back to "perf". Otherwise the message is empty. */
    const HookCpus *hook_cpus; /* Set by it while the backend is "bpf". */
    const CpuTimes *cpu_times; /* Set by the CPU source if it reads /proc/stat, before the cgroup source reads. */
    TimelineEntries oom_kills; /* Those that the session has yet to take. */
    bool ticking;              /* This reading is a tick, which another reading is sure to follow. */
    bool closing;              /* This reading is the last before a stop or a pause: leave nothing unread. */
} SourceContext;

typedef struct Source Source;

/* The first member of each source's own struct. */
struct Source {
    /* Adds what happened since the last call to the builder. This is the tick: it must not open or close counters. */
    void (*read)(Source *source, int64_t now_ns);
    /* Optional. Called once every source has read: to add what another one measured, or for work that would delay
     * the others' readings. */
    void (*after_reads)(Source *source);
    /* Optional. Does slow work between ticks, until the monotonic deadline. Called after each tick, and whenever
     * wake_fd is readable. */
    void (*maintain)(Source *source, int64_t deadline_ns);
    /* Optional. True once there is nothing left to measure, ever. */
    bool (*finished)(const Source *source);
    /* Drops its targets from the builder too. */
    void (*free)(Source *source);
    int wake_fd; /* Constant, or -1. */
};

/* Adds a sample for each of the plan's events that is among the columns. With `incomplete`, a part of the interval or
 * of the target was not counted. */
void source_add_tallies(SourceContext *context, uint32_t target, const ColumnSet *columns, Tally *tallies,
                        bool incomplete);

/* Adds the growth of a total that the kernel keeps, or that it is unknown. A column of -1 is passed over. */
void source_add_growth(SourceContext *context, uint32_t target, int column, bool known, uint64_t before, uint64_t now);
/* The column of one of value_infos, or -1 if the session has none or it is unsupported. */
int source_value_column(const SourceContext *context, ValueId value);

/* The columns of the values that one source measures. */
typedef struct {
    int of[VALUE_COUNT]; /* -1 as above, and for the values of other sources. */
    bool any;
} ValueColumns;

ValueColumns source_value_columns(const SourceContext *context, const ValueId *values, size_t count);
/* Call it before builder_add_target(). From then on, each of them is an exact 0 in a frame that has no sample of it. */
void value_columns_declare(const ValueColumns *columns, Target *target);

/* Takes any text, and changes nothing if the target has that label already. */
void source_set_label(SourceContext *context, uint32_t target, const char *text);

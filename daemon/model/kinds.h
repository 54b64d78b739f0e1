/* The kinds of thing that pmud measures. The store, queries and exports know a kind only by its row in kind_infos. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "proto/terms.h"

/* The store keeps these numbers: add only at the end. */
typedef enum {
    TARGET_MACHINE,
    TARGET_CPU,
    TARGET_BOX, /* One uncore PMU in one of its domains. */
    TARGET_CGROUP,
    TARGET_PID,
    TARGET_DISK,
    TARGET_COMMAND, /* All the processes of one name in one cgroup. */
    TARGET_PROCESS,
    TARGET_INTERFACE,
    TARGET_WAIT, /* See wait_name.h. Its key is that of its holder, or 0 unless the session counts that. */
    TARGET_KIND_COUNT,
} TargetKind;

typedef uint32_t KindSet;
#define KIND_BIT(kind) ((KindSet)1 << (kind))
_Static_assert(TARGET_KIND_COUNT <= 8 * sizeof(KindSet), "KindSet needs a bit for each kind");

/* How long a standing session keeps a kind's targets. */
typedef enum {
    KEPT_WITH_ROLLUPS,
    KEPT_WITH_INTERVALS, /* Rollups leave them out. */
} KindRetention;

typedef struct {
    const char *name;        /* For logs and tests. */
    const char *description; /* As in "Time counted for a CPU". */
    Scope scope;             /* The narrowest scope at which it has rows, or SCOPE_COUNT if it has none. */
    /* The kind of the target that Target.parent names, if it has one. A kind that is its own parent nests: each target
     * includes its descendants, so a total takes only the outermost. The name of a target whose parent is a cgroup
     * starts with that cgroup's path and a colon, and --cgroup selects it. */
    bool has_parent;
    TargetKind parent;
    bool sums_into_machine; /* It is a part of the machine's rows, from `system` down to its own scope. */
    bool runs_tasks;        /* It has the session's events, for as long as its tasks run. */
    bool has_place;         /* Target.place says where it is. */
    bool numbered;          /* Its names are numbers, and its rows come in their order. */
    bool absent_when_idle;  /* A frame leaves it out if it did nothing, so its rows last for the whole step. */
    bool rows_by_key;       /* Targets of one name are different things if their keys differ, and have a row each. */
    KindRetention kept;

    const char *prometheus_family; /* Its series are pmud_FAMILY_seconds_total and so on. NULL if it has none. */
    const char *prometheus_label;  /* Holds the target's name. NULL if there is only one, or it lies in a cgroup. */
} KindInfo;

extern const KindInfo kind_infos[TARGET_KIND_COUNT];

static inline bool kind_nests(TargetKind kind)
{
    return kind_infos[kind].has_parent && kind_infos[kind].parent == kind;
}

/* Whether it is something else than a cgroup, and lies in one. */
static inline bool kind_is_in_cgroup(TargetKind kind)
{
    return kind_infos[kind].has_parent && kind_infos[kind].parent == TARGET_CGROUP && !kind_nests(kind);
}

static inline bool kind_has_rows(TargetKind kind)
{
    return kind_infos[kind].scope != SCOPE_COUNT;
}

static inline bool kind_runs_tasks(TargetKind kind)
{
    return kind_infos[kind].runs_tasks;
}

/* Whether perf events are counted for it. Any other kind is a device: it has only values and metrics of its own, and a
 * session has it if it counts the whole machine. */
static inline bool kind_has_events(TargetKind kind)
{
    return kind_infos[kind].sums_into_machine || kind_infos[kind].runs_tasks;
}

/* The set must not be empty. */
static inline TargetKind kinds_first(KindSet kinds)
{
    return __builtin_ctz(kinds);
}

KindSet kinds_where(bool (*test)(TargetKind kind));
/* The kinds whose targets make the rows of a scope. None for a scope of time, such as `phase`. */
KindSet kinds_of_scope(Scope scope);

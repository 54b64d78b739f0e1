/* The words that daemon and client share. */
#pragma once

#include <stdbool.h>

/* The store keeps these numbers: add only at the end. */
typedef enum {
    QUALITY_EXACT,
    QUALITY_SCALED,
    QUALITY_PARTIAL,
    QUALITY_UNKNOWN,
    QUALITY_UNSUPPORTED,
} Quality;

/* What --by takes. The scopes of the machine come first, from the widest to the narrowest, and those of time last. The
 * store and the socket carry only their names, so a new one may go in between. */
typedef enum {
    SCOPE_SYSTEM,
    SCOPE_SOCKET,
    SCOPE_NODE,
    SCOPE_CORE,
    SCOPE_CPU,
    SCOPE_CGROUP,
    SCOPE_COMMAND,
    SCOPE_PROCESS,
    SCOPE_PID,
    SCOPE_DISK,
    SCOPE_INTERFACE,
    SCOPE_PHASE,
    SCOPE_REPEAT,
    SCOPE_COUNT,
} Scope;

typedef unsigned ScopeSet;
#define SCOPE_BIT(scope) ((ScopeSet)1 << (scope))

typedef enum {
    DIVIDES_MACHINE, /* Each row sums the CPUs and uncore boxes of one part of the machine. */
    LISTS_TARGETS,   /* Each row is the targets of one kind and name, and may have a label. */
    DIVIDES_TIME,    /* Each row is a total over a part of the time. */
} ScopeRole;

typedef struct {
    ScopeRole role;
    const char *targets; /* What its rows are made of, as in "it counted no cgroups". NULL if it divides time. */
    bool runs_tasks;     /* Its targets use CPU time, and any number of them may come and go. */
} ScopeInfo;

extern const ScopeInfo scope_infos[SCOPE_COUNT];

ScopeSet scopes_with_role(ScopeRole role);

static inline bool scope_divides_machine(Scope scope)
{
    return scope_infos[scope].role == DIVIDES_MACHINE;
}

/* Such as disks: parts of the machine whose values are in no total. */
static inline bool scope_is_device(Scope scope)
{
    return scope_infos[scope].role == LISTS_TARGETS && !scope_infos[scope].runs_tasks;
}

/* Whether all targets go to one row at a time. */
static inline bool scope_is_total(Scope scope)
{
    return scope == SCOPE_SYSTEM || scope_infos[scope].role == DIVIDES_TIME;
}

/* What a task waited behind when it waited for a CPU. */
typedef enum {
    WAIT_CGROUP, /* Another cgroup's task. */
    WAIT_SELF,
    WAIT_QUOTA,
    WAIT_KERNEL,
    WAIT_STEAL,
    WAIT_UNATTRIBUTED,
    WAIT_CAUSE_COUNT,
} WaitCause;

/* Stands for the kernel's idle task among its threads. A task waits behind it while its CPU wakes. */
#define IDLE_COMMAND "(idle)"

/* Indexed by the enums above, and ended by NULL. */
extern const char *const quality_names[];
extern const char *const scope_names[SCOPE_COUNT + 1];
extern const char *const wait_cause_names[WAIT_CAUSE_COUNT + 1];
/* The help for --by, which lists them. */
extern const char scope_help[];

#define DEFAULT_SOCKET "/run/pmud/pmud.sock"
#define STANDING_SESSION "system"
#define ACCESS_GROUP "pmud"

/* In bytes: a cgroup's path, a glob, or a name that a query asks for. */
#define MAX_CGROUP_OR_NAME_BYTES 4096

/* The words that daemon and client share. The store keeps these numbers: add only at the end. */
#pragma once

typedef enum {
    QUALITY_EXACT,
    QUALITY_SCALED,
    QUALITY_PARTIAL,
    QUALITY_UNKNOWN,
    QUALITY_UNSUPPORTED,
} Quality;

/* The scopes of the machine come first, from the widest to the narrowest. */
typedef enum {
    SCOPE_SYSTEM,
    SCOPE_SOCKET,
    SCOPE_NODE,
    SCOPE_CORE,
    SCOPE_CPU,
    SCOPE_CGROUP,
    SCOPE_PID,
    SCOPE_PHASE,
    SCOPE_REPEAT,
} Scope;

/* Indexed by the enums above, and ended by NULL. */
extern const char *const quality_names[];
extern const char *const scope_names[];

#define DEFAULT_SOCKET "/run/pmud/pmud.sock"
#define STANDING_SESSION "system"
#define ACCESS_GROUP "pmud"

/* In bytes: a cgroup's path, a glob, or a name that a query asks for. */
#define MAX_CGROUP_OR_NAME_BYTES 4096

#include "proto/terms.h"

#include <stddef.h>

const char *const quality_names[] = {"exact", "scaled", "partial", "unknown", "unsupported", NULL};
const char *const wait_cause_names[WAIT_CAUSE_COUNT + 1] = {"cgroup", "self",  "quota",
                                                            "kernel", "steal", "unattributed"};

/* The only list of scopes in the programs. The type Scope in io.pmud.varlink repeats their names. */
#define SCOPES(ROW, TIME_ROW)                                                                                          \
    ROW(SCOPE_SYSTEM, "system", DIVIDES_MACHINE, "CPUs")                                                               \
    ROW(SCOPE_SOCKET, "socket", DIVIDES_MACHINE, "CPUs")                                                               \
    ROW(SCOPE_NODE, "node", DIVIDES_MACHINE, "CPUs")                                                                   \
    ROW(SCOPE_CORE, "core", DIVIDES_MACHINE, "CPUs")                                                                   \
    ROW(SCOPE_CPU, "cpu", DIVIDES_MACHINE, "CPUs")                                                                     \
    ROW(SCOPE_CGROUP, "cgroup", LISTS_TARGETS, "cgroups", .runs_tasks = true)                                          \
    ROW(SCOPE_COMMAND, "command", LISTS_TARGETS, "commands", .runs_tasks = true)                                       \
    ROW(SCOPE_PROCESS, "process", LISTS_TARGETS, "processes", .runs_tasks = true)                                      \
    ROW(SCOPE_PID, "pid", LISTS_TARGETS, "processes", .runs_tasks = true)                                              \
    ROW(SCOPE_DISK, "disk", LISTS_TARGETS, "disks")                                                                    \
    ROW(SCOPE_INTERFACE, "interface", LISTS_TARGETS, "interfaces")                                                     \
    TIME_ROW(SCOPE_PHASE, "phase", DIVIDES_TIME, NULL)                                                                 \
    TIME_ROW(SCOPE_REPEAT, "repeat", DIVIDES_TIME, NULL)

#define NAME(scope, name, ...) [scope] = (name),
#define INFO(scope, name, its_role, ...) [scope] = {.role = its_role, __VA_ARGS__},
#define LISTED(scope, name, ...) name ", "
#define OMITTED(scope, name, ...)

const char *const scope_names[SCOPE_COUNT + 1] = {SCOPES(NAME, NAME)};
const ScopeInfo scope_infos[SCOPE_COUNT] = {SCOPES(INFO, INFO)};
const char scope_help[] = "A row for each " SCOPES(LISTED, OMITTED) "phase or repeat";

ScopeSet scopes_with_role(ScopeRole role)
{
    ScopeSet scopes = 0;
    for (Scope scope = 0; scope < SCOPE_COUNT; scope++)
        if (scope_infos[scope].role == role)
            scopes |= SCOPE_BIT(scope);
    return scopes;
}

/* The parts of a command's target, CGROUP:NAME, and of a process's, CGROUP:NAME:PID. */
#pragma once

#include "lib/json.h"
#include "lib/map.h"
#include "proto/value.h"

/* All zero for a target of any other scope. */
typedef struct {
    char *cgroup;
    char *cgroup_caption; /* Its label, or else the end of its path. */
    char *command;
    int pid; /* 0 for a command, and for a row "(other)". */
} TaskNameParts;

static inline bool scope_is_in_cgroup(Scope scope)
{
    return scope == SCOPE_COMMAND || scope == SCOPE_PROCESS;
}

/* Both a path and a name may have colons. The keys of `cgroups`, which may be NULL, are paths that are known to exist.
 */
TaskNameParts task_name_split(const Record *record, const Map *cgroups);
void task_name_done(TaskNameParts *name);
DEFINE_SCOPED_VALUE(TaskNameParts, task_name_done)

/* Whether it runs in this cgroup or below it. */
bool task_name_is_within(const TaskNameParts *name, const char *cgroup);

/* For an entry of ListProcesses: "exit 1", "SIGTERM", "OOM kill" or just "ended".
 * NULL if it has not ended. */
char *process_end_text(const json_t *process);
/* The user's name on this machine, or else the number. */
char *user_text(uid_t uid);

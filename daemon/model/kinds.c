#include "model/kinds.h"

const KindInfo kind_infos[TARGET_KIND_COUNT] = {
    [TARGET_MACHINE] = {.name = "machine",
                        .description = "the machine",
                        .scope = SCOPE_SYSTEM,
                        .sums_into_machine = true,
                        .prometheus_family = "machine"},
    [TARGET_CPU] = {.name = "cpu",
                    .description = "a CPU",
                    .scope = SCOPE_CPU,
                    .sums_into_machine = true,
                    .has_place = true,
                    .numbered = true,
                    .prometheus_family = "cpu",
                    .prometheus_label = "cpu"},
    [TARGET_BOX] = {.name = "box",
                    .description = "an uncore box",
                    .scope = SCOPE_CPU,
                    .sums_into_machine = true,
                    .has_place = true,
                    .prometheus_family = "uncore",
                    .prometheus_label = "box"},
    [TARGET_CGROUP] = {.name = "cgroup",
                       .description = "a cgroup, descendants included",
                       .scope = SCOPE_CGROUP,
                       .has_parent = true,
                       .parent = TARGET_CGROUP,
                       .runs_tasks = true,
                       .prometheus_family = "cgroup",
                       .prometheus_label = "cgroup"},
    [TARGET_PID] = {.name = "pid",
                    .description = "a process",
                    .scope = SCOPE_PID,
                    .runs_tasks = true,
                    .numbered = true,
                    .prometheus_family = "process",
                    .prometheus_label = "pid"},
    [TARGET_DISK] = {.name = "disk",
                     .description = "a disk",
                     .scope = SCOPE_DISK,
                     .prometheus_family = "disk",
                     .prometheus_label = "disk"},
    [TARGET_COMMAND] = {.name = "command",
                        .description = "the processes of one name in a cgroup",
                        .scope = SCOPE_COMMAND,
                        .has_parent = true,
                        .parent = TARGET_CGROUP,
                        .runs_tasks = true,
                        .absent_when_idle = true,
                        .prometheus_family = "command"},
    [TARGET_PROCESS] = {.name = "process",
                        .description = "a process in a cgroup",
                        .scope = SCOPE_PROCESS,
                        .has_parent = true,
                        .parent = TARGET_CGROUP,
                        .runs_tasks = true,
                        .absent_when_idle = true,
                        .rows_by_key = true,
                        .kept = KEPT_WITH_INTERVALS},
    [TARGET_INTERFACE] = {.name = "interface",
                          .description = "a network interface",
                          .scope = SCOPE_INTERFACE,
                          .prometheus_family = "interface",
                          .prometheus_label = "interface"},
    [TARGET_WAIT] = {.name = "wait", .description = "a cgroup's waits for a CPU", .scope = SCOPE_COUNT},
};

KindSet kinds_where(bool (*test)(TargetKind kind))
{
    KindSet kinds = 0;
    for (TargetKind kind = 0; kind < TARGET_KIND_COUNT; kind++)
        if (test(kind))
            kinds |= KIND_BIT(kind);
    return kinds;
}

KindSet kinds_of_scope(Scope scope)
{
    KindSet kinds = 0;
    for (TargetKind kind = 0; kind < TARGET_KIND_COUNT; kind++) {
        const KindInfo *info = &kind_infos[kind];
        if (info->sums_into_machine ? scope <= info->scope : scope == info->scope)
            kinds |= KIND_BIT(kind);
    }
    return kinds;
}

#include "model/kinds.h"

const KindInfo kind_infos[TARGET_KIND_COUNT] = {
    [TARGET_MACHINE] = {.description = "the machine",
                        .scope = SCOPE_SYSTEM,
                        .sums_into_machine = true,
                        .prometheus_family = "machine"},
    [TARGET_CPU] = {.description = "a CPU",
                    .scope = SCOPE_CPU,
                    .sums_into_machine = true,
                    .has_place = true,
                    .prometheus_family = "cpu",
                    .prometheus_label = "cpu"},
    [TARGET_BOX] = {.description = "an uncore box",
                    .scope = SCOPE_CPU,
                    .sums_into_machine = true,
                    .has_place = true,
                    .prometheus_family = "uncore",
                    .prometheus_label = "box"},
    [TARGET_CGROUP] = {.description = "a cgroup, descendants included",
                       .scope = SCOPE_CGROUP,
                       .has_parent = true,
                       .parent = TARGET_CGROUP,
                       .runs_tasks = true,
                       .prometheus_family = "cgroup",
                       .prometheus_label = "cgroup"},
    [TARGET_PID] = {.description = "a process",
                    .scope = SCOPE_PID,
                    .runs_tasks = true,
                    .prometheus_family = "process",
                    .prometheus_label = "pid"},
};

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

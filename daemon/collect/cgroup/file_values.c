#include "collect/cgroup/file_values.h"

const CgroupFileInfo cgroup_files[CGROUP_FILE_COUNT] = {
    [CGROUP_FILE_CPU_PRESSURE] = {.name = "cpu.pressure", .values = CPU_PRESSURE_VALUES},
    [CGROUP_FILE_MEMORY_PRESSURE] = {.name = "memory.pressure", .values = MEMORY_PRESSURE_VALUES},
    [CGROUP_FILE_IO_PRESSURE] = {.name = "io.pressure", .values = IO_PRESSURE_VALUES},
    [CGROUP_FILE_CPU_STAT] = {"cpu.stat", VALUE_BIT(VALUE_CPU_THROTTLED_OWN), CONTROLLER_CPU, "cpu.stat"},
    [CGROUP_FILE_IO_STAT] = {"io.stat", IO_VALUES, CONTROLLER_IO, "blkio.throttle.io_service_bytes_recursive"},
    [CGROUP_FILE_MEMORY_CURRENT] = {"memory.current", GAUGE_VALUES, CONTROLLER_MEMORY, "memory.usage_in_bytes"},
    /* v1's memory.oom_control leaves descendants out. */
    [CGROUP_FILE_MEMORY_EVENTS] = {"memory.events", VALUE_BIT(VALUE_OOM_KILLS), CONTROLLER_MEMORY, NULL},
    [CGROUP_FILE_CPU_STAT_LOCAL] = {"cpu.stat.local", 0, CONTROLLER_CPU, "cpu.stat.local"},
    [CGROUP_FILE_CPU_LIMIT] = {"cpu.max", 0, CONTROLLER_CPU, "cpu.cfs_quota_us"},
    [CGROUP_FILE_CPU_PERIOD] = {"cpu.max", 0, CONTROLLER_CPU, "cpu.cfs_period_us"},
};

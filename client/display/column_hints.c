#include "client/display/column_hints.h"

#include "lib/array.h"
#include "lib/text.h"

const ColumnHint column_hints[] = {
    {"cpus_busy", "CPUS", NULL},
    {"cpu_utilization", "BUSY", "cpus_busy"},
    {"ipc", "IPC", NULL},
    {"psi.cpu.some", "CPUWAIT", NULL},
    {"cpu.throttled", "THROTTL", NULL},
    {"psi.memory.some", "MEMWAIT", NULL},
    {"psi.io.some", "IOWAIT", NULL},
    {"memory.current", "MEMORY", NULL},
    {"cpu_frequency", "GHZ", NULL},
    {"context_switch_rate", "CSW/s", NULL},
    {"page_fault_rate", "FAULT/s", NULL},
    {"io.read", "READ/s", NULL},
    {"io.write", "WRITE/s", NULL},
    {"cpu_pressure", NULL, "psi.cpu.some"},
    {"memory_pressure", NULL, "psi.memory.some"},
    {"io_pressure", NULL, "psi.io.some"},
    {NULL, NULL, NULL},
    {"cpu-clock", NULL, "cpu_utilization"},
    {"task-clock", NULL, "cpus_busy"},
    {"context-switches", "CSW/s", "context_switch_rate"},
    {"page-faults", "FAULT/s", "page_fault_rate"},
    {"cpu-migrations", "MIGR/s", "cpu_migration_rate"},
    {"major-faults", "MAJFL/s", "major_fault_rate"},
    {"cpu.busy", NULL, "cpu_utilization"},
    {"cpu.throttled_own", NULL, "cpu.throttled"},
    {"psi.cpu.full", NULL, NULL},
    {"psi.memory.full", NULL, NULL},
    {"psi.io.full", NULL, NULL},
};
const size_t column_hint_count = LENGTH_OF(column_hints);

const ColumnHint *column_hint_find(const char *name)
{
    for (size_t i = 0; i < column_hint_count; i++)
        if (text_equal(column_hints[i].name, name))
            return &column_hints[i];
    return NULL;
}

bool column_is_minor(const char *name)
{
    const ColumnHint *entry = column_hint_find(name);
    return entry && entry > column_hint_find(NULL);
}

bool column_is_of_run(const char *name)
{
    return text_equal(name, "wall-clock") || column_is_of_exit(name);
}

bool column_is_of_exit(const char *name)
{
    return text_equal(name, "user-time") || text_equal(name, "system-time") || text_equal(name, "maxrss");
}

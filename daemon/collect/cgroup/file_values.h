/* Which file of a cgroup holds which values. */
#pragma once

#include <stdint.h>

#include "host/cgroup.h"
#include "model/values.h"

/* A set of ValueId. */
typedef uint64_t ValueSet;
_Static_assert(VALUE_COUNT <= 8 * sizeof(ValueSet), "ValueSet needs a bit for each value");

#define VALUE_BIT(value) ((ValueSet)1 << (value))

#define VALUES_FOREACH(value, set) for (int value = next_value(set, 0); value >= 0; value = next_value(set, value + 1))

/* The lowest member that is at least `from`, or -1. */
static inline int next_value(ValueSet set, int from)
{
    ValueSet rest = from < VALUE_COUNT ? set >> from : 0;
    return rest ? from + __builtin_ctzll(rest) : -1;
}

#define CPU_PRESSURE_VALUES (VALUE_BIT(VALUE_PSI_CPU_SOME) | VALUE_BIT(VALUE_PSI_CPU_FULL))
#define MEMORY_PRESSURE_VALUES (VALUE_BIT(VALUE_PSI_MEMORY_SOME) | VALUE_BIT(VALUE_PSI_MEMORY_FULL))
#define IO_PRESSURE_VALUES (VALUE_BIT(VALUE_PSI_IO_SOME) | VALUE_BIT(VALUE_PSI_IO_FULL))
#define PRESSURE_VALUES (CPU_PRESSURE_VALUES | MEMORY_PRESSURE_VALUES | IO_PRESSURE_VALUES)
#define THROTTLING_VALUES (VALUE_BIT(VALUE_CPU_THROTTLED) | VALUE_BIT(VALUE_CPU_THROTTLED_OWN))
#define IO_VALUES (VALUE_BIT(VALUE_IO_READ) | VALUE_BIT(VALUE_IO_WRITE))
#define COUNT_VALUES (PRESSURE_VALUES | THROTTLING_VALUES | IO_VALUES | VALUE_BIT(VALUE_OOM_KILLS))
#define GAUGE_VALUES VALUE_BIT(VALUE_MEMORY_CURRENT)

typedef enum {
    CGROUP_FILE_CPU_PRESSURE,
    CGROUP_FILE_MEMORY_PRESSURE,
    CGROUP_FILE_IO_PRESSURE,
    CGROUP_FILE_CPU_STAT,
    CGROUP_FILE_IO_STAT,
    CGROUP_FILE_MEMORY_CURRENT,
    CGROUP_FILE_MEMORY_EVENTS,
    CGROUP_FILE_CPU_STAT_LOCAL,
    CGROUP_FILE_CPU_LIMIT,
    CGROUP_FILE_CPU_PERIOD,
    CGROUP_FILE_COUNT,
} CgroupFile;

typedef struct {
    const char *name;
    ValueSet values; /* None if it only helps to interpret another file. */
    Controller controller;
    const char *v1_name; /* Where that controller is on a v1 tree, this file there has the same values, or NULL. */
} CgroupFileInfo;

extern const CgroupFileInfo cgroup_files[CGROUP_FILE_COUNT];

/* Values that come from files in /proc and the cgroup tree, and that users name as they do events. */
#pragma once

#include <stdbool.h>

typedef enum {
    FILE_PSI_CPU_SOME,
    FILE_PSI_CPU_FULL,
    FILE_PSI_MEMORY_SOME,
    FILE_PSI_MEMORY_FULL,
    FILE_PSI_IO_SOME,
    FILE_PSI_IO_FULL,
    FILE_CPU_THROTTLED,
    FILE_CPU_THROTTLED_OWN,
    FILE_MEMORY_CURRENT,
    FILE_IO_READ,
    FILE_IO_WRITE,
    FILE_CPU_OWN,
    FILE_CPU_BUSY,
    FILE_CPU_KERNEL,
    FILE_VALUE_COUNT,
} FileValue;

typedef struct {
    const char *name;
    const char *unit;
    const char *description;
    bool pressure;
    bool gauge;
    bool of_machine; /* The machine has it too, not only cgroups. */
    bool of_cpus;    /* Only CPUs have it. */
} FileValueInfo;

extern const FileValueInfo file_values[FILE_VALUE_COUNT];

/* A FileValue, or -1. */
int file_value_find(const char *name);
/* NULL if the kernel reports pressure, else the cause and the remedy. */
const char *pressure_why_absent(void);

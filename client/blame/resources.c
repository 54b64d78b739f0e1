#include "client/blame/resources.h"

const Resource resources[RESOURCE_COUNT] = {
    {
        .name = "cpu",
        .title = "CPU",
        .symptoms = {SIGNAL_CPU_STALL, SIGNAL_THROTTLED},
        .uses = {SIGNAL_CPU_TIME, SIGNAL_CYCLES},
        .sharing = SHARED_BY_CPU,
        .symptom_remedy = "psi.cpu.some",
        .use_remedy = "task-clock or cpu-clock",
    },
    {
        .name = "cache",
        .title = "cache",
        .symptoms = {SIGNAL_CPI, SIGNAL_CPI},
        .uses = {SIGNAL_CACHE_MISSES, SIGNAL_CYCLES},
        .sharing = SHARED_BY_SOCKET,
        .symptom_remedy = "cycles and instructions",
        .use_remedy = "cache misses (-M default,llc_mpki)",
    },
    {
        .name = "memory",
        .title = "memory",
        .symptoms = {SIGNAL_MEMORY_STALL, SIGNAL_MEMORY_STALL},
        .uses = {SIGNAL_MEMORY, SIGNAL_MINOR_FAULTS},
        .sharing = SHARED_BY_MACHINE,
        .symptom_remedy = "psi.memory.some",
        .use_remedy = "memory.current",
    },
    {
        .name = "io",
        .title = "I/O",
        .symptoms = {SIGNAL_IO_STALL, SIGNAL_IO_STALL},
        .uses = {SIGNAL_IO_BYTES, SIGNAL_IO_BYTES},
        .sharing = SHARED_BY_MACHINE,
        .symptom_remedy = "psi.io.some",
        .use_remedy = "io.read and io.write",
    },
};

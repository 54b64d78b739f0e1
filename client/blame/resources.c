#include "client/blame/resources.h"

const Resource resources[RESOURCE_COUNT] = {
    [RESOURCE_CPU] =
        {
            .name = "cpu",
            .title = "CPU",
            .verb = "waited",
            .object = "for a CPU",
            .symptoms = {SIGNAL_CPU_STALL, SIGNAL_THROTTLED},
            .uses = {SIGNAL_CPU_TIME, SIGNAL_CYCLES},
            .sharing = SHARED_BY_CPU,
            .symptom_remedy = "psi.cpu.some",
            .use_remedy = "task-clock or cpu-clock",
        },
    [RESOURCE_CACHE] =
        {
            .name = "cache",
            .title = "cache",
            .verb = "lost",
            .object = "to a higher CPI",
            .symptoms = {SIGNAL_CPI, SIGNAL_CPI},
            .uses = {SIGNAL_CACHE_MISSES, SIGNAL_CYCLES},
            .sharing = SHARED_BY_CACHE,
            .symptom_remedy = "cycles and instructions",
            .use_remedy = "cache misses (-M default,llc_mpki)",
        },
    [RESOURCE_MEMORY] =
        {
            .name = "memory",
            .title = "memory",
            .verb = "stalled",
            .object = "on memory",
            .symptoms = {SIGNAL_MEMORY_STALL, SIGNAL_MEMORY_STALL},
            .uses = {SIGNAL_MEMORY, SIGNAL_MINOR_FAULTS},
            .sharing = SHARED_BY_MACHINE,
            .symptom_remedy = "psi.memory.some",
            .use_remedy = "memory.current",
        },
    [RESOURCE_IO] =
        {
            .name = "io",
            .title = "I/O",
            .verb = "stalled",
            .object = "on I/O",
            .symptoms = {SIGNAL_IO_STALL, SIGNAL_IO_STALL},
            .uses = {SIGNAL_IO_BYTES, SIGNAL_IO_BYTES},
            .sharing = SHARED_BY_DISK,
            .symptom_remedy = "psi.io.some",
            .use_remedy = "the io controller, or --processes",
        },
};

/* The machine's memory and swap, from /proc/meminfo and /proc/vmstat. */
#pragma once

#include <stdint.h>

#include "host/kept_file.h"

typedef struct {
    uint64_t number;
    bool known; /* Its file was read, and has it. */
} MemoryFigure;

typedef struct {
    MemoryFigure available_bytes, swap_used_bytes;
} MemoryLevels;

/* Since boot. */
typedef struct {
    MemoryFigure swapped_in_bytes, swapped_out_bytes, oom_kills;
} MemoryTotals;

MemoryLevels memory_levels_read(KeptFile *meminfo);
MemoryTotals memory_totals_read(KeptFile *vmstat);

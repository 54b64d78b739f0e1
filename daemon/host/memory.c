#include "host/memory.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KIB 1024

/* `key` starts with a newline, so that "\npswpin " cannot match the end of another name. None is on the first line. */
static MemoryFigure find_figure(const char *text, const char *key, uint64_t unit)
{
    const char *line = text ? strstr(text, key) : NULL;
    if (!line)
        return (MemoryFigure){0};
    const char *digits = line + strlen(key);
    char *end;
    uint64_t number = strtoull(digits, &end, 10);
    return (MemoryFigure){.number = number * unit, .known = end > digits};
}

MemoryLevels memory_levels_read(KeptFile *meminfo)
{
    const char *text = kept_file_read(meminfo, "/proc/meminfo", /* last_key */ "\nSwapFree:");
    MemoryFigure total = find_figure(text, "\nSwapTotal:", KIB), unused = find_figure(text, "\nSwapFree:", KIB);
    return (MemoryLevels){
        .available_bytes = find_figure(text, "\nMemAvailable:", KIB),
        .swap_used_bytes = {total.number - unused.number, total.known && unused.known && unused.number <= total.number},
    };
}

MemoryTotals memory_totals_read(KeptFile *vmstat)
{
    const char *text = kept_file_read(vmstat, "/proc/vmstat", /* last_key */ "\noom_kill ");
    uint64_t page_bytes = sysconf(_SC_PAGESIZE);
    return (MemoryTotals){
        .swapped_in_bytes = find_figure(text, "\npswpin ", page_bytes),
        .swapped_out_bytes = find_figure(text, "\npswpout ", page_bytes),
        .oom_kills = find_figure(text, "\noom_kill ", 1),
    };
}

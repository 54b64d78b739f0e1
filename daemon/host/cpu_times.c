#include "host/cpu_times.h"

#include <ctype.h>
#include <unistd.h>

#include "lib/cpuset.h"
#include "lib/text.h"

enum {
    NUMBER,
    USER,
    NICE,
    SYSTEM,
    IDLE,
    IO_WAIT,
    IRQ,
    SOFT_IRQ,
    STEAL_TIME,
    FIELD_COUNT
};

static void add_line(CpuTimes *times, const char *line)
{
    uint64_t fields[FIELD_COUNT];
    for (int field = 0; field < FIELD_COUNT; field++) {
        char *end;
        fields[field] = strtoull(line, &end, 10);
        if (end == line)
            return;
        line = end;
    }
    if (fields[NUMBER] >= CPUSET_SIZE)
        return;
    while (times->count <= fields[NUMBER])
        ARRAY_PUSH(*times, (CpuTime){0});
    uint64_t tick_us = 1000000 / sysconf(_SC_CLK_TCK), kernel = fields[SYSTEM] + fields[IRQ] + fields[SOFT_IRQ];
    times->items[fields[NUMBER]] = (CpuTime){
        .busy_us = (fields[USER] + fields[NICE] + kernel) * tick_us,
        .kernel_us = kernel * tick_us,
        .idle_us = (fields[IDLE] + fields[IO_WAIT]) * tick_us,
        .steal_us = fields[STEAL_TIME] * tick_us,
        .irq_us = (fields[IRQ] + fields[SOFT_IRQ]) * tick_us,
        .known = true,
    };
}

void cpu_times_read(KeptFile *file, CpuTimes *times)
{
    times->count = 0;
    const char *text = kept_file_read(file, "/proc/stat", /* last_key */ "\nintr ");
    for (const char *line = text, *rest; line && (rest = text_after(line, "cpu"));) {
        if (isdigit((unsigned char)*rest))
            add_line(times, rest);
        line = strchr(rest, '\n');
        line = line ? line + 1 : NULL;
    }
}

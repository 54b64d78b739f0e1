#include "store/pressure.h"

#include <fcntl.h>
#include <string.h>

#include "lib/clock.h"
#include "lib/memory.h"
#include "lib/scoped.h"

/* Pressure is high once some task has stalled for this part of the time between two readings. It then counts as high
 * for a while, since trouble comes in bursts. */
#define HIGH_PERCENT 10
#define HOLD_NS (30 * NS_PER_S)
#define MIN_PERIOD_NS (500 * NS_PER_MS)

/* Returns the microseconds of stall since the last reading. The line for "some" is the first. */
static int64_t read_stall(PressureFile *file)
{
    char text[128] = "";
    ssize_t size = file->fd < 0 ? -1 : pread(file->fd, text, sizeof(text) - 1, 0);
    const char *total = size > 0 ? strstr(text, "total=") : NULL;
    if (!total)
        return 0;
    int64_t before = EXCHANGE(file->stall_us, strtoll(total + strlen("total="), NULL, 10));
    return file->stall_us - before;
}

static PressureFile open_file(const char *folder, const char *name)
{
    SCOPED(free) char *path = xasprintf("%s/%s", folder, name);
    PressureFile file = {.fd = open(path, O_RDONLY | O_CLOEXEC)};
    read_stall(&file);
    return file;
}

PressureWatch *pressure_watch_new(const char *folder)
{
    PressureWatch watch = {open_file(folder, "memory"), open_file(folder, "io"), clock_ns(CLOCK_MONOTONIC), INT64_MIN};
    return xmemdup(&watch, sizeof(watch));
}

void pressure_watch_free(PressureWatch *watch)
{
    if (!watch)
        return;
    close_scoped(&watch->memory.fd);
    close_scoped(&watch->io.fd);
    free(watch);
}

bool pressure_watch_is_high(PressureWatch *watch, int64_t now_ns)
{
    int64_t elapsed_ns = now_ns - watch->read_ns;
    if (elapsed_ns >= MIN_PERIOD_NS) {
        int64_t memory_us = read_stall(&watch->memory), io_us = read_stall(&watch->io);
        int64_t high_us = elapsed_ns / NS_PER_US * HIGH_PERCENT / 100;
        if (memory_us >= high_us || io_us >= high_us)
            watch->high_until_ns = now_ns + HOLD_NS;
        watch->read_ns = now_ns;
    }
    return now_ns < watch->high_until_ns;
}

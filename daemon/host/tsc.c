#include "host/tsc.h"

#include "host/sysroot.h"
#include "lib/clock.h"

#if defined(__x86_64__)
#include <x86intrin.h>

/* Against readings that are good to 100 ns, this gives four digits. */
#define MIN_SPAN_NS (2 * NS_PER_MS)
/* Short enough that a suspend, which may reset the counter, is unlikely to fall within it. */
#define MAX_SPAN_NS (10 * NS_PER_S)

typedef struct {
    uint64_t ticks;
    int64_t ns;
} TscReading;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static TscReading first;
static uint64_t measured_hz;

/* The best of a few tries, since an interrupt may come between the two clocks. */
static TscReading read_both(void)
{
    TscReading best = {0};
    uint64_t narrowest = UINT64_MAX;
    for (int attempt = 0; attempt < 5; attempt++) {
        uint64_t before = __rdtsc();
        int64_t ns = clock_ns(CLOCK_MONOTONIC_RAW);
        uint64_t width = __rdtsc() - before;
        if (width < narrowest) {
            narrowest = width;
            best = (TscReading){.ticks = before + width / 2, .ns = ns};
        }
    }
    return best;
}

void tsc_start_measuring(void)
{
    first = read_both();
}

static uint64_t measure(void)
{
    LOCK_SCOPE(&lock);
    if (measured_hz)
        return measured_hz;
    if (first.ticks == 0 || read_both().ns - first.ns > MAX_SPAN_NS)
        first = read_both();
    int64_t missing_ns = first.ns + MIN_SPAN_NS - read_both().ns;
    if (missing_ns > 0)
        usleep(missing_ns / NS_PER_US + 1);
    TscReading last = read_both();
    double hz = (double)(last.ticks - first.ticks) * NS_PER_S / MAX(last.ns - first.ns, 1);
    return measured_hz = (uint64_t)(hz / 1e5 + 0.5) * 100000;
}
#else
void tsc_start_measuring(void)
{
}

static uint64_t measure(void)
{
    return 0;
}
#endif

uint64_t tsc_frequency(void)
{
    int64_t stated_khz = sysroot_read_number(0, "/sys/devices/system/cpu/cpu0/tsc_freq_khz");
    return stated_khz > 0 || !sysroot_is_real() ? (uint64_t)stated_khz * 1000 : measure();
}

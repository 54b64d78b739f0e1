/* The only way to the time. It is a seam: a test program links its own clock_ns(). */
#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_US INT64_C(1000)
#define NS_PER_MS INT64_C(1000000)
#define NS_PER_S INT64_C(1000000000)
#define NS_PER_MINUTE (60 * NS_PER_S)
#define NS_PER_HOUR (60 * NS_PER_MINUTE)
#define NS_PER_DAY (24 * NS_PER_HOUR)

int64_t clock_ns(clockid_t clock);

static inline struct timespec timespec_from_ns(int64_t ns)
{
    return (struct timespec){.tv_sec = ns / NS_PER_S, .tv_nsec = ns % NS_PER_S};
}

/* To the nearest. */
static inline uint64_t us_from_ns(uint64_t ns)
{
    return (ns + NS_PER_US / 2) / NS_PER_US;
}

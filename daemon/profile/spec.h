/* What a session asks of its profile. */
#pragma once

#include <stdbool.h>

#include "symbols/protocol.h"

#define PROFILE_DEFAULT_HZ 99
#define SAMPLE_RATE_LIMIT "/proc/sys/kernel/perf_event_max_sample_rate"
#define PROFILE_MAX_HZ 20000

#define PROFILE_MAX_EVENTS 32
/* A profile's sources are its events, by their index, and then its sleeps. */
#define SLEEP_SOURCE PROFILE_MAX_EVENTS
#define PROFILE_MAX_SOURCES (SLEEP_SOURCE + 1)

/* Half of it, where the buffers are small. */
#define PROFILE_DEFAULT_STACK_BYTES 32768
#define PROFILE_MIN_STACK_BYTES 1024
#if defined(HAVE_LIBDW) && UNWIND_REGISTER_MASK != 0
#define PROFILE_CAN_UNWIND true
#else
#define PROFILE_CAN_UNWIND false
#endif

typedef struct {
    bool enabled;
    char *event; /* A list, as for -e. NULL: cycles where they can be sampled, else cpu-clock. */
    int frequency_hz;
    unsigned stack_bytes; /* How much of each stack is copied and unwound. With 0 it is followed by frame pointer. */
    bool stack_is_asked;  /* That size is not the default. */
    bool switches;        /* It also records when each thread runs, waits for a CPU and sleeps, and where it sleeps. */
} ProfileSpec;

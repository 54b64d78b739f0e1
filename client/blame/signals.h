/* What blame reasons about, and which of a session's events give it. */
#pragma once

#include "client/blame/rise.h"
#include "client/rows.h"

/* All but memory and CPI are amounts a second. Times are in seconds, so a stall is a share, and CPU time is CPUs. */
typedef enum {
    SIGNAL_CPU_STALL,
    SIGNAL_CPU_FULL_STALL,
    SIGNAL_MEMORY_STALL,
    SIGNAL_IO_STALL,
    SIGNAL_THROTTLED,
    SIGNAL_OWN_QUOTA, /* The part of that which is due to its own quota. */
    SIGNAL_CPU_TIME,
    SIGNAL_OWN_CPU_TIME,
    SIGNAL_CYCLES,
    SIGNAL_INSTRUCTIONS,
    SIGNAL_CACHE_MISSES,
    SIGNAL_MEMORY,
    SIGNAL_MINOR_FAULTS,
    SIGNAL_IO_BYTES,
    SIGNAL_OOM_KILLS,
    SIGNAL_CPI,
    SIGNAL_COUNT,
} Signal;

typedef uint32_t SignalSet;
#define SIGNAL_BIT(signal) ((SignalSet)1 << (signal))
#define ALL_SIGNALS (SIGNAL_BIT(SIGNAL_COUNT) - 1)
#define CPU_SYMPTOMS                                                                                                   \
    (SIGNAL_BIT(SIGNAL_CPU_STALL) | SIGNAL_BIT(SIGNAL_CPU_FULL_STALL) | SIGNAL_BIT(SIGNAL_THROTTLED) |                 \
     SIGNAL_BIT(SIGNAL_OWN_QUOTA))

/* Pressure of this share of the time is a finding even if it never rose. */
#define CHRONIC_LEVEL 0.1

typedef struct {
    const char *name, *unit;
    Threshold threshold;
    double late_seconds; /* By how much a cgroup's use can be booked late. */
} SignalInfo;

extern const SignalInfo signal_infos[SIGNAL_COUNT];

static inline bool signal_is_stall(Signal signal)
{
    return signal <= SIGNAL_IO_STALL;
}

static inline bool signal_is_throttling(Signal signal)
{
    return signal == SIGNAL_THROTTLED || signal == SIGNAL_OWN_QUOTA;
}

typedef struct {
    const char *column; /* Borrowed from the layouts. */
    Signal signal;
    double factor;
    bool per_instruction; /* A metric, in place of an event. */
} SignalInput;

typedef ARRAY(SignalInput) SignalInputs;
/* For each input, its index among a batch's columns, or -1. */
typedef ARRAY(int) SignalColumns;

/* `layouts` is what Show gives. Adds the events and metrics that the signals need to a Selection by this scope. */
SignalInputs signal_inputs_choose(const json_t *layouts, SignalSet signals, Scope by, json_t *select);
bool signal_is_recorded(const json_t *layouts, Signal signal);
void signal_columns_find(SignalColumns *columns, const SignalInputs *inputs, const RecordBatch *batch);
/* One record's amounts, with NaN for what it lacks. Memory is in byte-seconds, so that it adds up as the others do.
 * Lowers `qualities` to the worst that went into each. */
void signal_inputs_apply(const SignalInputs *inputs, const SignalColumns *columns, const Record *record,
                         double amounts[SIGNAL_COUNT], Quality qualities[SIGNAL_COUNT]);

/* Whether any layout supports it. `member` is "columns" or "metrics". */
bool layouts_have(const json_t *layouts, const char *member, const char *name);

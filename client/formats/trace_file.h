/* Another program's trace, and the place in its text where further events can go. */
#pragma once

#include <stdbool.h>

#include "lib/buffer.h"
#include "lib/error.h"

typedef struct {
    Buffer text;
    size_t start;      /* After any byte order mark. */
    size_t events_end; /* After the last event, or with none after the opening bracket. */
    bool has_events;
    double first_us, last_us; /* The first is the greater if no event has a time. */
} TraceFile;

/* Takes an object with "traceEvents", or a bare array of events. */
int trace_file_read(const char *path, TraceFile *ret, Error *error);
void trace_file_done(TraceFile *file);
DEFINE_SCOPED_VALUE(TraceFile, trace_file_done)

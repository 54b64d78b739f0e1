/* The samples of a few seconds, with the frames, stacks and threads that they refer to. */
#pragma once

#include <sys/types.h>

#include "lib/buffer.h"
#include "lib/map.h"
#include "lib/strings.h"

#define BATCH_MAX_DEPTH 1024

typedef struct {
    uint32_t stack, thread;
    char category; /* A letter of the varlink type ProfileSamples. */
    int64_t weight_ns, monotonic_ns;
} BatchRow;

typedef struct {
    Strings texts; /* JSON. */
    Map numbers;
} BatchNames;

typedef struct {
    uint32_t caller, frame;
    uint32_t last_callee; /* The call that was last looked up within this one, or 0. */
} BatchCall;

/* Set the frequency, and leave the rest zero. Frames, stacks and threads count from 1, and stack 0 is empty. */
typedef struct {
    int frequency_hz;
    BatchNames frames, threads;
    ARRAY(BatchCall) calls;
    Map call_numbers;
    ARRAY(BatchRow) rows;
    unsigned lost;
    size_t bytes; /* About how much memory it and its users' caches hold. */
} SampleBatch;

/* `file` and `module` may be NULL. */
uint32_t batch_frame(SampleBatch *batch, const char *function, const char *file, const char *module, int line);
/* The stack that is this one and a further frame within. */
uint32_t batch_call(SampleBatch *batch, uint32_t caller, uint32_t frame);
uint32_t batch_thread(SampleBatch *batch, pid_t pid, pid_t tid, const char *name);

/* Appends the parameters of as many calls of AddProfile as it takes, each ended by a NUL. The batch is then empty, and
 * all its numbers are void. */
void batch_flush(SampleBatch *batch, Buffer *out);

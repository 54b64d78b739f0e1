/* Stacks, in two steps: copying the frames, which must be quick as they change, and naming them. */
#pragma once

#include "client/pyreader/code.h"

typedef struct {
    uint64_t address, code, globals, instruction;
    bool of_generator;
} RawFrame;

typedef struct {
    RawFrame frames[BATCH_MAX_DEPTH - 1]; /* Innermost first. One place is left for the mark of a stack cut short. */
    size_t depth;
    uint64_t next; /* The caller that is still to be read, or 0. */
} RawStack;

/* Adds the frame at `stack->next`, unless the interpreter made it for its own use, and moves on to its caller. */
bool frames_read_one(PythonRuntime *runtime, RawStack *stack);
/* Adds callers until the stack is whole or full, or it has taken `max_reads` system calls. `moving` says that the
 * thread runs meanwhile. False if the frames make no sense. */
bool frames_read(PythonRuntime *runtime, RawStack *stack, unsigned max_reads, bool moving);

/* A hash of the innermost frame's instruction and first variables. It stays the same while a call to C lasts. */
uint64_t frames_position(PythonRuntime *runtime, uint64_t top_frame);

typedef struct {
    uint32_t stack;              /* The batch's. 0 if no frame has begun to run. */
    uint64_t loop, loop_globals; /* asyncio's event loop that the thread runs, or 0. */
    uint64_t thread;             /* Its threading.Thread, or 0. */
    bool selecting;
} NamedStack;

/* False if a frame makes no sense. */
bool frames_name(PythonRuntime *runtime, CodeCache *codes, SampleBatch *batch, const RawStack *raw, NamedStack *ret);

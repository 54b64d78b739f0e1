/* Where the suspended tasks of an event loop wait. */
#pragma once

#include "client/pyreader/frames.h"

typedef struct {
    uint32_t stack;
    unsigned tasks;
} TaskWait;

typedef ARRAY(TaskWait) TaskWaits;

typedef struct {
    PythonRuntime *runtime;
    CodeCache *codes;
    SampleBatch *batch;
    RawStack *scratch;
} TaskReader;

/* The set that holds weak references to the process's tasks, or 0. It stays the same while the loop runs. */
uint64_t asyncio_find_tasks(PythonRuntime *runtime, uint64_t loop_globals);
/* Replaces the waits. `thread_state` is that of the thread that runs the loop. */
void asyncio_read_waits(const TaskReader *reader, uint64_t task_set, uint64_t loop, uint64_t thread_state,
                        TaskWaits *waits);

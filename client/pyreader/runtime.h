/* The CPython in another process: its version, its threads and its GIL. */
#pragma once

#include "client/pyreader/layouts.h"
#include "client/pyreader/protocol.h"
#include "client/pyreader/remote.h"
#include "lib/array.h"
#include "lib/error.h"

typedef struct {
    RemoteMemory memory;
    PythonLayout layout;
    uint64_t address; /* Of _PyRuntime. */
    uint64_t code_type, coroutine_type, generator_type;
    int64_t task_coroutine; /* Where a task of asyncio's was found to keep it, or 0. No header says. */
} PythonRuntime;

/* `runtime->memory` must be set. Returns 1 for a CPython that can be read, and 0 if the images have none, or none yet.
 * The error is for one that cannot be read. */
int runtime_identify(PythonRuntime *runtime, const uint64_t images[MAX_OFFERED_IMAGES], Error *error);

typedef struct {
    uint64_t address, interpreter, pthread;
} PythonThreadState;

typedef ARRAY(PythonThreadState) PythonThreadStates;

/* Newest first. Returns the number of interpreters. */
size_t runtime_thread_states(PythonRuntime *runtime, PythonThreadStates *ret);

#define THREAD_ID_GUESSES 3
/* What may be the thread's id in its own pid namespace, likeliest first. */
void runtime_guess_thread_id(PythonRuntime *runtime, const PythonThreadState *state, pid_t ret[THREAD_ID_GUESSES]);

/* The innermost frame. 0 if there is none, or if the state has been freed. */
uint64_t runtime_top_frame(PythonRuntime *runtime, const PythonThreadState *state);

/* The address of the state that holds this state's GIL, or 0. */
uint64_t runtime_gil_holder(PythonRuntime *runtime, const PythonThreadState *state);
bool runtime_is_in_gil(PythonRuntime *runtime, const PythonThreadState *state, uint64_t address);

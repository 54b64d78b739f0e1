/* Code objects: their names, and the line of each instruction. */
#pragma once

#include "client/pyreader/batch.h"
#include "client/pyreader/runtime.h"

typedef enum {
    ROLE_NONE,
    ROLE_EVENT_LOOP,   /* Its first argument is asyncio's loop. */
    ROLE_SELECTOR,     /* Where that loop sleeps. */
    ROLE_THREAD_START, /* Its first argument is the threading.Thread. */
} CodeRole;

/* What can be compared without following a pointer. */
typedef struct {
    uint64_t name, file, lines, length;
    int32_t first_line, first_traceable;
} CodeHeader;

typedef struct {
    CodeHeader header;
    char *name, *file, *module;
    Buffer lines;
    CodeRole role;
    uint64_t checked, compared; /* The cache's rounds in which its header, and all of it, were last read. */
    Map frames;                 /* The batch's, by instruction. */
} PythonCode;

/* It holds the batch's numbers, so clear it with the batch. All zero is empty. */
typedef struct {
    Map by_address;
    uint64_t round; /* Add 1 when the process may have freed code. */
} CodeCache;

void code_cache_clear(CodeCache *cache);

/* NULL if there is no code object at the address. Another may have taken the place of one in the cache, and even have
 * its names where that had them; `thorough` finds that out too. The result holds until the next call. */
PythonCode *code_get(CodeCache *cache, PythonRuntime *runtime, SampleBatch *batch, uint64_t address, uint64_t globals,
                     bool thorough);
/* The batch's frame. `index` counts instructions of two bytes, and is -1 before the first. */
uint32_t code_frame(PythonCode *code, int minor, int32_t index, SampleBatch *batch);

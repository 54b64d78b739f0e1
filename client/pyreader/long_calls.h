/* Tells a long call to C that holds the GIL from bytecode. Bytecode changes its frame all the time, so a thread that
 * runs for half a millisecond after a sample and changes nothing is in C. */
#pragma once

#include "client/pyreader/probe.h"
#include "client/pyreader/process.h"

/* A sample of a thread that held the GIL. */
typedef struct {
    PythonProcess *process;
    PythonThread *thread;
    size_t row;
    uint64_t call; /* Stands for its code and instruction. */
    int64_t taken_ns;
    int cpu;
    bool repeated; /* The sample before found it in the same position. */
    bool probed;
} Undecided;

typedef ARRAY(Undecided) UndecidedSamples;

/* Makes the rows of long calls native, and empties the list. */
void long_calls_decide(UndecidedSamples *samples, CpuProbe *probe, SampleBatch *batch);

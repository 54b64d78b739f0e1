/* Takes one sample of each thread: where it is, and whether it interprets, runs native code or waits. */
#pragma once

#include "client/pyreader/probe.h"
#include "client/pyreader/process.h"

/* A thread that held the GIL, and may be in a long call to C. */
typedef struct {
    PythonProcess *process;
    PythonThread *thread;
    size_t row;
    int64_t runs;  /* Its total before the sample. */
    bool repeated; /* The last sample found it in the same position. */
} Undecided;

/* Set the first four, and leave the rest zero. */
typedef struct {
    SampleBatch batch;
    CpuProbe *probe;
    int messages; /* The socket of ReaderSockets. */
    bool tasks;
    RawStack raw;
    ARRAY(Undecided) undecided;
    /* With many waits, only some samples record them. */
    size_t waits;
    unsigned samples_without_waits;
    bool records_waits;
} PythonSampler;

/* Call these in turn for each sample, and the second for each process, after python_process_update(). */
void sampler_begin(PythonSampler *sampler);
void sampler_visit(PythonSampler *sampler, PythonProcess *process);
void sampler_end(PythonSampler *sampler);

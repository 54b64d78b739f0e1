/* Takes one sample of each thread: where it is, and whether it interprets, runs native code or waits. */
#pragma once

#include "client/pyreader/long_calls.h"

/* Set the first four, and leave the rest zero. */
typedef struct {
    SampleBatch batch;
    CpuProbe *probe;
    int messages; /* The socket of ReaderSockets. */
    bool tasks;
    RawStack raw;
    UndecidedSamples undecided;
    size_t runnable; /* Threads at this sample. */
    int last_cpu;    /* Of the last of them. */
    /* With many waits, only some samples record them. */
    size_t waits;
    unsigned samples_without_waits;
    bool records_waits;
} PythonSampler;

/* Call these in turn for each sample, and the second for each process, after python_process_update(). */
void sampler_begin(PythonSampler *sampler);
void sampler_visit(PythonSampler *sampler, PythonProcess *process);
void sampler_end(PythonSampler *sampler);

/* Profiles the Python among some processes and their descendants, from outside.
 *
 * One thread follows the processes and offers them to the reader, a process without rights that takes the samples.
 * Another passes its results on to pmud. */
#pragma once

#include "client/pyprofiler/family.h"
#include "client/pyprofiler/summary.h"

#define PYTHON_DEFAULT_HZ 99

/* PID:SESSION, in the environment of a command whose Python that pmuctl stores in that session. */
#define PROFILER_VARIABLE "PMUD_PROFILER"

typedef struct {
    FamilyPids pids;
    bool earlier_children; /* Also those that they have already. */
    int frequency_hz;
    bool tasks;             /* Whether to read asyncio's. */
    const char *socket;     /* pmud's. */
    const char *session;    /* NULL to store nothing. */
    bool owns_session;      /* The report then stops it, and says how much of its CPU time the samples cover. */
    PythonSummary *summary; /* Optional. It is the profiler's until that has stopped. */
} PythonRequest;

typedef struct PythonProfiler PythonProfiler;

/* The value for PROFILER_VARIABLE. */
char *python_profiler_mark(const char *session);
/* It forks, so call it while there is only one thread. What goes wrong is told at the end. */
PythonProfiler *python_profiler_start(const PythonRequest *request);
/* Waits until the last samples are stored, and frees it. Appends a sentence for each thing that the profile lacks. */
void python_profiler_stop(PythonProfiler *profiler, Strings *problems);
/* Stops it too, and prints what python3 -m pmud ends with. `unstored` says why there is no session, if there is none.
 */
void python_profiler_report(PythonProfiler *profiler, const char *unstored, FILE *out);

/* Runs a command under a session, as often as that takes. */
#pragma once

#include "client/client.h"

typedef struct {
    char *const *argv; /* Ends with NULL. */
    const char *name;  /* May be NULL. */
    json_t *spec;      /* The varlink type SessionSpec. */
    unsigned repeats, warmups;
    bool exact, lenient;
    bool past_failures; /* Go on after a run that fails. */
    const char *phase_dir;
    /* Optional: called once the session exists, before any command is forked. */
    void (*on_session)(void *context, const char *session);
    void *context;
} RunRequest;

typedef struct {
    double shared_ns; /* Summed over its runs. */
    unsigned runs;
} PassTotal;

typedef struct {
    json_t *session; /* The varlink type Session. */
    int status;      /* Of the last run that failed, or 0. */
    unsigned runs;   /* That were measured and kept. */
    bool complete;
    ARRAY(PassTotal) passes;
} RunResult;

int runner_run(Client *client, const RunRequest *request, RunResult *ret, Error *error);
void run_result_done(RunResult *result);
DEFINE_SCOPED_VALUE(RunResult, run_result_done)

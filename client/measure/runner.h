/* Runs a command under a session, as often as that takes. */
#pragma once

#include "client/client.h"
#include "client/measure/launcher.h"

typedef struct {
    char *const *argv; /* Ends with NULL. */
    const char *name;  /* May be NULL, as may the other texts. */
    json_t *spec;      /* The varlink type SessionSpec. */
    unsigned repeats, warmups;
    bool exact, lenient;
    bool
        allow_status; /* The status of its first run is its ordinary one, and a run that fails does not end the rest. */
    bool replace;     /* A session that has the name is deleted first. */
    const char *phase_dir;
    const char *prepare; /* For the shell, before each run. */
    const char *pairing;
    LaunchOptions launch;
    /* Optional: runner_run() calls it once the session exists, before any command is forked. */
    void (*on_session)(void *context, const char *session);
    void *context;
} RunRequest;

typedef struct {
    double shared_ns; /* Summed over its runs. */
    unsigned runs;
} PassTotal;

typedef struct {
    json_t *session; /* The varlink type Session. */
    int status;      /* Of the last run that failed, or else of the others. */
    unsigned runs;   /* That were measured and kept. */
    bool complete;
    bool failed;   /* Some run is no measurement of the work. */
    bool outlived; /* Some run left processes behind. */
    char *reason;  /* Why the runs ended early, unless a measured run says it. */
    ARRAY(PassTotal) passes;
} RunResult;

/* All of the steps below. */
int runner_run(Client *client, const RunRequest *request, RunResult *ret, Error *error);
void run_result_done(RunResult *result);
DEFINE_SCOPED_VALUE(RunResult, run_result_done)

/* For commands that take turns. Each needs a client of its own, and they share the launcher. */
typedef struct Runner Runner;

/* Starts the session. It borrows all its arguments. */
int runner_start(Client *client, const RunRequest *request, RunResult *result, Runner **ret, Error *error);
/* One run each. They return 1 to go on. */
int runner_warm_up(Runner *runner, Launcher *launcher, Error *error);
int runner_measure(Runner *runner, Launcher *launcher, Error *error);
/* Ends the session, and deletes it if it has no run. `at_planned_end` is as in the varlink type Session. */
int runner_finish(Runner *runner, bool at_planned_end, Error *error);
void runner_free(Runner *runner);
DEFINE_SCOPED(Runner, runner_free)

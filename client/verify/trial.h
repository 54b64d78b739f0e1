/* Short sessions around a load, through the calls that any user makes. Each is deleted once it has been read. */
#pragma once

#include "client/client.h"
#include "client/verify/findings.h"
#include "client/verify/worker.h"

/* A check that comes out wrong is tried this often, since other programs can disturb a run. */
#define VERIFY_ATTEMPTS 3

typedef struct {
    Client *client;
    LoadWorker *worker;
    const json_t *machine; /* The varlink type Machine. */
    const char *pattern;   /* The names to check, or NULL for all. */
    VerifyFindings *findings;
} Verifier;

bool verifier_wants(const Verifier *verifier, const char *name);

typedef struct {
    char *name, *unit;
    double value; /* NaN if it is not known. */
    bool scaled;
} TrialValue;

typedef struct {
    Client *client;
    json_t *session; /* The varlink type Session, or NULL. */
    bool stopped;
    ARRAY(TrialValue) values; /* Those that are supported. */
    double seconds;
    LoadFacts facts;
} LoadTrial;

/* Takes the SessionSpec over. `label` ends the session's name. */
int trial_start(const Verifier *verifier, json_t *spec, const char *label, LoadTrial *trial, Error *error);
/* Stops it, and reads the totals of one target, or with NULL of the only one. */
int trial_finish(LoadTrial *trial, const char *scope, const char *target, Error *error);
/* Both, around one run of a load that has been prepared. */
int trial_run(const Verifier *verifier, json_t *spec, LoadId load, const char *scope, const char *target,
              LoadTrial *trial, Error *error);
void trial_done(LoadTrial *trial);
DEFINE_SCOPED_VALUE(LoadTrial, trial_done)

const char *trial_session(const LoadTrial *trial);
/* NULL if it is not supported. Without the right to count the kernel, an event has :u after its name. */
const TrialValue *trial_find(const LoadTrial *trial, const char *name);
/* NaN if it has none. */
double trial_number(const LoadTrial *trial, const char *name);

/* Whether a session failed only because this machine or this user cannot have it. */
bool trial_is_refused(int code);

/* From now on, a signal that would end pmuctl makes trial_start() fail, so that no session is left behind. */
void trials_catch_signals(void);
/* Ends pmuctl by that signal, if one came. */
void trials_pass_signal_on(void);

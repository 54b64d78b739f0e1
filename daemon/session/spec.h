/* A request for a session, checked. */
#pragma once

#include "collect/spec.h"
#include "lib/json.h"
#include "profile/spec.h"

typedef enum {
    WATCHDOG_AUTO,
    WATCHDOG_OFF,
    WATCHDOG_KEEP,
} WatchdogMode;

typedef struct {
    CollectSpec collect;
    ProfileSpec profile;
    Strings events, metrics;
    int64_t interval_ns;
    int64_t duration_ns;     /* 0: until it is stopped. */
    int64_t mux_interval_ns; /* 0: auto. */
    bool reserves_hardware;  /* Standing sessions give their counters up while it runs. */
    WatchdogMode watchdog;
    bool strict;
    bool lenient;           /* It may run though none of its events can be counted. */
    bool adds_shared_event; /* pmud added SHARED_EVENT; the caller did not ask for it. */
    bool unticked;          /* It is read only at its ends and at phases. */
} SessionSpec;

typedef struct {
    Strings words;
    unsigned repeats;
    bool exact;          /* In as many passes as it takes to count every event unscaled. */
    bool lenient;        /* Run even if no event can be counted, for times and memory. */
    const char *pairing; /* May be NULL. */
} CommandRequest;

/* The event that every pass of an exact measurement counts. */
#define SHARED_EVENT "task-clock"

/* From the varlink type SessionSpec, or from NULL for all the defaults. Call session_spec_done() after a failure too.
 */
int session_spec_read(json_t *json, SessionSpec *spec, Error *error);
/* Changes a spec that has been read from `json` to suit a command. */
int session_spec_for_command(SessionSpec *spec, const json_t *json, const CommandRequest *command, Error *error);
void session_spec_done(SessionSpec *spec);
DEFINE_SCOPED_VALUE(SessionSpec, session_spec_done)

int session_name_check(const char *name, Error *error);
/* For a mark or a phase, which `what` names in the error. NULL passes. */
int session_label_check(const char *label, const char *what, Error *error);

/* Who was slowed down, and whose use of the same resource rose with it. */
#pragma once

#include "client/rows.h"

typedef struct {
    Client *client;
    const json_t *shown; /* The reply of Show. */
    int64_t since_ns, until_ns;
    /* Paths. Unless it is empty, the victims are in and below these, and each of these is one for CPU, over the whole
     * range if nothing rose. That last part does not apply if any of the range is measured. */
    Strings cgroups;
    /* In this part of the range the waits for a CPU are measured, so it has no CPU victims here, apart from the paths
     * whose waits had yet to end. */
    int64_t measured_since_ns, measured_until_ns;
    Strings still_waiting;
    NoteList *daemon_notes;
} CorrelationRequest;

/* The result has `victims` and `suspects`, ranked, as docs/reference/blame.md describes them; `notes`, which are
 * sentences; `checked`, the titles of the resources that it could judge; `own_io`, whether a note names cgroups that
 * stalled on their own I/O; and `judged`, which is false if too little is stored. Fails with ERROR_UNMEASURABLE if the
 * session has nothing that could show a victim. */
int correlated_analyze(const CorrelationRequest *request, json_t **ret, Error *error);

/* Answers a selection from a running session, with one reply as each step ends. */
#pragma once

#include "query/reply.h"

typedef struct {
    const Selection *selection;
    const ReplyWriter *reply_writer;
    uint64_t count;     /* How many steps to send; 0 for as long as the session runs. */
    bool counts_afresh; /* The caller asked for a session of its own. */
    Strings *notes;

    Layout *layout;
    /* Waits for a frame, and returns 1 with a reference to it, or 0 once the session has ended. */
    int (*next_frame)(void *context, Frame **ret, Error *error);
    void *context;

    /* Where --since finds the steps that are past. NULL if the session is not stored. */
    Store *store;
    int64_t session;
} LiveRequest;

/* Sends every reply, the final one too, unless it fails. */
int live_run(const LiveRequest *request, Error *error);
/* The same frames by each of several scopes. It leaves out those that the session does not count. */
int live_run_scopes(const LiveRequest *request, ScopeSet scopes, Error *error);

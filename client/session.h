/* Asks pmud about a session, and reads the answer. */
#pragma once

#include "client/client.h"

/* The reply of Show. `name` may be NULL, for pmud to choose. */
int session_show(Client *client, const char *name, json_t **ret, Error *error);

/* How pmud chooses a session if none is named. */
typedef struct {
    json_t *select; /* The varlink type Selection, or NULL. */
    bool running, profile;
} SessionCriteria;

int session_show_for(Client *client, const char *name, SessionCriteria need, json_t **ret, Error *error);
/* A copy of `name`, or if that is NULL of the name that pmud chooses, so that several calls read one session. It tells
 * the user which. */
int session_choose(Client *client, const char *name, SessionCriteria need, char **ret, Error *error);

/* The OOM kills of a session's timeline, as an array of the varlink type TimelineEntry: at most the `latest` ones. */
int session_oom_kills(Client *client, const char *name, int64_t since_ns, int64_t until_ns, int latest, json_t **ret,
                      Error *error);

/* Of the reply of Show: the last layout that is not for a phase of one process, or NULL. */
json_t *session_latest_layout(const json_t *shown);

/* Of the varlink type Session. A paused one is running too. */
bool session_is_running(const json_t *session);
bool session_is_command(const json_t *session);

typedef struct {
    bool cpus, cgroups, processes;
} Counted;

/* The kinds of target that a SessionSpec names, and those that a session with it counts. */
Counted spec_named(const json_t *spec);
Counted session_counted(const json_t *spec, bool command);

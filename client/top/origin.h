/* Which session top shows, or what it counts for itself. */
#pragma once

#include "client/client.h"
#include "proto/terms.h"

typedef enum {
    VIEW_MACHINE,
    VIEW_SOCKETS,
    VIEW_CPUS,
    VIEW_CGROUPS,
    VIEW_PIDS,
    VIEW_PROCESSES,
    VIEW_COMMANDS,
    VIEW_DISKS,
    VIEW_INTERFACES,
    VIEW_COUNT,
} TopView;

extern const Scope view_scopes[VIEW_COUNT];

typedef struct {
    Client *client;
    char *session; /* NULL if top counts for itself. */
    json_t *spec;
    json_t *marks;     /* Of the varlink type Mark. */
    char *work_column; /* The column that best tells how much a target ran, or NULL. */
    bool running;
    bool has_view[VIEW_COUNT];
    int64_t interval_ns;
    int64_t step_ns;           /* The one to begin with, and to follow at. */
    int64_t first_ns, last_ns; /* What is stored and asked for. Both are 0 without a session. */
    bool starts_later;         /* The options moved `first_ns` past the session's start. */
    Strings cgroups;           /* The paths that --cgroup selects from a session; empty for all. */
} Origin;

/* Leaves the invocation's client connected. */
int origin_choose(const Invocation *invocation, Origin *origin, Error *error);
/* Takes in the marks that have been added since. */
void origin_update_marks(Origin *origin);
void origin_done(Origin *origin);
DEFINE_SCOPED_VALUE(Origin, origin_done)

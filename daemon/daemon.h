/* The daemon's life: it sets everything up, serves until it is told to stop, and puts everything back. */
#pragma once

#include <stdbool.h>

#include "lib/error.h"

typedef struct {
    const char *config; /* NULL for the default, which need not exist. */
    const char *socket, *db, *runtime_dir;
    const char *cpuid, *event_dir, *listen; /* NULL unless given. */
    int log_level;                          /* A priority that overrides the setting in pmud.conf, or 0. */
    /* Started by pmuctl for one command: no standing sessions, no expiry, and `db` may be NULL. */
    bool is_private;
    int private_socket;
    bool read_only;
    bool or_scratch; /* If there is no store and it cannot be made, record in a temporary one. */
    bool scratch;    /* Record in a temporary one in any case. */
} DaemonOptions;

int daemon_run(const DaemonOptions *options, Error *error);
/* Reads the configuration and the metric files, and plans each standing session on this machine. */
int daemon_check_config(const DaemonOptions *options, Error *error);

/* A pmud of pmuctl's own, with the caller's rights, for when there is no service to ask. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "lib/error.h"

typedef struct {
    pid_t pid;        /* 0 if there is none. */
    int stdin_socket; /* pmud exits when this is closed, so also if pmuctl is killed. */
    char *socket;
} PrivateDaemon;

typedef enum {
    STORE_TO_READ,
    STORE_TO_WRITE,
    STORE_TO_WRITE_OR_SCRATCH, /* Falls back to a temporary store if there is none, and it cannot be made. */
    STORE_SCRATCH,
} StoreUse;

/* `db` may be NULL. Its socket takes connections at once. */
int private_start(const char *db, StoreUse use, PrivateDaemon *ret, Error *error);
/* Returns its exit status, or 0 if there was none. */
int private_stop(PrivateDaemon *daemon);

/* $XDG_STATE_HOME/pmud/pmud.db, or NULL for a user with no home. */
char *private_default_db(void);

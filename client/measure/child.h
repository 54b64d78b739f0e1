/* Runs a command as if pmuctl were not there: with the caller's rights, streams and signals. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/error.h"
#include "lib/scoped.h"

/* While one exists, pmuctl survives the signals that end a command, and passes them on. */
typedef struct {
    sigset_t mask;
    struct sigaction on_child;
    int fd;
    int received; /* The last such signal, or 0. */
} SignalRelay;

int relay_open(SignalRelay *ret, Error *error);
/* Whether such a signal has come, also while no command ran. */
bool relay_interrupted(SignalRelay *relay);
/* Sends those that have come to this process, unless it is 0. */
void relay_pass_on(SignalRelay *relay, pid_t pid);
void relay_done(SignalRelay *relay);
DEFINE_SCOPED_VALUE(SignalRelay, relay_done)

typedef struct {
    pid_t pid;        /* 0 once it has been waited for. */
    int start_socket; /* A byte sent here starts the command. An errno comes back if exec fails. */
    int64_t started_ns;
} Child;

/* The child waits before it executes the command, so that its counters can be opened first. `streams` are its
 * standard ones, with -1 for each that it inherits. */
int child_fork(char *const *argv, const SignalRelay *relay, const int streams[3], Child *ret, Error *error);
void child_release(Child *child);
/* Ends a child that was never released. */
void child_done(Child *child);
DEFINE_SCOPED_VALUE(Child, child_done)

/* Call it once the child has been waited for. Returns why the command could not be executed, or 0. */
int child_forget(Child *child);

/* The file that would be executed, or NULL if $PATH has none. */
char *command_locate(const char *name);
/* Whether executing this command changes the caller's rights, so that the kernel will take its counters away. */
bool command_is_setuid(const char *name);

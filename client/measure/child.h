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
void relay_done(SignalRelay *relay);
DEFINE_SCOPED_VALUE(SignalRelay, relay_done)

typedef struct {
    pid_t pid;        /* 0 once it has been waited for. */
    int start_socket; /* A byte sent here starts the command. An errno comes back if exec fails. */
    int64_t started_ns;
} Child;

/* The child waits before it executes the command, so that its counters can be opened first. */
int child_fork(char *const *argv, const SignalRelay *relay, Child *ret, Error *error);
void child_release(Child *child);
/* Ends a child that was never released. */
void child_done(Child *child);
DEFINE_SCOPED_VALUE(Child, child_done)

typedef struct {
    int status;     /* As a shell gives it: 128 and more for a signal, 126 and 127 if it could not be executed. */
    int exec_errno; /* Why it could not, or 0. */
    int64_t wall_ns, user_ns, system_ns, maxrss_bytes;
} ChildExit;

/* Waits until the child has exited, and returns true, or until `other_fd`, which may be -1, is readable. */
bool child_wait(Child *child, SignalRelay *relay, int other_fd, ChildExit *ret);

/* Whether executing this command changes the caller's rights, so that the kernel will take its counters away. */
bool command_is_setuid(const char *name);

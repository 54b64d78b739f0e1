/* Runs a program as pmuctl's child, while whoever started pmuctl can treat pmuctl as the program.
 *
 * pmuctl has to be the parent: where Yama is on, a user may read only descendants; and the profile must be complete by
 * the time that the program is seen to have ended, however it ends. */
#pragma once

#include <signal.h>

#include "lib/error.h"
#include "lib/strings.h"

typedef struct {
    pid_t pid;
    int start_socket;
    pid_t witness; /* 0 if there is none. */
    int witness_socket;
} Supervisor;

/* The child waits. It has all of pmuctl's descriptors, and pmuctl keeps only standard error, so call this first. */
int supervisor_fork(char *const *argv, Supervisor *ret, Error *error);
/* From here on signals are kept for the child. Call it while there is only one thread, and after starting any pmud. */
void supervisor_catch_signals(Supervisor *supervisor);
/* Lets it execute the program, with these NAME=VALUE added to its environment. Returns the status of waitpid(). */
int supervisor_run(Supervisor *supervisor, const Strings *variables);
/* Ends a child that is not to run. */
void supervisor_cancel(Supervisor *supervisor);
/* Dies of the same signal as the child, or else returns its exit status. */
int supervisor_pass_on(int status);

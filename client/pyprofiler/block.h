/* Profiles a block of a Python program that asks for it: pmud.profile(). */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "lib/error.h"

/* Standard input is a listening socket. The caller of this returns at once, and a detached process goes on.
 *
 * The program keeps no descriptor during the block, so it connects twice. First it reads that process's pid, sends
 * {"socket", "session", "own"} or {"unstored"} as varlink would, and waits for the end of the connection. After the
 * block it reads the summary, and hangs up once it needs pmud no more. If it exits before, the summary goes to standard
 * error. */
int block_profile(pid_t pid, int frequency_hz, bool tasks, Error *error);

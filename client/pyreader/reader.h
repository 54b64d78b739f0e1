/* The process that reads Python's stacks. */
#pragma once

#include "client/pyreader/protocol.h"
#include "lib/error.h"

#define PYTHON_MAX_HZ 1000

/* Forks it, so call this while there is only one thread. It returns the pid, and pmuctl's ends of the sockets. `tasks`
 * says whether to read asyncio's. */
pid_t reader_start(int frequency_hz, bool tasks, ReaderSockets *ret, Error *error);

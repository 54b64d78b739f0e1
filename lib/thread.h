/* Starting threads. */
#pragma once

#include <pthread.h>

/* The thread has all signals blocked, and shows its name in top and gdb. A name is cut to 15 bytes. Returns 0 or a
 * negative errno. */
int thread_start(pthread_t *ret, const char *name, void *(*run)(void *argument), void *argument);

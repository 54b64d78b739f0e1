#include "lib/thread.h"

#include <signal.h>
#include <stdio.h>

#include "lib/memory.h"

typedef struct {
    char name[16];
    void *(*run)(void *argument);
    void *argument;
} ThreadStart;

/* A thread names itself, since naming another goes through /proc. */
static void *name_and_run(void *argument)
{
    ThreadStart start = *(ThreadStart *)argument;
    free(argument);
    pthread_setname_np(pthread_self(), start.name);
    return start.run(start.argument);
}

int thread_start(pthread_t *ret, const char *name, void *(*run)(void *argument), void *argument)
{
    ThreadStart *start = xmemdup(&(ThreadStart){.run = run, .argument = argument}, sizeof(*start));
    snprintf(start->name, sizeof(start->name), "%s", name);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int r = -pthread_create(ret, NULL, name_and_run, start);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (r < 0)
        free(start);
    return r;
}

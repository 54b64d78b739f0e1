/* Cleanup that is declared where a resource is acquired. */
#pragma once

#include <assert.h>
#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* SCOPED(thing_free) Thing *thing = ...; calls thing_free(thing) when the variable leaves scope. */
#define SCOPED(destructor) __attribute__((cleanup(destructor##_scoped)))

/* Makes SCOPED(destructor) work for a variable of type Type *. */
#define DEFINE_SCOPED(Type, destructor)                                                                                \
    static inline void destructor##_scoped(Type **pointer)                                                             \
    {                                                                                                                  \
        if (*pointer)                                                                                                  \
            destructor(*pointer);                                                                                      \
    }

/* Makes SCOPED(destructor) work for a variable of type Type, whose destructor takes its address. */
#define DEFINE_SCOPED_VALUE(Type, destructor)                                                                          \
    static inline void destructor##_scoped(Type *value)                                                                \
    {                                                                                                                  \
        destructor(value);                                                                                             \
    }

#define EXCHANGE(variable, replacement)                                                                                \
    ({                                                                                                                 \
        __typeof__(variable) previous_ = (variable);                                                                   \
        (variable) = (replacement);                                                                                    \
        previous_;                                                                                                     \
    })

/* These hand ownership on, and leave nothing for the cleanup to do. */
#define STEAL(pointer) EXCHANGE(pointer, NULL)
#define STEAL_FD(fd) EXCHANGE(fd, -1)

/* Holds the mutex until the end of the block. */
#define LOCK_SCOPE(mutex) SCOPED(pthread_mutex_unlock) pthread_mutex_t *held_ __attribute__((unused)) = lock_now(mutex)

/* For a function whose caller must hold the mutex. */
#define ASSERT_LOCKED(mutex) assert(pthread_mutex_trylock(mutex) == EBUSY)

static inline pthread_mutex_t *lock_now(pthread_mutex_t *mutex)
{
    pthread_mutex_lock(mutex);
    return mutex;
}

static inline void free_scoped(void *pointer)
{
    free(*(void **)pointer);
}

static inline void close_scoped(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}

DEFINE_SCOPED(FILE, fclose)
DEFINE_SCOPED(DIR, closedir)
DEFINE_SCOPED(pthread_mutex_t, pthread_mutex_unlock)

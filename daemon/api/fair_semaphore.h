/* A counting semaphore that shares its slots fairly among users. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct {
    unsigned per_user, total;
    bool total_is_soft; /* See caller_is_exempt_from_total(). */
    int64_t timeout_ns; /* It restarts whenever another thread of the same uid is admitted. */
    bool then_admit;    /* At the timeout, acquire it anyway instead of failing. */
} FairSemaphoreLimits;

typedef struct FairSemaphore FairSemaphore;

FairSemaphore *fair_semaphore_new(FairSemaphoreLimits limits);
/* Nobody may hold it. */
void fair_semaphore_free(FairSemaphore *semaphore);

/* A free slot goes to the user who holds the fewest, and then to the oldest waiter. Returns false at the timeout. */
bool fair_semaphore_acquire(FairSemaphore *semaphore, uid_t user);
void fair_semaphore_release(FairSemaphore *semaphore, uid_t user);

#include "api/fair_semaphore.h"

#include "lib/array.h"
#include "lib/clock.h"
#include "session/caller.h"

typedef struct {
    uid_t user;
    int64_t deadline_ns;
    bool admitted;
    pthread_cond_t on_admission;
} Waiter;

struct FairSemaphore {
    FairSemaphoreLimits limits;
    pthread_mutex_t lock;
    ARRAY(uid_t) inside;
    ARRAY(Waiter *) waiters; /* Oldest first. */
};

FairSemaphore *fair_semaphore_new(FairSemaphoreLimits limits)
{
    FairSemaphore *semaphore = xcalloc(1, sizeof(*semaphore));
    semaphore->limits = limits;
    pthread_mutex_init(&semaphore->lock, NULL);
    return semaphore;
}

void fair_semaphore_free(FairSemaphore *semaphore)
{
    if (!semaphore)
        return;
    free(semaphore->inside.items);
    free(semaphore->waiters.items);
    free(semaphore);
}

static unsigned places_of(const FairSemaphore *semaphore, uid_t user)
{
    unsigned count = 0;
    ARRAY_FOREACH (other, semaphore->inside)
        count += *other == user;
    return count;
}

static void admit(FairSemaphore *semaphore, Waiter *waiter)
{
    ARRAY_REMOVE(semaphore->waiters, waiter);
    ARRAY_PUSH(semaphore->inside, waiter->user);
    waiter->admitted = true;
    pthread_cond_signal(&waiter->on_admission);
    ARRAY_FOREACH (other, semaphore->waiters)
        if ((*other)->user == waiter->user)
            (*other)->deadline_ns = clock_ns(CLOCK_MONOTONIC) + semaphore->limits.timeout_ns;
}

static Waiter *next_in_line(const FairSemaphore *semaphore)
{
    Waiter *next = NULL;
    unsigned fewest = semaphore->limits.per_user;
    ARRAY_FOREACH (waiter, semaphore->waiters) {
        uid_t user = (*waiter)->user;
        unsigned places = places_of(semaphore, user);
        bool has_room = semaphore->inside.count < semaphore->limits.total ||
                        (semaphore->limits.total_is_soft && caller_beyond_total(user, places));
        if (has_room && places < fewest) {
            fewest = places;
            next = *waiter;
        }
    }
    return next;
}

static void fill(FairSemaphore *semaphore)
{
    for (Waiter *next = next_in_line(semaphore); next; next = next_in_line(semaphore))
        admit(semaphore, next);
}

bool fair_semaphore_acquire(FairSemaphore *semaphore, uid_t user)
{
    LOCK_SCOPE(&semaphore->lock);
    Waiter waiter = {.user = user,
                     .deadline_ns = clock_ns(CLOCK_MONOTONIC) + semaphore->limits.timeout_ns,
                     .on_admission = PTHREAD_COND_INITIALIZER};
    ARRAY_PUSH(semaphore->waiters, &waiter);
    fill(semaphore);
    while (!waiter.admitted && clock_ns(CLOCK_MONOTONIC) < waiter.deadline_ns) {
        struct timespec deadline = timespec_from_ns(waiter.deadline_ns);
        pthread_cond_clockwait(&waiter.on_admission, &semaphore->lock, CLOCK_MONOTONIC, &deadline);
    }
    if (!waiter.admitted && semaphore->limits.then_admit)
        admit(semaphore, &waiter);
    ARRAY_REMOVE(semaphore->waiters, &waiter);
    pthread_cond_destroy(&waiter.on_admission);
    return waiter.admitted;
}

void fair_semaphore_release(FairSemaphore *semaphore, uid_t user)
{
    LOCK_SCOPE(&semaphore->lock);
    ARRAY_FOREACH (other, semaphore->inside)
        if (*other == user) {
            *other = semaphore->inside.items[--semaphore->inside.count];
            break;
        }
    fill(semaphore);
}

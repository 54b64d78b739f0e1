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
    pthread_mutex_t lock;    /* Guards the rest. */
    ARRAY(uid_t) holders;    /* The user of each slot that is taken. */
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
    assert(semaphore->holders.count == 0 && semaphore->waiters.count == 0);
    free(semaphore->holders.items);
    free(semaphore->waiters.items);
    free(semaphore);
}

static unsigned slots_held_by(const FairSemaphore *semaphore, uid_t user)
{
    unsigned count = 0;
    ARRAY_FOREACH (other, semaphore->holders)
        count += *other == user;
    return count;
}

static void admit(FairSemaphore *semaphore, Waiter *waiter)
{
    ASSERT_LOCKED(&semaphore->lock);
    ARRAY_REMOVE(semaphore->waiters, waiter);
    ARRAY_PUSH(semaphore->holders, waiter->user);
    waiter->admitted = true;
    pthread_cond_signal(&waiter->on_admission);
    ARRAY_FOREACH (other, semaphore->waiters)
        if ((*other)->user == waiter->user)
            (*other)->deadline_ns = clock_ns(CLOCK_MONOTONIC) + semaphore->limits.timeout_ns;
}

static Waiter *next_in_line(const FairSemaphore *semaphore)
{
    Waiter *next = NULL;
    unsigned min_held = semaphore->limits.per_user;
    ARRAY_FOREACH (waiter, semaphore->waiters) {
        uid_t user = (*waiter)->user;
        unsigned held = slots_held_by(semaphore, user);
        bool has_room = semaphore->holders.count < semaphore->limits.total ||
                        (semaphore->limits.total_is_soft && caller_is_exempt_from_total(user, held));
        if (has_room && held < min_held) {
            min_held = held;
            next = *waiter;
        }
    }
    return next;
}

static void admit_waiters(FairSemaphore *semaphore)
{
    ASSERT_LOCKED(&semaphore->lock);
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
    admit_waiters(semaphore);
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
    assert(slots_held_by(semaphore, user) > 0);
    ARRAY_FOREACH (other, semaphore->holders)
        if (*other == user) {
            *other = semaphore->holders.items[--semaphore->holders.count];
            break;
        }
    admit_waiters(semaphore);
}

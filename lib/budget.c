/* Root pays from its reserve first. Everything else comes from a common pool, of which a user may hold no more than
 * stays free. So the first user can take half of the pool, the next a quarter, and so on: a user who is alone gets
 * much, and something is always left for a newcomer. Nothing is ever taken back from whoever holds it.
 *
 * Calls grow their charges step by step, so several can each hold a part and wait for the rest. They give up at the
 * timeout, except the one that holds the most: it outwaits the others, so that at least one call gets its answer. */
#include "lib/budget.h"

#include "lib/array.h"
#include "lib/clock.h"
#include "lib/log.h"

#define GRAIN_BYTES ((size_t)64 << 10)
#define MAX_TIMEOUTS 10

typedef struct {
    uid_t user;
    size_t bytes;
} UserMemory;

struct MemoryBudget {
    MemoryLimits limits;
    pthread_mutex_t lock;
    pthread_cond_t on_release;
    ARRAY(UserMemory) users;              /* Those who hold any. */
    ARRAY(const MemoryAccount *) waiters; /* Oldest first. */
};

static _Thread_local MemoryAccount *thread_account;

MemoryBudget *memory_budget_new(MemoryLimits limits)
{
    assert(limits.root_bytes <= limits.total_bytes);
    MemoryBudget *budget = xcalloc(1, sizeof(*budget));
    budget->limits = limits;
    pthread_mutex_init(&budget->lock, NULL);
    pthread_cond_init(&budget->on_release, NULL);
    return budget;
}

void memory_budget_free(MemoryBudget *budget)
{
    if (!budget)
        return;
    assert(budget->users.count == 0);
    free(budget->users.items);
    free(budget->waiters.items);
    free(budget);
}

size_t memory_budget_used(MemoryBudget *budget)
{
    LOCK_SCOPE(&budget->lock);
    size_t bytes = 0;
    ARRAY_FOREACH (entry, budget->users)
        bytes += entry->bytes;
    return bytes;
}

void memory_account_use(MemoryAccount *account)
{
    thread_account = account;
}

static size_t reserve_of(const MemoryLimits *limits, uid_t user)
{
    return user == 0 ? limits->root_bytes : 0;
}

/* The most that a user may hold while the other users hold `others_bytes` of the pool. */
static size_t share_of(const MemoryLimits *limits, uid_t user, size_t others_bytes)
{
    return reserve_of(limits, user) + (limits->total_bytes - limits->root_bytes - others_bytes) / 2;
}

static UserMemory *find_user(MemoryBudget *budget, uid_t user)
{
    ASSERT_LOCKED(&budget->lock);
    ARRAY_FOREACH (entry, budget->users)
        if (entry->user == user)
            return entry;
    return NULL;
}

static bool take_if_free(MemoryBudget *budget, uid_t user, size_t bytes)
{
    ASSERT_LOCKED(&budget->lock);
    size_t others_bytes = 0;
    ARRAY_FOREACH (other, budget->users)
        if (other->user != user)
            others_bytes += other->bytes - MIN(other->bytes, reserve_of(&budget->limits, other->user));
    UserMemory *own = find_user(budget, user);
    if ((own ? own->bytes : 0) + bytes > share_of(&budget->limits, user, others_bytes))
        return false;
    if (!own)
        own = ARRAY_PUSH(budget->users, (UserMemory){.user = user});
    own->bytes += bytes;
    return true;
}

static bool take_now(MemoryBudget *budget, uid_t user, size_t bytes)
{
    LOCK_SCOPE(&budget->lock);
    return take_if_free(budget, user, bytes);
}

/* Whether it holds the most among the waiters, and others hold something that they will give up. */
static bool may_outwait_others(MemoryBudget *budget, const MemoryAccount *account)
{
    ASSERT_LOCKED(&budget->lock);
    const MemoryAccount *largest = account;
    size_t holders = 0;
    for (size_t i = budget->waiters.count; i-- > 0;) {
        const MemoryAccount *waiter = budget->waiters.items[i];
        holders += waiter->bytes > 0;
        if (waiter->bytes >= largest->bytes)
            largest = waiter;
    }
    return largest == account && holders > 1;
}

static bool take_until_timeout(MemoryBudget *budget, uid_t user, size_t bytes)
{
    struct timespec deadline = timespec_from_ns(clock_ns(CLOCK_MONOTONIC) + budget->limits.timeout_ns);
    for (int r = 0;; r = pthread_cond_clockwait(&budget->on_release, &budget->lock, CLOCK_MONOTONIC, &deadline)) {
        bool taken = take_if_free(budget, user, bytes);
        if (taken || r != 0)
            return taken;
    }
}

static bool take_when_free(const MemoryAccount *account, size_t bytes)
{
    MemoryBudget *budget = account->budget;
    LOCK_SCOPE(&budget->lock);
    ARRAY_PUSH(budget->waiters, account);
    bool taken = false;
    for (int timeouts = 0; !taken && timeouts < MAX_TIMEOUTS; timeouts++) {
        /* Asked before the wait too, since others that have just given up may not have released yet. */
        bool outwaits = may_outwait_others(budget, account);
        taken = take_until_timeout(budget, account->user, bytes);
        if (!outwaits && !may_outwait_others(budget, account))
            break;
    }
    ARRAY_REMOVE(budget->waiters, account);
    return taken;
}

static bool wait_and_take(const MemoryAccount *account, size_t bytes)
{
    if (account->on_wait)
        account->on_wait(account->context, true);
    bool taken = take_when_free(account, bytes);
    if (account->on_wait)
        account->on_wait(account->context, false);
    return taken;
}

static int account_take(MemoryAccount *account, size_t bytes, Error *error)
{
    const MemoryLimits *limits = &account->budget->limits;
    size_t max_bytes = share_of(limits, account->user, 0);
    if (account->bytes + bytes > max_bytes)
        return error_set(error, ERROR_LIMIT,
                         "this needs over the %zu MiB of memory that one caller may use; ask for less at once",
                         max_bytes >> 20);
    bool taken = take_now(account->budget, account->user, bytes);
    if (!taken && !account->never_waits)
        taken = wait_and_take(account, bytes);
    if (!taken) {
        log_debug("uid %u is refused %zu KiB of memory, as callers hold %zu KiB", account->user, bytes >> 10,
                  memory_budget_used(account->budget) >> 10);
        return error_set(error, ERROR_LIMIT,
                         "other queries, exports and live views hold your share of the %zu MiB of memory for callers; "
                         "wait for one to end and try again, or close one that is paused",
                         limits->total_bytes >> 20);
    }
    account->bytes += bytes;
    account->peak_bytes = MAX(account->peak_bytes, account->bytes);
    return 0;
}

static void account_release(MemoryAccount *account, size_t bytes)
{
    MemoryBudget *budget = account->budget;
    LOCK_SCOPE(&budget->lock);
    UserMemory *own = find_user(budget, account->user);
    assert(own && own->bytes >= bytes && account->bytes >= bytes);
    account->bytes -= bytes;
    own->bytes -= bytes;
    if (own->bytes == 0)
        ARRAY_REMOVE_AT(budget->users, own);
    pthread_cond_broadcast(&budget->on_release);
}

int memory_charge_set(MemoryCharge *charge, size_t bytes, Error *error)
{
    if (!charge->account)
        charge->account = thread_account;
    if (!charge->account)
        return 0;
    /* The first limit keeps the sums from overflowing. */
    size_t rounded = roundup(MIN(bytes, SIZE_MAX / 4), GRAIN_BYTES);
    if (rounded > charge->bytes) {
        int r = account_take(charge->account, rounded - charge->bytes, error);
        if (r < 0)
            return r;
    } else if (rounded < charge->bytes) {
        account_release(charge->account, charge->bytes - rounded);
    }
    charge->bytes = rounded;
    return 0;
}

void memory_charge_done(MemoryCharge *charge)
{
    if (charge->bytes > 0)
        account_release(charge->account, charge->bytes);
    charge->bytes = 0;
}

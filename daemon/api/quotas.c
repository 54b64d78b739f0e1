#include "api/quotas.h"

#include <sys/param.h>
#include <sys/sysinfo.h>

#include "lib/clock.h"
#include "lib/log.h"

#define MAX_LARGE_CALLS_PER_USER 4
#define MAX_ANSWERS_PER_USER 32
#define MAX_ANSWERS 64
/* MemoryMax in units/pmud.service.in allows for this. */
#define MAX_CALLERS_BYTES ((size_t)640 << 20)
#define ROOT_RESERVE_BYTES ((size_t)128 << 20)
#define MIN_PROCESSORS 2
#define MAX_PROCESSORS 8
#define TIMEOUT_NS (3 * NS_PER_S)
/* A call that holds a CPU slot for longer is probably blocked in the kernel, so a waiter then goes ahead anyway. */
#define MAX_TURN_NS (250 * NS_PER_MS)

MemoryBudget *quotas_new_memory_budget(void)
{
    return memory_budget_new(
        (MemoryLimits){.total_bytes = MAX_CALLERS_BYTES, .root_bytes = ROOT_RESERVE_BYTES, .timeout_ns = TIMEOUT_NS});
}

Quotas quotas_new(void)
{
    unsigned processors = MAX(MIN_PROCESSORS, MIN(get_nprocs() / 2, MAX_PROCESSORS));
    return (Quotas){
        .large_calls = fair_semaphore_new(
            (FairSemaphoreLimits){.per_user = MAX_LARGE_CALLS_PER_USER, .total = UINT_MAX, .timeout_ns = TIMEOUT_NS}),
        .answers = fair_semaphore_new((FairSemaphoreLimits){
            .per_user = MAX_ANSWERS_PER_USER, .total = MAX_ANSWERS, .total_is_soft = true, .timeout_ns = TIMEOUT_NS}),
        .processors = fair_semaphore_new((FairSemaphoreLimits){
            .per_user = processors, .total = processors, .timeout_ns = MAX_TURN_NS, .then_admit = true}),
    };
}

void quotas_done(Quotas *quotas)
{
    fair_semaphore_free(quotas->large_calls);
    fair_semaphore_free(quotas->answers);
    fair_semaphore_free(quotas->processors);
}

int quotas_begin_large_call(const Quotas *quotas, uid_t user, Error *error)
{
    if (fair_semaphore_acquire(quotas->large_calls, user))
        return 0;
    log_debug("uid %u timed out waiting for a slot for a large call", user);
    return error_set(error, ERROR_LIMIT, "a user may have %d calls of over %d KiB under way at once",
                     MAX_LARGE_CALLS_PER_USER, MAX_SMALL_CALL_BYTES >> 10);
}

int quotas_begin_answer(const Quotas *quotas, uid_t user, Error *error)
{
    if (fair_semaphore_acquire(quotas->answers, user))
        return 0;
    log_debug("uid %u timed out waiting for a slot for an answer", user);
    return error_set(error, ERROR_LIMIT,
                     "too many queries, exports and live views are under way: a user may have %d at once, and all "
                     "users %d; end one, or read what it has sent",
                     MAX_ANSWERS_PER_USER, MAX_ANSWERS);
}

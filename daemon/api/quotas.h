/* What callers may take of pmud at once. docs/reference/service.md states each. */
#pragma once

#include "api/fair_semaphore.h"
#include "lib/budget.h"

#define MAX_CONNECTIONS_PER_USER 256
#define MAX_CONNECTIONS 512
/* A parsed call can take this many times its length. */
#define PARSED_CALL_FACTOR 80
/* Only a few calls may be longer than this at once, and they are charged to the memory budget. */
#define MAX_SMALL_CALL_BYTES (8 << 10)

typedef struct {
    FairSemaphore *large_calls;
    FairSemaphore *answers;    /* Each holds memory for as long as its caller takes to read it. */
    FairSemaphore *processors; /* Work that callers cause takes turns, so that ticks find a CPU. */
} Quotas;

MemoryBudget *quotas_new_memory_budget(void);

Quotas quotas_new(void);
void quotas_done(Quotas *quotas);

/* Each waits for a slot of its semaphore, or says which limit is in the way. */
int quotas_begin_large_call(const Quotas *quotas, uid_t user, Error *error);
int quotas_begin_answer(const Quotas *quotas, uid_t user, Error *error);

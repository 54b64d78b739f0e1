/* One limit on the memory that all callers hold together, shared fairly among users.
 *
 * Whoever allocates an amount that follows the data, for a caller, keeps a MemoryCharge beside it:
 *
 *     SCOPED(memory_charge_done) MemoryCharge charge = {0};
 *     int r = memory_charge_set(&charge, rows * sizeof(Row), error);
 *
 * A charge goes to the account of the thread that first sets it. The server gives it one for each call. On a
 * thread without an account, as in the SQLite extension, charges cost nothing and always succeed. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "lib/error.h"
#include "lib/scoped.h"

typedef struct {
    size_t total_bytes;
    size_t root_bytes;  /* The part of the total that is kept for root. */
    int64_t timeout_ns; /* How long a charge waits for others to be released. */
} MemoryLimits;

typedef struct MemoryBudget MemoryBudget;

MemoryBudget *memory_budget_new(MemoryLimits limits);
/* Nothing may be charged to it any more. */
void memory_budget_free(MemoryBudget *budget);
size_t memory_budget_used(MemoryBudget *budget);

/* What one call holds. It is for one thread at a time, and must outlive its charges. */
typedef struct {
    MemoryBudget *budget;
    uid_t user;
    bool never_waits; /* For a thread that must not block, such as a session's. */
    /* Optional. Called before and after a wait, so that the thread can give up its CPU slot meanwhile. */
    void (*on_wait)(void *context, bool waiting);
    void *context;
    size_t bytes, peak_bytes;
} MemoryAccount;

/* Makes it the calling thread's account. NULL leaves the thread without one. */
void memory_account_use(MemoryAccount *account);

/* All zero is empty. Set `account` to charge another account than the thread's. */
typedef struct {
    MemoryAccount *account;
    size_t bytes; /* Rounded up, so that most calls for a growing table take no lock. */
} MemoryCharge;

/* Changes the charge to `bytes`; call it before allocating them. It waits if there is no room, and then fails with
 * ERROR_LIMIT and leaves the charge as it was. Lowering a charge always succeeds. */
int memory_charge_set(MemoryCharge *charge, size_t bytes, Error *error);
void memory_charge_done(MemoryCharge *charge);
DEFINE_SCOPED_VALUE(MemoryCharge, memory_charge_done)

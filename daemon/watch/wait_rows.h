/* For how long each cgroup's own tasks waited for a CPU between two of a session's ticks, and behind whom. The hook's
 * tables of all CPUs are emptied into these, perhaps many times in one interval. */
#pragma once

#include "proto/terms.h"
#include "watch/hook_shared.h"
#include "watch/tree.h"

#define LONG_WAIT_CLASSES 3

typedef struct {
    uint64_t total_ns;
    uint64_t cause_ns[WAIT_UNATTRIBUTED];   /* What these leave of the total is unattributed. */
    uint64_t long_waits[LONG_WAIT_CLASSES]; /* Over 1, 10 and 100 ms. */
} WaitTotals;

void wait_totals_add(WaitTotals *sum, const WaitTotals *part);

typedef struct {
    Cgroup *cgroup; /* It holds a reference. */
    WaitTotals totals;
} VictimRow;

typedef struct {
    size_t victim; /* An index of WaitRows.victims. */
    WaitCause cause;
    Cgroup *holder; /* It holds a reference. NULL for the kernel. */
    char command[HOOK_NAME_BYTES + 1];
    uint64_t ns;
} HolderRow;

/* All zero is empty. */
typedef struct {
    ARRAY(VictimRow) victims;
    ARRAY(HolderRow) holders;     /* There is a limit to these, so they may add up to less than their causes. */
    Map victim_ends, holder_ends; /* From a cgroup's id, or a hash, to the row's number plus 1. */
} WaitRows;

void wait_rows_add_total(WaitRows *rows, Cgroup *victim, uint64_t ns);
/* `holder` is the cgroup that the entry names, or NULL if it names none that is known. */
void wait_rows_add(WaitRows *rows, Cgroup *victim, Cgroup *holder, const HookWait *wait);
void wait_rows_done(WaitRows *rows);

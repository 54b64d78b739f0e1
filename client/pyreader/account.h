/* Makes samples' weights add up to the CPU time that the kernel counted.
 *
 * A thread that has not slept since its last sample has spent the CPU time in between as that sample says, so far as
 * anyone can tell. If it has slept, giving that time to wherever it is now would favour some lines: the one that
 * sleeps, or the first after it. So a sample that finds it running is estimated at the length of the interval, one that
 * finds it asleep gets none, and at the end of a batch the estimates are scaled to the CPU time that is still owed. */
#pragma once

#include "client/pyreader/batch.h"

/* All zero is empty. */
typedef struct {
    int64_t owed_ns;
    ARRAY(size_t) estimates; /* Rows of the batch. */
} CpuAccount;

/* Scales the estimates and forgets them. What they cannot plausibly stand for stays owed. */
void account_settle(CpuAccount *account, SampleBatch *batch);
/* Settles a thread's account if it has enough estimates to go by, and moves all that is left to its process's. */
void account_close(CpuAccount *thread, CpuAccount *process, SampleBatch *batch);

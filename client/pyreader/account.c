#include "client/pyreader/account.h"

/* Fewer estimates than this may have hit one line by chance, so they grow by at most MAX_SCALE. */
#define ENOUGH_ESTIMATES 8
#define MAX_SCALE 3.0

void account_settle(CpuAccount *account, SampleBatch *batch)
{
    int64_t estimated_ns = 0;
    ARRAY_FOREACH (row, account->estimates)
        estimated_ns += batch->rows.items[*row].weight_ns;
    double scale = estimated_ns > 0 && account->owed_ns > 0 ? (double)account->owed_ns / estimated_ns : 0;
    if (account->estimates.count < ENOUGH_ESTIMATES)
        scale = MIN(scale, MAX_SCALE);
    ARRAY_FOREACH (row, account->estimates) {
        int64_t *weight_ns = &batch->rows.items[*row].weight_ns;
        *weight_ns = *weight_ns * scale;
        account->owed_ns -= *weight_ns;
    }
    free(account->estimates.items);
    *account = (CpuAccount){.owed_ns = account->owed_ns};
}

void account_close(CpuAccount *thread, CpuAccount *process, SampleBatch *batch)
{
    if (thread->estimates.count >= ENOUGH_ESTIMATES)
        account_settle(thread, batch);
    process->owed_ns += thread->owed_ns;
    ARRAY_FOREACH (row, thread->estimates)
        ARRAY_PUSH(process->estimates, *row);
    free(thread->estimates.items);
    *thread = (CpuAccount){0};
}

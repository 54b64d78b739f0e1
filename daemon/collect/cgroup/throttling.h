/* From the kernel's throttled times, which are summed over CPUs, to time on the wall clock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* What cpu.stat says of a cgroup's own quota. */
typedef struct {
    uint64_t periods, throttled_periods, throttled_us;
} QuotaTotals;

/* A cgroup's own quota. All zero is one that has never throttled. */
typedef struct {
    QuotaTotals totals;
    uint64_t limit_us, period_us; /* The caller keeps these current. 0 until they are known. */
    uint64_t open_periods;        /* Throttled periods whose time the kernel has yet to add. */
    double cpus;                  /* On how many it was last throttled at once. */
    uint64_t owed_us;             /* Wall time that is in no interval yet. */
} Quota;

/* One interval's throttling by the quotas of a cgroup's ancestors. */
typedef struct {
    uint64_t longest_us, sum_us;
    uint64_t period_us; /* The longest of theirs. */
} QuotasAbove;

/* False if the text says nothing of throttling, as without the cpu controller. It reads cpu.stat.local too. */
bool quota_totals_parse(const char *text, QuotaTotals *ret);
void quota_update(Quota *quota, const QuotaTotals *totals);
/* For how much of an interval the quota held its cgroup back. */
uint64_t quota_take(Quota *quota, uint64_t interval_us);

void quotas_above_add(QuotasAbove *above, const Quota *quota, uint64_t throttled_us);

/* What a cgroup's own files show of one interval. */
typedef struct {
    uint64_t own_us;     /* From quota_take(). */
    uint64_t waited_us;  /* Summed over CPUs: no less than its time under all quotas together. */
    uint64_t stalled_us; /* Its full CPU pressure, or 0. */
} ThrottlingSigns;

/* For how much of an interval any quota held a cgroup back. `spare_wait_us` is kept from call to call. */
uint64_t throttling_combine(const ThrottlingSigns *signs, const QuotasAbove *above, uint64_t interval_us,
                            uint64_t *spare_wait_us);

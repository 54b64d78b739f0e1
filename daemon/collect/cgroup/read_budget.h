/* Limits what a standing session's hook spends on counters that are slow to read, as where each read is a VM exit.
 * Time earns an allowance, and each context switch spends some. The hook reads those counters only in the intervals
 * that the savings are expected to pay for. Its other work goes on throughout. */
#pragma once

#include "collect/source.h"
#include "watch/watcher.h"

typedef struct {
    SourceContext *context;
    int64_t switch_ns; /* What the slow reads add to a switch. 0 if there is no limit. */
    double saved_ns;
    double share; /* Of one CPU: what reading would take at the latest rate of switches. */
    int64_t taken_ns;
    bool muted;   /* The hook is not reading them. */
    bool skipped; /* It did not in the interval that was taken last. */
} ReadBudget;

ReadBudget read_budget_make(SourceContext *context);
/* Call it in place of subscription_take_counts(). */
HookCounts read_budget_take_counts(ReadBudget *budget, Subscription *subscription);
/* Its arithmetic, which needs no hook: the account for an interval that ends now, and whether to read in the next. */
void read_budget_settle(ReadBudget *budget, uint64_t switches, int64_t now_ns);
bool read_budget_affords_an_interval(const ReadBudget *budget);

static inline bool read_budget_limits(const ReadBudget *budget, size_t event)
{
    return budget->switch_ns > 0 && budget->context->plan->events.items[event].slow_read_ns > 0;
}

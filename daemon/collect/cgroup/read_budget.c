#include "collect/cgroup/read_budget.h"

#include "collect/counters.h"
#include "lib/clock.h"
#include "lib/log.h"

/* Of one CPU. With MAX_SAVED_NS to spend as well, a minute stays under 1%. */
#define ALLOWED_SHARE 0.005
#define MAX_SAVED_NS (ALLOWED_SHARE * 50 * NS_PER_S)

ReadBudget read_budget_make(SourceContext *context)
{
    ReadBudget budget = {.context = context, .taken_ns = clock_ns(CLOCK_MONOTONIC)};
    ColumnSet columns = counters_columns(context->plan, -1);
    for (size_t event = 0; context->spec->budgeted && event < context->plan->events.count; event++)
        if (columns_have(&columns, event))
            budget.switch_ns += context->plan->events.items[event].slow_read_ns;
    return budget;
}

bool read_budget_affords_an_interval(const ReadBudget *budget)
{
    return budget->saved_ns + (ALLOWED_SHARE - budget->share) * (double)budget->context->layout->interval_ns >= 0;
}

/* A switch within one owner reads nothing, so this is the most that it can have cost. */
void read_budget_settle(ReadBudget *budget, uint64_t switches, int64_t now_ns)
{
    double interval_ns = (double)budget->context->layout->interval_ns;
    double elapsed_ns = (double)(now_ns - EXCHANGE(budget->taken_ns, now_ns));
    double cost_ns = (double)switches * (double)budget->switch_ns;
    /* The first reading and a phase's can be too short to give a rate. */
    if (elapsed_ns >= interval_ns / 2)
        budget->share = cost_ns / elapsed_ns;
    /* If savings stopped short of what one interval costs, none would ever be counted. */
    double max_saved_ns = MAX(MAX_SAVED_NS, budget->share * interval_ns);
    budget->saved_ns =
        MIN(budget->saved_ns + ALLOWED_SHARE * elapsed_ns - (budget->skipped ? 0 : cost_ns), max_saved_ns);
}

static void note_limit(const ReadBudget *budget)
{
    SCOPED(strings_done) Strings names = {0};
    const Plan *plan = budget->context->plan;
    for (size_t event = 0; event < plan->events.count; event++)
        if (read_budget_limits(budget, event) && event_suits_tasks(&plan->events.items[event]))
            strings_add(&names, plan->events.items[event].name);
    SCOPED(free) char *list = strings_join(&names, ", ");
    strings_add_unique(budget->context->notes,
                       "cgroups and processes have %s only in the intervals that %g%% of a CPU pays for, and unknown "
                       "counts in the others, since reading those adds %.1f us to a context switch on this machine; "
                       "'pmuctl start' counts them throughout",
                       list, 100 * ALLOWED_SHARE, (double)budget->switch_ns / NS_PER_US);
    log_debug("the hook stops its slow reads, which would take %.2f%% of a CPU", 100 * budget->share);
}

/* Reading starts just before an interval and stops just after one, so that one is whole. */
HookCounts read_budget_take_counts(ReadBudget *budget, Subscription *subscription)
{
    if (budget->switch_ns == 0)
        return subscription_take_counts(subscription);
    budget->skipped = budget->muted;
    if (budget->muted && read_budget_affords_an_interval(budget)) {
        budget->muted = !subscription_mute_slow_reads(subscription, false);
        if (budget->muted)
            subscription_mute_slow_reads(subscription, true);
    }
    HookCounts counts = subscription_take_counts(subscription);
    uint64_t switches = 0;
    ARRAY_FOREACH (rows, counts.cpus)
        switches += rows->switches;
    read_budget_settle(budget, switches, clock_ns(CLOCK_MONOTONIC));
    if (!budget->muted && !read_budget_affords_an_interval(budget)) {
        subscription_mute_slow_reads(subscription, true);
        budget->muted = true;
        note_limit(budget);
    }
    return counts;
}

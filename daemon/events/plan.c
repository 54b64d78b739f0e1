#include "events/plan.h"

#include "lib/text.h"

void plan_free(Plan *plan)
{
    if (!plan)
        return;
    ARRAY_FOREACH (event, plan->events) {
        free(event->name);
        free(event->unit);
        free(event->unsupported);
    }
    ARRAY_FOREACH (group, plan->groups) {
        free(group->pmu);
        free(group->members.items);
    }
    free(plan->events.items);
    free(plan->groups.items);
    free(plan);
}

unsigned plan_turns(const Plan *plan, const char *pmu)
{
    /* The kernel rotates its list by one group at each mux interval. */
    unsigned turns = 0;
    ARRAY_FOREACH (group, plan->groups)
        turns += group->crowded && text_equal(group->pmu, pmu);
    return MAX(turns, 1);
}

bool plan_wants_watchdog_counter(const Plan *plan)
{
    return plan->wants_watchdog_counter;
}

/* NULL unless it is one of the kernel's software events. */
static const struct perf_event_attr *software_attr(const Plan *plan, size_t event)
{
    ARRAY_FOREACH (group, plan->groups)
        ARRAY_FOREACH (member, group->members)
            if (member->event == event && group->kind == PMU_SOFTWARE && member->attr.type == PERF_TYPE_SOFTWARE)
                return &member->attr;
    return NULL;
}

bool plan_event_is_clock(const Plan *plan, size_t event)
{
    const struct perf_event_attr *attr = software_attr(plan, event);
    return attr && (attr->config == PERF_COUNT_SW_CPU_CLOCK || attr->config == PERF_COUNT_SW_TASK_CLOCK);
}

bool plan_event_is_switches(const Plan *plan, size_t event)
{
    const struct perf_event_attr *attr = software_attr(plan, event);
    return attr && attr->config == PERF_COUNT_SW_CONTEXT_SWITCHES && !attr->exclude_kernel;
}

static Plan *plan_without(const Plan *plan, bool (*left_out)(const Plan *plan, size_t event))
{
    Plan *rest = xcalloc(1, sizeof(*rest));
    rest->events = plan->events;
    ARRAY_FOREACH (group, plan->groups) {
        EventGroup copy = *group;
        memset(&copy.members, 0, sizeof(copy.members));
        ARRAY_FOREACH (member, group->members)
            if (!left_out(plan, member->event))
                ARRAY_PUSH(copy.members, *member);
        if (copy.members.count > 0)
            ARRAY_PUSH(rest->groups, copy);
    }
    return rest;
}

Plan *plan_without_switches(const Plan *plan)
{
    return plan_without(plan, plan_event_is_switches);
}

static bool is_slow_to_read(const Plan *plan, size_t event)
{
    return plan->events.items[event].slow_read_ns > 0;
}

Plan *plan_without_slow_reads(const Plan *plan)
{
    return plan_without(plan, is_slow_to_read);
}

void plan_free_subset(Plan *plan)
{
    if (!plan)
        return;
    ARRAY_FOREACH (group, plan->groups)
        free(group->members.items);
    free(plan->groups.items);
    free(plan);
}

bool plan_event_is_occasional(const Plan *plan, size_t event)
{
    const struct perf_event_attr *attr = software_attr(plan, event);
    return attr && (attr->config == PERF_COUNT_SW_CPU_MIGRATIONS || attr->config == PERF_COUNT_SW_PAGE_FAULTS_MAJ);
}

#include "session/passes.h"

#include "lib/text.h"
#include "model/target.h"

static bool needs_counter(const Plan *plan, size_t event)
{
    return plan->events.items[event].kind != PMU_SOFTWARE;
}

static Plan *plan_with(const Plan *plan, const ColumnSet *chosen)
{
    Plan *pass = xcalloc(1, sizeof(*pass));
    ARRAY_FOREACH (event, plan->events) {
        Event *copy = ARRAY_PUSH(pass->events, *event);
        copy->name = xstrdup(event->name);
        copy->unit = xstrdup(event->unit);
        copy->unsupported = xstrdup(event->unsupported);
    }
    ARRAY_FOREACH (group, plan->groups) {
        EventGroup part = {.kind = PMU_SOFTWARE, .cpus = group->cpus};
        ARRAY_FOREACH (member, group->members) {
            if (needs_counter(plan, member->event) && !columns_have(chosen, member->event))
                continue;
            ARRAY_PUSH(part.members, *member);
            if (needs_counter(plan, member->event)) {
                part.kind = group->kind;
                part.topdown = group->topdown;
            }
        }
        if (part.members.count > 0)
            ARRAY_PUSH(pass->groups, part)->pmu = xstrdup(group->pmu);
    }
    return pass;
}

static void add_members(ColumnSet *set, const EventGroup *group)
{
    ARRAY_FOREACH (member, group->members)
        columns_add(set, member->event);
}

/* Whether a crowded group of this PMU already has an event in the pass. */
static bool pmu_is_taken(const Plan *plan, const char *pmu, const ColumnSet *chosen)
{
    ARRAY_FOREACH (group, plan->groups)
        if (group->crowded && text_equal(group->pmu, pmu) && columns_have(chosen, group->members.items[0].event))
            return true;
    return false;
}

Plans plan_passes(const Plan *plan)
{
    Plans passes = {0};
    ColumnSet done = {0};
    for (;;) {
        ColumnSet chosen = {0};
        bool any_crowded = false;
        /* `chosen` holds events, so choosing a group also chooses its copies on the other boxes or types of core. */
        ARRAY_FOREACH (group, plan->groups) {
            if (columns_have(&done, group->members.items[0].event) ||
                (group->crowded && pmu_is_taken(plan, group->pmu, &chosen)))
                continue;
            add_members(&chosen, group);
            add_members(&done, group);
            any_crowded |= group->crowded;
        }
        if (!any_crowded)
            return passes;
        ARRAY_PUSH(passes, plan_with(plan, &chosen));
    }
}

bool plan_halve(const Plan *plan, Plan **ret_first, Plan **ret_second)
{
    /* Events go to the two halves alternately. A top-down group stays whole, since its members need their leader. */
    ColumnSet halves[2] = {0};
    size_t parts = 0;
    ARRAY_FOREACH (group, plan->groups) {
        ARRAY_FOREACH (member, group->members) {
            size_t event = member->event;
            if (!needs_counter(plan, event) || columns_have(&halves[0], event) || columns_have(&halves[1], event))
                continue;
            ColumnSet *half = &halves[parts++ % 2];
            columns_add(half, event);
            if (group->topdown)
                add_members(half, group);
        }
    }
    if (parts < 2)
        return false;
    *ret_first = plan_with(plan, &halves[0]);
    *ret_second = plan_with(plan, &halves[1]);
    return true;
}

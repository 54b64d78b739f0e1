#include "tests/fuzz/plans.h"

#include "model/values.h"
#include "tests/fuzz/fuzz.h"

void check_plan(const Plan *plan, bool privileged)
{
    REQUIRE(plan->events.count <= PLAN_MAX_EVENTS);
    bool grouped[PLAN_MAX_EVENTS] = {0};
    ARRAY_FOREACH (group, plan->groups) {
        REQUIRE(group->members.count > 0 && cpuset_count(&group->cpus) > 0);
        ARRAY_FOREACH (member, group->members) {
            REQUIRE(member->event < plan->events.count);
            REQUIRE(privileged || (member->attr.type != PERF_TYPE_BREAKPOINT && !strstr(group->pmu, "probe")));
            grouped[member->event] = true;
        }
    }
    ARRAY_FOREACH (event, plan->events) {
        REQUIRE(event->name[0] && event->scale > 0 && value_find(event->name) < 0);
        REQUIRE(grouped[event - plan->events.items] == !event->unsupported);
        for (const Event *earlier = plan->events.items; earlier < event; earlier++)
            REQUIRE(!text_equal(earlier->name, event->name));
    }
}

#include "client/blame/groups.h"

#define MIN_GROUP_SIZE 4
/* A smaller part of a parent's use may be measurement error. */
#define MIN_SHARE_OF_PARENT 0.1F

static bool is_short_lived(const Timeline *timeline, const Workload *workload)
{
    size_t steps = 0;
    for (size_t i = 0; i < timeline->steps.count; i++)
        steps += workload->present[i];
    return workload->folded > 0 || steps < MIN(LASTING_STEPS, timeline->steps.count);
}

/* Those without a counted parent go by the root's name, if the root is counted. */
static Workload *new_group(const Timeline *timeline, Workload *parent)
{
    Workload *group = xcalloc(1, sizeof(*group));
    const Workload *namesake = parent ?: map_get_named(&timeline->by_path, "/");
    group->parent = parent;
    group->path = xstrdup(namesake ? namesake->path : OTHER_TARGET);
    group->label = xstrdup(namesake ? namesake->label : NULL);
    group->present = xcalloc(timeline->max_steps, sizeof(bool));
    if (namesake)
        memcpy(group->present, namesake->present, timeline->max_steps * sizeof(bool));
    return group;
}

void groups_form(Timeline *timeline)
{
    SCOPED(map_done) Map by_parent = {0};
    ARRAY_FOREACH (entry, timeline->workloads) {
        Workload *member = *entry;
        if (!is_short_lived(timeline, member))
            continue;
        member->group = map_get(&by_parent, (uintptr_t)member->parent);
        if (!member->group) {
            member->group = *ARRAY_PUSH(timeline->groups, new_group(timeline, member->parent));
            map_put(&by_parent, (uintptr_t)member->parent, member->group);
        }
        member->group->folded += MAX(member->folded, 1);
        for (size_t i = 0; i < timeline->steps.count; i++)
            member->group->present[i] |= member->present[i];
    }

    ARRAY_FOREACH (member, timeline->workloads)
        if ((*member)->group && (*member)->group->folded < MIN_GROUP_SIZE)
            (*member)->group = NULL;
    size_t count = 0;
    ARRAY_FOREACH (group, timeline->groups) {
        if ((*group)->folded < MIN_GROUP_SIZE)
            workload_free(*group);
        else
            timeline->groups.items[count++] = *group;
    }
    timeline->groups.count = count;
}

static bool is_use(Signal signal)
{
    for (const Resource *resource = resources; resource < resources + RESOURCE_COUNT; resource++)
        if (signal == resource->uses[0] || signal == resource->uses[1])
            return true;
    return false;
}

/* The shortest jobs may be gone before they are counted, but their parent has their use. So a group is what the lasting
 * children leave of the parent, and the sum of its members only where that is not known. */
static void add_up(const Timeline *timeline, Workload *group, Signal signal)
{
    const float *whole = group->parent ? group->parent->series[signal] : NULL;
    float *sum = timeline_new_series(timeline);
    SCOPED(free) float *lasting = xcalloc(timeline->max_steps, sizeof(float));
    ARRAY_FOREACH (entry, timeline->workloads) {
        const Workload *child = *entry;
        const float *values = child->series[signal];
        for (size_t i = 0; child->parent == group->parent && i < timeline->steps.count; i++) {
            if (child->group && values)
                amount_add(&sum[i], values[i]);
            else if (!child->group && child->present[i])
                lasting[i] += values ? values[i] : NAN;
        }
        if (child->group == group)
            group->qualities[signal] = MAX(group->qualities[signal], child->qualities[signal]);
    }
    for (size_t i = 0; whole && i < timeline->steps.count; i++) {
        float rest = whole[i] - lasting[i];
        sum[i] = fmaxf(sum[i], rest < MIN_SHARE_OF_PARENT * whole[i] ? 0 : rest);
    }
    group->series[signal] = sum;
}

void groups_add_up(const Timeline *timeline, Signal signal)
{
    if (!is_use(signal) || !timeline->has[signal])
        return;
    ARRAY_FOREACH (group, timeline->groups)
        add_up(timeline, *group, signal);
}

#include "collect/task/activity.h"

#include <unistd.h>

#include "lib/clock.h"
#include "lib/name_hash.h"

int task_id_compare(const TaskId *a, const TaskId *b)
{
    int order = ORDER(a->cgroup->id, b->cgroup->id) ?: ORDER(a->named, b->named);
    order = order ?: memcmp(a->name, b->name, HOOK_NAME_BYTES);
    order = order ?: ORDER(a->pid, b->pid);
    return order ?: ORDER(a->start_ticks, b->start_ticks);
}

uint64_t task_id_hash(const TaskId *id)
{
    uint64_t parts[5] = {id->cgroup->id, (uint64_t)id->pid << 1 | id->named, id->start_ticks};
    memcpy(parts + 3, id->name, HOOK_NAME_BYTES);
    return words_hash(parts, LENGTH_OF(parts));
}

Tally *activities_add(TaskActivities *activities, TaskActivity activity)
{
    cgroup_ref(activity.id.cgroup);
    activity.first_tally = activities->tallies.count;
    ARRAY_PUSH(activities->items, activity);
    ARRAY_RESERVE(activities->tallies, activity.first_tally + activities->width);
    activities->tallies.count += activities->width;
    return memset(activity_tallies(activities, &activity), 0, activities->width * sizeof(Tally));
}

static int compare_activities(const void *left, const void *right)
{
    return task_id_compare(&((const TaskActivity *)left)->id, &((const TaskActivity *)right)->id);
}

static void absorb(const TaskActivities *activities, TaskActivity *sum, const TaskActivity *part)
{
    tallies_merge(activity_tallies(activities, sum), activity_tallies(activities, part), activities->width);
    sum->start_ns = sum->start_ns ?: part->start_ns;
    sum->end |= part->end;
    if (part->described && (!sum->described || part->seen_ns > sum->seen_ns)) {
        sum->described = true;
        sum->parent = part->parent;
        sum->uid = part->uid;
    }
    sum->seen_ns = MAX(sum->seen_ns, part->seen_ns);
    cgroup_unref(part->id.cgroup);
}

void activities_merge(TaskActivities *activities)
{
    TaskActivity *items = activities->items.items;
    if (activities->items.count == 0)
        return;
    qsort(items, activities->items.count, sizeof(*items), compare_activities);
    size_t last = 0;
    for (size_t i = 1; i < activities->items.count; i++) {
        if (task_id_compare(&items[last].id, &items[i].id) == 0)
            absorb(activities, &items[last], &items[i]);
        else
            items[++last] = items[i];
    }
    activities->items.count = last + 1;
}

void activities_clear(TaskActivities *activities)
{
    ARRAY_FOREACH (activity, activities->items)
        cgroup_unref(activity->id.cgroup);
    activities->items.count = activities->tallies.count = 0;
}

void activities_done(TaskActivities *activities)
{
    activities_clear(activities);
    free(activities->items.items);
    free(activities->tallies.items);
}

uint64_t ticks_from_ns(uint64_t ns)
{
    return ns / (NS_PER_S / sysconf(_SC_CLK_TCK));
}

uint64_t ns_from_ticks(uint64_t ticks)
{
    return ticks * (NS_PER_S / sysconf(_SC_CLK_TCK));
}

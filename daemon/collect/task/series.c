#include "collect/task/series.h"

#include "lib/clock.h"
#include "lib/text.h"

#define TIDY_PERIOD_NS (10 * NS_PER_S)
/* After this it is forgotten. If it returns, it gets a new id, and queries still join the two. */
#define MAX_ABSENCE_NS (10 * NS_PER_MINUTE)
#define PID_BITS 22

static void series_free(TaskSeries *series)
{
    cgroup_unref(series->id.cgroup);
    target_unref(series->target);
    free(series);
}

void series_set_begin_interval(TaskSeriesSet *set, int64_t now_ns)
{
    set->now_ns = now_ns;
    if (now_ns - set->tidied_ns < TIDY_PERIOD_NS)
        return;
    set->tidied_ns = now_ns;
    SCOPED(map_done) Map all = EXCHANGE(set->by_hash, (Map){0});
    MAP_FOREACH (entry, &all) {
        TaskSeries *series = entry->value;
        bool is_over = series->ended || series->id.cgroup->gone_ns || now_ns - series->shown_ns > MAX_ABSENCE_NS;
        if (is_over && !series->in_roster)
            series_free(series);
        else
            map_put(&set->by_hash, entry->key, series);
    }
}

void series_set_end_interval(TaskSeriesSet *set)
{
    size_t kept = 0;
    ARRAY_FOREACH (item, set->shown) {
        TaskSeries *series = *item;
        series->in_roster = series->shown_ns == set->now_ns;
        if (series->in_roster)
            set->shown.items[kept++] = series;
        else
            builder_end_target(set->builder, series->target->id);
    }
    set->shown.count = kept;
}

void series_set_done(TaskSeriesSet *set)
{
    ARRAY_FOREACH (series, set->shown)
        builder_drop_target(set->builder, (*series)->target->id);
    MAP_FOREACH (entry, &set->by_hash)
        series_free(entry->value);
    map_done(&set->by_hash);
    free(set->shown.items);
}

/* Where two ids have one hash, the later takes the next free key. Once the earlier is forgotten, the later is not
 * found, and is made again. */
static TaskSeries *find(const TaskSeriesSet *set, const TaskId *id, uint64_t *ret_key)
{
    for (*ret_key = task_id_hash(id);; ++*ret_key) {
        TaskSeries *series = map_get(&set->by_hash, *ret_key);
        if (!series || task_id_compare(&series->id, id) == 0)
            return series;
    }
}

TaskSeries *series_set_find(const TaskSeriesSet *set, const TaskId *id)
{
    uint64_t key;
    return find(set, id, &key);
}

/* What follows the cgroup and its colon. No process can pass for the row of the others. */
static char *own_part_of_name(const TaskId *id)
{
    if (!id->named)
        return xstrdup(OTHER_TASKS);
    const char *name = text_equal(id->name, OTHER_TASKS) ? "\\x28other)" : id->name;
    return id->pid ? xasprintf("%s:%d", name, id->pid) : xstrdup(name);
}

Target *series_set_new_target(const TaskSeriesSet *set, const TaskId *id, const char *cgroup_label)
{
    SCOPED(free) char *own = own_part_of_name(id);
    SCOPED(free) char *name = xasprintf("%s:%s", id->cgroup->path, own);
    Target *target = target_new(set->kind, name);
    SCOPED(free) char *label = cgroup_label ? xasprintf("%s:%s", cgroup_label, own) : NULL;
    target->label = label ? text_utf8(label) : NULL;
    if (id->named && strchr(id->name, ':')) {
        SCOPED(json_decref) json_t *details = json_pack("{so}", "command", json_text(id->name));
        target->details = json_dumps(details, JSON_COMPACT);
    }
    target->key = id->start_ticks << PID_BITS | id->pid;
    target->parent = id->cgroup->id;
    target->columns = set->columns;
    return target;
}

void series_set_show(TaskSeriesSet *set, TaskSeries *series)
{
    series->shown_ns = set->now_ns;
    if (series->in_roster)
        return;
    series->in_roster = true;
    ARRAY_PUSH(set->shown, series);
    builder_return_target(set->builder, target_ref(series->target));
}

TaskSeries *series_set_put(TaskSeriesSet *set, const TaskId *id, Target *target)
{
    uint64_t key;
    TaskSeries *series = find(set, id, &key);
    if (series) {
        series_set_show(set, series);
    } else {
        series = xmemdup(&(TaskSeries){.id = *id, .in_roster = true, .shown_ns = set->now_ns}, sizeof(*series));
        cgroup_ref(id->cgroup);
        map_put(&set->by_hash, key, series);
        ARRAY_PUSH(set->shown, series);
    }
    SCOPED(target_unref) Target *earlier = EXCHANGE(series->target, target_ref(target));
    if (earlier && earlier->intermittent == target->intermittent) {
        target->id = earlier->id;
        builder_replace_target(set->builder, target);
        return series;
    }
    if (earlier)
        builder_end_target(set->builder, earlier->id);
    builder_add_target(set->builder, target);
    return series;
}

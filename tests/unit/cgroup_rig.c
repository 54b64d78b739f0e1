#include "tests/unit/cgroup_rig.h"

#include "lib/clock.h"
#include "lib/text.h"
#include "model/values.h"

static void add_column(Rig *rig, const char *name, bool gauge)
{
    ARRAY_PUSH(rig->layout->columns, (Column){.name = xstrdup(name), .unit = xstrdup(""), .scale = 1, .gauge = gauge});
}

static void add_event(Rig *rig, EventGroup *group, char *name, uint64_t config)
{
    ARRAY_PUSH(group->members, (GroupMember){rig->plan.events.count, {.type = PERF_TYPE_SOFTWARE, .config = config}});
    ARRAY_PUSH(rig->plan.events, (Event){.name = name, .unit = "", .scale = 1, .scope = SCOPE_CPU});
    add_column(rig, name, false);
}

Rig *rig_new(int64_t interval_ns, bool with_events)
{
    Rig *rig = xcalloc(1, sizeof(*rig));
    Topology *topology = &rig->host.topology;
    for (int cpu = 0; cpu < sysconf(_SC_NPROCESSORS_CONF); cpu++)
        cpuset_add(&topology->possible, cpu);
    if (topology_read_online(&topology->online) < 0)
        topology->online = topology->possible;

    rig->layout = layout_new();
    rig->layout->interval_ns = interval_ns;
    if (with_events) {
        EventGroup *group = ARRAY_PUSH(rig->plan.groups, (EventGroup){.pmu = "software", .cpus = topology->possible});
        add_event(rig, group, "cpu-clock", PERF_COUNT_SW_CPU_CLOCK);
        add_event(rig, group, "page-faults", PERF_COUNT_SW_PAGE_FAULTS);
    }
    for (int value = 0; value < VALUE_COUNT; value++)
        add_column(rig, value_infos[value].name, value_infos[value].gauge);

    rig->context = (SourceContext){
        .spec = &rig->spec,
        .host = &rig->host,
        .plan = &rig->plan,
        .layout = rig->layout,
        .builder = builder_new(rig->layout),
        .notes = &rig->notes,
        .online = topology->online,
    };
    return rig;
}

void rig_free(Rig *rig)
{
    if (rig->source)
        rig->source->free(rig->source);
    frame_unref(rig->frame);
    builder_free(rig->context.builder);
    layout_unref(rig->layout);
    ARRAY_FOREACH (group, rig->plan.groups)
        free(group->members.items);
    free(rig->plan.groups.items);
    free(rig->plan.events.items);
    strings_done(&rig->spec.cgroups);
    strings_done(&rig->notes);
    free(rig);
}

int rig_start(Rig *rig)
{
    int r = cgroup_source_new(&rig->context, 0, &rig->source, &rig->error);
    if (r == 0)
        rig_read(rig);
    return r;
}

void rig_read(Rig *rig)
{
    rig->source->read(rig->source, clock_ns(CLOCK_MONOTONIC));
    frame_unref(EXCHANGE(rig->frame, builder_finish(rig->context.builder)));
}

void rig_maintain(Rig *rig)
{
    rig->source->maintain(rig->source, INT64_MAX);
}

const Target *rig_target(const Rig *rig, const char *path)
{
    for (size_t i = rig->frame->roster->count; i-- > 0;)
        if (text_equal(rig->frame->roster->targets[i]->name, path))
            return rig->frame->roster->targets[i];
    return NULL;
}

const Sample *rig_sample(const Rig *rig, const char *path, const char *column)
{
    const Target *target = rig_target(rig, path);
    ARRAY_FOREACH (sample, rig->frame->samples)
        if (target && sample->target == target->id && sample->column == layout_find_column(rig->layout, column))
            return sample;
    return NULL;
}

uint64_t rig_value(const Rig *rig, const char *path, const char *column)
{
    const Sample *sample = rig_sample(rig, path, column);
    return sample ? sample->value : 0;
}

bool rig_has_column(const Rig *rig, const char *path, const char *column)
{
    const Target *target = rig_target(rig, path);
    return target && columns_have(&target->columns, layout_find_column(rig->layout, column));
}

bool rig_has_note(const Rig *rig, const char *words)
{
    ARRAY_FOREACH (note, rig->notes)
        if (strstr(*note, words))
            return true;
    return false;
}

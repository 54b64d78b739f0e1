#include "collect/columns.h"

#include "collect/command_source.h"
#include "collect/counters.h"
#include "collect/pressure_source.h"
#include "lib/text.h"

static const ColumnKind event_column_kinds[] = {
    [PMU_SOFTWARE] = COLUMN_SOFTWARE,
    [PMU_CORE] = COLUMN_CORE,
    [PMU_UNCORE] = COLUMN_UNCORE,
};

static const char *event_why_not(const CollectSpec *spec, const Event *event)
{
    if (event->unsupported)
        return event->unsupported;
    if (event->kind == PMU_UNCORE)
        return spec->system ? NULL : "it belongs to the whole machine, not to a CPU, cgroup or process; add --system";
    if (!event_suits_tasks(event) && !spec_has_cpus(spec))
        return "it belongs to a CPU or core, not to a cgroup or process; add --system or --cpu";
    return NULL;
}

static void add_events(const CollectSpec *spec, const Plan *plan, Layout *layout)
{
    ARRAY_FOREACH (event, plan->events) {
        ARRAY_PUSH(layout->columns, (Column){
                                        .name = xstrdup(event->name),
                                        .unit = xstrdup(event->unit),
                                        .scale = event->scale,
                                        .kind = event_column_kinds[event->kind],
                                        .scope = event->scope,
                                        .gauge = event->gauge,
                                        .hidden = event->hidden,
                                        .budgeted = spec->budgeted && event->slow_read_ns > 0,
                                        .unsupported = xstrdup(event_why_not(spec, event)),
                                    });
    }
}

/* The kinds of target for which the session reads values. */
static KindSet kinds_with_values(const CollectSpec *spec)
{
    KindSet kinds = 0;
    if (spec_has_cpus(spec))
        kinds |= kinds_of_scope(SCOPE_SYSTEM);
    if (spec_has_cgroups(spec))
        kinds |= KIND_BIT(TARGET_CGROUP);
    if (spec->processes)
        kinds |= kinds_where(kind_is_in_cgroup);
    if (spec->system)
        kinds |= ~kinds_where(kind_has_events);
    return kinds;
}

/* Why a session has no target with this value. */
static char *explain_no_target(const ValueInfo *info)
{
    bool of_machine = info->kinds & kinds_of_scope(SCOPE_SYSTEM);
    if (info->with_cgroups)
        return xstrdup("it is measured while cgroups are counted; add --cgroup or --all-cgroups");
    if (value_is_of(info, TARGET_CGROUP))
        return xstrdup(of_machine ? "only the machine and cgroups have it; add --system or --cgroup"
                                  : "only cgroups have it; add --cgroup or --all-cgroups");
    if (value_is_of(info, TARGET_COMMAND))
        return xstrdup("only commands and processes have it; add --processes");
    if (value_is_of(info, TARGET_CPU))
        return xstrdup("only CPUs have it; add --system or --cpu");
    if (of_machine)
        return xstrdup("only the machine has it; add --system");
    return xasprintf("only %s have it; add --system", scope_infos[value_scope(info)].targets);
}

/* `spare` is how many columns are left for values that nobody named. */
static void add_file_value(const CollectSpec *spec, const Choice *choice, ValueId value, size_t *spare, Layout *layout,
                           Strings *notes)
{
    const ValueInfo *info = &value_infos[value];
    bool has_target = info->kinds & kinds_with_values(spec) && (!info->with_cgroups || spec_has_cgroups(spec));
    bool named = strings_contain(&choice->files, info->name);
    bool by_default = spec->files && !info->on_request;
    if (info->with_processes || (spec->processes && value == VALUE_CPU_OWN))
        by_default = spec->processes;
    if (!named && (!by_default || !has_target))
        return;
    if (!named && *spare == 0) {
        strings_add_unique(notes, "%s is left out, since a session has at most %d events and values", info->name,
                           LAYOUT_MAX_COLUMNS);
        return;
    }
    *spare -= !named;

    Column column = column_for_value(info);
    if (!has_target)
        column.unsupported = explain_no_target(info);
    else if (info->pressure)
        column.unsupported = pressure_source_why_not(value);
    if (column.unsupported && !named)
        strings_add_unique(notes, "%s", column.unsupported);
    ARRAY_PUSH(layout->columns, column);
}

static void add_usage(const CollectSpec *spec, Layout *layout)
{
    static const char *const names[USAGE_COUNT] = {
        [USAGE_WALL_CLOCK] = "wall-clock",
        [USAGE_USER_TIME] = "user-time",
        [USAGE_SYSTEM_TIME] = "system-time",
        [USAGE_MAXRSS] = "maxrss",
    };
    for (UsageColumn column = 0; column < USAGE_COUNT; column++)
        ARRAY_PUSH(layout->columns, (Column){
                                        .name = xstrdup(names[column]),
                                        .unit = xstrdup(column == USAGE_MAXRSS ? "B" : "ns"),
                                        .scale = 1,
                                        .kind = COLUMN_SOFTWARE,
                                        .scope = spec_has_cpus(spec) ? SCOPE_SYSTEM : SCOPE_CPU,
                                        .gauge = column != USAGE_WALL_CLOCK,
                                    });
}

int columns_choose(const CollectSpec *spec, const Choice *choice, Layout *layout, Strings *notes, Error *error)
{
    size_t asked = choice->plan->events.count + choice->files.count + (spec->command ? USAGE_COUNT : 0);
    if (asked > LAYOUT_MAX_COLUMNS)
        return error_set(error, ERROR_LIMIT, "the session has %zu events and values, and may have %d", asked,
                         LAYOUT_MAX_COLUMNS);
    size_t spare = LAYOUT_MAX_COLUMNS - asked;
    add_events(spec, choice->plan, layout);
    for (ValueId value = 0; value < VALUE_COUNT; value++)
        add_file_value(spec, choice, value, &spare, layout, notes);
    if (spec->command)
        add_usage(spec, layout);

    ARRAY_FOREACH (event, choice->plan->events)
        for (size_t later = choice->plan->events.count; later < layout->columns.count; later++)
            if (text_equal(event->name, layout->columns.items[later].name))
                return error_set(error, ERROR_USAGE,
                                 "'%s' is a value of pmud's own; give the event another name=", event->name);

    ARRAY_FOREACH (column, layout->columns)
        if (!column->unsupported)
            return 0;
    if (layout->columns.count > 0)
        return error_set(error, ERROR_UNMEASURABLE, "nothing can be measured: '%s' is unsupported: %s",
                         layout->columns.items[0].name, layout->columns.items[0].unsupported);
    ARRAY_FOREACH (metric, choice->metrics)
        if (metric->unsupported)
            return error_set(error, ERROR_UNMEASURABLE, "nothing can be measured: '%s' is unsupported: %s",
                             metric->name, metric->unsupported);
    return error_set(error, ERROR_UNMEASURABLE, "nothing can be measured here; 'pmuctl doctor' says why");
}

/* These are the last columns, so no other one moves. */
void columns_give_up_waits(const Choice *choice, Layout *layout)
{
    for (ValueId value = VALUE_CPU_WAIT; value <= VALUE_CPU_WAITS_100MS; value++) {
        int index = layout_find_column(layout, value_infos[value].name);
        Column *column = index < 0 ? NULL : &layout->columns.items[index];
        if (!column || column->unsupported)
            continue;
        if (strings_contain(&choice->files, column->name)) {
            column->unsupported = xstrdup("only the BPF backend measures it; 'pmuctl doctor' says whether that works");
            continue;
        }
        free(column->name);
        free(column->unit);
        ARRAY_REMOVE_AT(layout->columns, column);
    }
}

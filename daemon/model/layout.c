#include "model/layout.h"

#include "lib/nearest.h"
#include "lib/text.h"

static const char *const kind_names[] = {"software", "core", "uncore", "pressure", "cgroup_file", "value", NULL};

static ColumnKind column_kind_for(const ValueInfo *value)
{
    if (value->pressure)
        return COLUMN_PRESSURE;
    /* These stand in for events, so for a cgroup they are unsupported, as an event would be. */
    if (value->on_request && value->kinds == KIND_BIT(TARGET_CPU))
        return COLUMN_SOFTWARE;
    return value_scope(value) == SCOPE_CGROUP ? COLUMN_CGROUP_FILE : COLUMN_VALUE;
}

Column column_for_value(const ValueInfo *value)
{
    return (Column){.name = xstrdup(value->name),
                    .unit = xstrdup(value->unit),
                    .scale = 1,
                    .kind = column_kind_for(value),
                    .scope = value_scope(value),
                    .gauge = value->gauge};
}

KindSet column_kinds(const Column *column)
{
    if (column_is_event(column))
        return kinds_where(kind_has_events);
    /* The column itself says who had it when it was recorded, and the table adds who else has it. */
    int value = value_find(column->name);
    KindSet kinds = value >= 0 ? value_infos[value].kinds : 0;
    if (column->kind == COLUMN_PRESSURE)
        return kinds | KIND_BIT(TARGET_MACHINE) | KIND_BIT(TARGET_CGROUP);
    if (column->kind == COLUMN_CGROUP_FILE)
        return kinds | KIND_BIT(TARGET_CGROUP);
    return kinds | kinds_of_scope(column->scope);
}

Layout *layout_new(void)
{
    Layout *layout = xcalloc(1, sizeof(*layout));
    layout->references = 1;
    return layout;
}

Layout *layout_ref(Layout *layout)
{
    layout->references++;
    return layout;
}

void layout_unref(Layout *layout)
{
    if (!layout || --layout->references > 0)
        return;
    ARRAY_FOREACH (column, layout->columns) {
        free(column->name);
        free(column->unit);
        free(column->unsupported);
    }
    free(layout->columns.items);
    metrics_done(&layout->metrics);
    json_decref(layout->machine);
    free(layout->boot_id);
    free(layout);
}

int layout_find_column(const Layout *layout, const char *name)
{
    ARRAY_FOREACH (column, layout->columns)
        if (text_equal(column->name, name))
            return column - layout->columns.items;
    return -1;
}

json_t *layout_to_json(const Layout *layout)
{
    json_t *columns = json_array(), *metrics = json_array();
    ARRAY_FOREACH (column, layout->columns)
        json_array_append_new(columns, json_pack("{so so sf ss ss sb sb so}", "name", json_text(column->name), "unit",
                                                 json_text(column->unit), "scale", column->scale, "kind",
                                                 kind_names[column->kind], "scope", scope_names[column->scope], "gauge",
                                                 column->gauge, "hidden", column->hidden, "unsupported",
                                                 json_text(column->unsupported)));
    ARRAY_FOREACH (metric, layout->metrics)
        json_array_append_new(metrics,
                              json_pack("{so so so so so so ss sb}", "name", json_text(metric->name), "description",
                                        json_text(metric->description), "unit", json_text(metric->unit), "expression",
                                        json_text(metric->expression), "unsupported", json_text(metric->unsupported),
                                        "sets", json_from_strings(&metric->sets), "scope", scope_names[metric->scope],
                                        "hidden", metric->hidden));
    /* A deep copy, since jansson marks an object while it prints it and threads share this one. */
    return json_pack("{sb sI so so? so so}", "aside", layout->overlapping, "interval_ns",
                     (json_int_t)layout->interval_ns, "boot_id", json_text(layout->boot_id), "machine",
                     json_deep_copy(layout->machine), "columns", columns, "metrics", metrics);
}

/* A later release may have recorded kinds that this one does not know. Their columns and metrics get a scope that no
 * kind has, so that they have no rows. */
static Scope read_scope(const char *name)
{
    int scope = nearest_choose(name, scope_names, "scope", NULL);
    return scope < 0 ? SCOPE_REPEAT : scope;
}

static int add_column(Layout *layout, json_t *json, Error *error)
{
    const char *name, *unit, *kind_name, *scope_name;
    double scale;
    int r = json_read(json, error, "{ss ss sF ss ss}", "name", &name, "unit", &unit, "scale", &scale, "kind",
                      &kind_name, "scope", &scope_name);
    if (r < 0)
        return r;
    int kind = nearest_choose(kind_name, kind_names, "kind of column", error);
    if (kind < 0)
        return kind;
    ARRAY_PUSH(layout->columns, (Column){
                                    .name = xstrdup(name),
                                    .unit = xstrdup(unit),
                                    .scale = scale,
                                    .kind = kind,
                                    .scope = read_scope(scope_name),
                                    .gauge = json_get_bool(json, "gauge"),
                                    .hidden = json_get_bool(json, "hidden"),
                                    .unsupported = xstrdup(json_get_string(json, "unsupported")),
                                });
    return 0;
}

static int add_metric(Layout *layout, json_t *json, Error *error)
{
    const char *name, *unit, *scope_name;
    int r = json_read(json, error, "{ss ss ss}", "name", &name, "unit", &unit, "scope", &scope_name);
    if (r < 0)
        return r;
    Metric *metric = ARRAY_PUSH(layout->metrics, (Metric){
                                                     .name = xstrdup(name),
                                                     .description = xstrdup(json_get_string(json, "description")),
                                                     .unit = xstrdup(unit),
                                                     .expression = xstrdup(json_get_string(json, "expression")),
                                                     .unsupported = xstrdup(json_get_string(json, "unsupported")),
                                                     .scope = read_scope(scope_name),
                                                     .hidden = json_get_bool(json, "hidden"),
                                                 });
    return json_to_strings(json_object_get(json, "sets"), "sets", &metric->sets, error);
}

int layout_from_json(json_t *json, Layout **ret, Error *error)
{
    SCOPED(layout_unref) Layout *layout = layout_new();
    layout->interval_ns = json_get_integer(json, "interval_ns");
    layout->boot_id = xstrdup(json_get_string(json, "boot_id"));
    layout->overlapping = json_get_bool(json, "aside");
    layout->machine = json_incref(json_object_get(json, "machine"));

    json_t *columns = json_object_get(json, "columns"), *metrics = json_object_get(json, "metrics");
    if (layout->interval_ns <= 0 || json_array_size(columns) > LAYOUT_MAX_COLUMNS)
        return error_set(error, -EBADMSG, "a session's layout has no interval or too many columns");
    int r = 0;
    for (size_t i = 0; r == 0 && i < json_array_size(columns); i++)
        r = add_column(layout, json_array_get(columns, i), error);
    for (size_t i = 0; r == 0 && i < json_array_size(metrics); i++)
        r = add_metric(layout, json_array_get(metrics, i), error);
    if (r < 0)
        return -EBADMSG;
    *ret = STEAL(layout);
    return 0;
}

bool layout_has_processes(const Layout *layout)
{
    int column = layout_find_column(layout, value_infos[VALUE_MEMORY_RSS].name);
    return column >= 0 && !layout->columns.items[column].unsupported;
}

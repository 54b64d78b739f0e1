#include "client/formats/recorded.h"

#include "client/display/column_facts.h"
#include "client/select.h"
#include "client/session.h"
#include "lib/text.h"

int recorded_read(const Export *export, Recorded *ret, Error *error)
{
    json_t *shown = NULL;
    int r = export_show(export, &shown, error);
    if (r < 0)
        return r;
    const json_t *session = json_object_get(shown, "session"), *spec = json_object_get(session, "spec");
    Counted counted = session_counted(spec, session_is_command(session));
    *ret = (Recorded){
        .shown = shown,
        .name = json_get_string(session, "name"),
        .spec = spec,
        .machine = json_object_get(session_latest_layout(shown), "machine"),
        .layouts = json_object_get(shown, "layouts"),
        .has_cpus = counted.cpus,
        .has_cgroups = counted.cgroups,
    };
    return 0;
}

void recorded_done(Recorded *recorded)
{
    json_decref(recorded->shown);
}

int recorded_scope(const Recorded *recorded, const json_t *select, Scope *ret, Error *error)
{
    bool cgroups = json_object_get(select, "cgroups") || (recorded->has_cgroups && !recorded->has_cpus);
    *ret = cgroups ? SCOPE_CGROUP : SCOPE_SYSTEM;
    return select_read_scope(select, ret, error);
}

const json_t *recorded_column(const Recorded *recorded, const char *name)
{
    for (size_t i = json_array_size(recorded->layouts); i-- > 0;) {
        const json_t *columns = json_object_get(json_array_get(recorded->layouts, i), "columns");
        for (size_t j = 0; j < json_array_size(columns); j++)
            if (text_equal(json_get_string(json_array_get(columns, j), "name"), name))
                return json_array_get(columns, j);
    }
    return NULL;
}

bool column_is_event(const json_t *column)
{
    const char *kind = json_get_string(column, "kind"), *name = json_get_string(column, "name");
    if (column_is(name, TRAIT_NOT_PERF))
        return false;
    return text_equal(kind, "software") || text_equal(kind, "core") || text_equal(kind, "uncore");
}

json_t *recorded_events(const Recorded *recorded)
{
    json_t *events = json_array();
    for (size_t i = json_array_size(recorded->layouts); i-- > 0;) {
        const json_t *columns = json_object_get(json_array_get(recorded->layouts, i), "columns");
        for (size_t j = 0; j < json_array_size(columns); j++) {
            json_t *column = json_array_get(columns, j);
            const char *name = json_get_string(column, "name");
            bool spare = json_get_bool(column, "hidden") && name[event_name_length(name)];
            if (column_is_event(column) && !spare && recorded_column(recorded, name) == column)
                json_array_append(events, column);
        }
    }
    return events;
}

void select_cpus_and_boxes(json_t *select)
{
    select_set_scope(select, SCOPE_CPU);
    json_object_set_new(select, "boxes", json_true());
}

int target_cpu(const char *target)
{
    const char *at = strrchr(target, '@');
    return strtol(at ? at + 1 : target, NULL, 10);
}

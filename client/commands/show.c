#include "client/display/json.h"
#include "client/display/local_time.h"
#include "client/display/session_text.h"
#include "client/display/table.h"
#include "client/range.h"
#include "client/select.h"

#define MAX_OOM_KILLS_SHOWN 5

static void add_session(Table *table, const json_t *session)
{
    const char *reason = json_get_string(session, "reason");
    SCOPED(free) char *owner = session_owner_text(session), *targets = session_targets_text(session);
    table_add_field(table, "Session", "%s%s", json_get_string(session, "name"),
                    json_get_bool(session, "standing") ? " (standing)" : "");
    table_add_field(table, "State", "%s%s%s", json_get_string(session, "state"), reason ? ": " : "", reason ?: "");
    if (json_get_integer(session, "failed_runs") > 0)
        table_add_field(table, "Failed runs", "%lld; %s", json_get_integer(session, "failed_runs"),
                        json_get_string(session, "failure") ?: "their status was not 0");
    table_add_field(table, "Owner", "%s", owner);
    table_add_field(table, "Started", "%s", local_time_text(json_get_integer(session, "started_ns")).text);
    if (json_get_integer(session, "ended_ns"))
        table_add_field(table, "Ended", "%s", local_time_text(json_get_integer(session, "ended_ns")).text);
    table_add_field(table, "Targets", "%s", targets);
    table_add_field(table, "Backend", "%s", json_get_string(session, "backend") ?: "perf");
    table_add_field(table, "Interval", "%s", session_interval_text(session).text);
    if (json_is_integer(json_object_get(session, "ticks")))
        table_add_field(table, "Ticks", "%lld, %lld late", json_get_integer(session, "ticks"),
                        json_get_integer(session, "late_ticks"));
    if (json_get_string(session, "phase"))
        table_add_field(table, "Phase", "%s", json_get_string(session, "phase"));
}

static void add_names(Table *table, const char *heading, const json_t *items, bool unsupported)
{
    SCOPED(strings_done) Strings names = {0};
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        if (!json_get_bool(item, "hidden") && (json_get_string(item, "unsupported") != NULL) == unsupported)
            strings_add(&names, json_get_string(item, "name") ?: "");
    }
    SCOPED(free) char *list = strings_join(&names, ", ");
    if (names.count > 0)
        table_add_field(table, heading, "%s", list);
}

static void add_tunables(Table *table, const json_t *tunables)
{
    SCOPED(strings_done) Strings parts = {0};
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)tunables, name, value)
        if (json_is_integer(value))
            strings_add_unique(&parts, "%s %lld", name, json_integer_value(value));
    /* A server has a hundred PMUs, nearly all alike. */
    json_object_foreach (json_object_get(tunables, "mux_interval_ms"), name, value)
        strings_add_unique(&parts, "mux interval %lldms", json_integer_value(value));
    SCOPED(free) char *list = strings_join(&parts, ", ");
    table_add_field(table, "Tunables", "%s", list);
}

static void add_machine(Table *table, const json_t *machine)
{
    table_add_field(table, "Host", "%s, Linux %s%s", json_get_string(machine, "hostname"),
                    json_get_string(machine, "kernel"), json_get_bool(machine, "virtual") ? ", virtual" : "");
    table_add_field(table, "Model", "%s (%s)", json_get_string(machine, "model"), json_get_string(machine, "cpuid"));
    SCOPED(free) char *topology = machine_topology_text(machine);
    table_add_field(table, "Topology", "%s", topology);
    if (json_get_integer(machine, "tsc_hz"))
        table_add_field(table, "TSC", "%.1f MHz", json_get_integer(machine, "tsc_hz") / 1e6);
    add_tunables(table, json_object_get(machine, "tunables"));
}

/* With no name, it is a session that ran at the time in question. */
static int show_session(const Invocation *invocation, json_t **ret, Error *error)
{
    SCOPED(free) char *name = NULL;
    SCOPED(json_decref) json_t *select = NULL;
    int r = range_resolve(invocation, invocation_session(invocation, 0), (SessionCriteria){0}, &name, error);
    if (r == 0 && range_option_given(invocation->options))
        r = select_from_options(invocation->options, &select, error);
    if (r < 0)
        return r;
    return session_show_for(invocation->client, name, (SessionCriteria){.select = select}, ret, error);
}

static json_t *marks_within(const json_t *marks, RangeBounds bounds)
{
    json_t *kept = json_array(), *mark;
    size_t i;
    json_array_foreach (marks, i, mark)
        if (json_get_integer(mark, "time_ns") >= bounds.since_ns &&
            json_get_integer(mark, "time_ns") <= bounds.until_ns)
            json_array_append(kept, mark);
    return kept;
}

static int run_show(const Invocation *invocation, Error *error)
{
    SCOPED(json_decref) json_t *reply = NULL;
    RangeBounds bounds = {0};
    int r = show_session(invocation, &reply, error);
    if (r == 0)
        r = range_bounds(invocation->options, reply, &bounds, error);
    if (r < 0)
        return r;
    json_t *session = json_object_get(reply, "session");
    SCOPED(json_decref) json_t *marks = marks_within(json_object_get(reply, "marks"), bounds);
    json_t *latest = session_latest_layout(reply);
    SCOPED(json_decref) json_t *kills = NULL;
    r = session_oom_kills(invocation->client, json_get_string(session, "name"), bounds.since_ns, bounds.until_ns,
                          MAX_OOM_KILLS_SHOWN, &kills, error);
    if (r < 0)
        return r;
    if (invocation->json) {
        json_object_set(session, "oom_kills", kills);
        json_object_update_missing(session, latest);
        json_object_set(session, "marks", marks);
        print_json(session);
        return 0;
    }

    SCOPED(table_free) Table *table = table_new("ll");
    add_session(table, session);
    add_names(table, "Events", json_object_get(latest, "columns"), /* unsupported */ false);
    add_names(table, "Metrics", json_object_get(latest, "metrics"), /* unsupported */ false);
    add_names(table, "Unsupported", json_object_get(latest, "columns"), /* unsupported */ true);
    add_names(table, "Unsupported", json_object_get(latest, "metrics"), /* unsupported */ true);
    if (json_is_object(json_object_get(latest, "machine")))
        add_machine(table, json_object_get(latest, "machine"));
    size_t i;
    json_t *item;
    json_array_foreach (json_object_get(session, "notes"), i, item)
        table_add_field(table, "Note", "%s", json_string_value(item));
    json_array_foreach (marks, i, item)
        table_add_field(table, "Mark", "%s  %s", local_time_text(json_get_integer(item, "time_ns")).text,
                        json_get_string(item, "text"));
    json_array_foreach (kills, i, item)
        table_add_field(table, "OOM kill", "%s  %s", local_time_text(json_get_integer(item, "time_ns")).text,
                        json_get_string(item, "text"));
    table_print(table, stdout);
    return 0;
}

static const Command command_show = {
    .name = "show",
    .usage = "[NAME]",
    .summary = "Show what a session measures and on which machine, with its marks and OOM kills",
    .examples = "pmuctl show\npmuctl show system --json\npmuctl show --at 'yesterday 03:10' --window 1h",
    .max_arguments = 1,
    .options = {range_options},
    .private_use = PRIVATE_READS,
    .run = run_show,
};
REGISTER_COMMAND(command_show);

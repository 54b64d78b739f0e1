#include "client/client.h"
#include "client/display/json.h"
#include "client/display/local_time.h"
#include "client/display/quantity.h"
#include "client/display/table.h"
#include "lib/clock.h"
#include "lib/number.h"

static void add_history(Table *table, const json_t *store, const char *key, const char *what)
{
    int64_t oldest = json_get_integer(store, key);
    if (oldest)
        table_add_field(table, "History", "%s of %s, since %s",
                        quantity_format_age(clock_ns(CLOCK_REALTIME) - oldest).text, what,
                        local_time_text(oldest).text);
}

static void add_damage(Table *table, const json_t *store)
{
    const json_t *times = json_object_get(store, "lost");
    for (size_t i = 0; i < json_array_size(times); i++) {
        const json_t *lost = json_array_get(times, i);
        table_add_field(table, "Lost", "%s from %s to %s, to damage in the store%s", json_get_string(lost, "session"),
                        local_time_text(json_get_integer(lost, "since_ns")).text,
                        local_time_text(json_get_integer(lost, "until_ns")).text,
                        json_get_bool(lost, "rollups_left") ? "; its one-minute rollups are left" : "");
    }
    if (json_get_integer(store, "lost_records") > 0)
        table_add_field(table, "Lost", "%lld sessions, marks or parts of profiles, to damage in the store",
                        json_get_integer(store, "lost_records"));
    if (json_get_integer(store, "lost_before_ns") > 0)
        table_add_field(table, "Lost", "all history before %s, to damage in the store",
                        local_time_text(json_get_integer(store, "lost_before_ns")).text);
    if (json_get_string(store, "set_aside"))
        table_add_field(table, "Note", "a corrupt store was moved to %s; %s", json_get_string(store, "set_aside"),
                        json_get_bool(store, "salvaging") ? "keep it, as history is still read from it"
                                                          : "pmud no longer needs it");
}

static void add_store(Table *table, const json_t *store)
{
    int64_t cap = json_get_integer(store, "max_bytes");
    table_add_field(table, "Store", "%s, %s%s%s; sessions that users started hold %s", json_get_string(store, "path"),
                    size_format(json_get_integer(store, "bytes")).text, cap ? " of " : "",
                    cap ? size_format(cap).text : "", size_format(json_get_integer(store, "user_bytes")).text);
    add_history(table, store, "oldest_full_ns", "every interval");
    add_history(table, store, "oldest_rollup_ns", "one-minute rollups");
    if (json_get_integer(store, "dropped_frames") > 0 || json_get_integer(store, "dropped_marks") > 0)
        table_add_field(table, "Dropped", "%lld intervals and %lld marks, from %s to %s",
                        json_get_integer(store, "dropped_frames"), json_get_integer(store, "dropped_marks"),
                        local_time_text(json_get_integer(store, "dropped_since_ns")).text,
                        local_time_text(json_get_integer(store, "dropped_until_ns")).text);
    if (json_get_integer(store, "volume_max_bytes") > 0)
        table_add_field(table, "Note", "the store's volume has room for only %s of it",
                        size_format(json_get_integer(store, "volume_max_bytes")).text);
    add_damage(table, store);
}

static void add_session(Table *table, const json_t *session)
{
    const char *name = json_get_string(session, "name"), *reason = json_get_string(session, "fallback_reason");
    table_add_field(table, "Session", "%s: %s, %lld ticks, %lld late", name, json_get_string(session, "state"),
                    json_get_integer(session, "ticks"), json_get_integer(session, "late_ticks"));
    if (reason)
        table_add_field(table, "Fallback", "%s counts cgroups with perf events, which cost more than BPF: %s", name,
                        reason);
}

static void print_status(const json_t *status)
{
    SCOPED(table_free) Table *table = table_new("ll");
    int64_t uptime = json_get_integer(status, "uptime_ns");
    table_add_field(table, "Daemon", "pmud %s, pid %lld, up %s", json_get_string(status, "version"),
                    json_get_integer(status, "pid"), quantity_format_age(uptime).text);
    table_add_field(table, "Cost", "%.2f%% of a CPU since it started, %s of memory, %lld descriptors",
                    100.0 * json_get_integer(status, "cpu_ns") / MAX(uptime, 1),
                    size_format(json_get_integer(status, "resident_bytes")).text,
                    json_get_integer(status, "descriptors"));
    if (json_is_object(json_object_get(status, "store")))
        add_store(table, json_object_get(status, "store"));
    size_t i;
    json_t *item;
    json_array_foreach (json_object_get(status, "sessions"), i, item)
        add_session(table, item);
    if (i == 0)
        table_add_field(table, "Sessions", "none is running");
    json_array_foreach (json_object_get(status, "tunables"), i, item)
        table_add_field(table, "Changed", "%s from %lld to %lld", json_get_string(item, "path"),
                        json_get_integer(item, "original"), json_get_integer(item, "value"));
    json_array_foreach (json_object_get(status, "problems"), i, item)
        table_add_field(table, "Problem", "%s", json_string_value(item));
    table_print(table, stdout);
}

static int run_status(const Invocation *invocation, Error *error)
{
    SCOPED(json_decref) json_t *status = NULL;
    int r = client_call(invocation->client, "Status", NULL, &status, error);
    if (r < 0)
        return r;
    json_t *problems = json_object_get(status, "problems");
    /* Only the service has a cap. A private pmud that stands in for it must not pass for a healthy recorder. */
    bool is_service = json_get_integer(json_object_get(status, "store"), "max_bytes") > 0;
    if (!is_service && !json_get_string(invocation->options, "db"))
        json_array_append_new(problems, json_string("the service is not running, or does not serve you; this is the "
                                                    "status of a private pmud on your own store"));
    if (invocation->json)
        print_json(status);
    else
        print_status(status);

    size_t count = json_array_size(problems);
    if (count == 0)
        return 0;
    fflush(stdout);
    return error_set(error, -EIO, "pmud has %zu problem%s", count, count == 1 ? "" : "s");
}

static const Command command_status = {
    .name = "status",
    .summary = "Show the daemon's health, its own cost and how much history it holds; exit with 1 on a problem",
    .examples = "pmuctl status\npmuctl status --json",
    .private_use = PRIVATE_READS,
    .run = run_status,
};
REGISTER_COMMAND(command_status);

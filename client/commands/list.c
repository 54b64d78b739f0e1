#include "client/client.h"
#include "client/display/json.h"
#include "client/display/quantity.h"
#include "client/display/session_text.h"
#include "client/display/table.h"
#include "client/range.h"
#include "lib/timestamp.h"

static int64_t end_of(const json_t *session)
{
    return json_get_integer(session, "ended_ns") ?: clock_ns(CLOCK_REALTIME);
}

static json_t *sessions_within(const json_t *sessions, RangeBounds bounds)
{
    json_t *kept = json_array(), *session;
    size_t i;
    json_array_foreach (sessions, i, session)
        if (json_get_integer(session, "started_ns") <= bounds.until_ns && end_of(session) >= bounds.since_ns)
            json_array_append(kept, session);
    return kept;
}

static void add_row(Table *table, const json_t *session)
{
    int64_t started = json_get_integer(session, "started_ns");
    SCOPED(free) char *owner = session_owner_text(session), *targets = session_targets_text(session);
    table_add(table, "%s", json_get_string(session, "name"));
    table_add(table, "%s", json_get_string(session, "state"));
    table_add(table, "%s", json_get_bool(session, "standing") ? "standing" : owner);
    table_add(table, "%.*s", (int)strlen("YYYY-MM-DD HH:MM"), timestamp_format_local(started).text);
    table_add(table, "%s", quantity_format_age(end_of(session) - started).text);
    table_add(table, "%s", session_interval_text(session).text);
    table_add(table, "%s", targets);
}

static int run_list(const Invocation *invocation, Error *error)
{
    SCOPED(json_decref) json_t *reply = NULL;
    RangeBounds bounds = {0};
    int r = range_bounds(invocation->options, /* shown */ NULL, &bounds, error);
    if (r == 0)
        r = client_call(invocation->client, "List", NULL, &reply, error);
    if (r < 0)
        return r;
    SCOPED(json_decref) json_t *sessions = sessions_within(json_object_get(reply, "sessions"), bounds);
    if (invocation->json) {
        print_json(sessions);
        return 0;
    }
    SCOPED(table_free) Table *table = table_new("llllrrl");
    table_add_texts(table, "NAME", "STATE", "OWNER", "STARTED", "LENGTH", "EVERY", "TARGETS");
    for (size_t i = 0; i < json_array_size(sessions); i++)
        add_row(table, json_array_get(sessions, i));
    table_print(table, stdout);
    return 0;
}

static const Command command_list = {
    .name = "list",
    .summary = "List the sessions, oldest first",
    .examples = "pmuctl list\npmuctl list --at 'yesterday 03:10'\npmuctl --db copy.db list --json",
    .options = {range_options},
    .private_use = PRIVATE_READS,
    .run = run_list,
};
REGISTER_COMMAND(command_list);

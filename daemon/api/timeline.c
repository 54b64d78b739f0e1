/* io.pmud.Timeline. */
#include "views/timeline.h"
#include "api/long_list.h"
#include "api/session_choice.h"
#include "lib/nearest.h"

static int read_kinds(const json_t *array, uint32_t *kinds, Error *error)
{
    SCOPED(strings_done) Strings names = {0};
    int r = json_to_strings(array, "kinds", &names, error);
    if (r < 0)
        return r;
    ARRAY_FOREACH (name, names) {
        int kind = nearest_choose(*name, timeline_kind_names, "kind of entry", error);
        if (kind < 0)
            return kind;
        *kinds |= 1U << kind;
    }
    return 0;
}

static int run_timeline(Call *call, Error *error)
{
    const char *name = json_get_string(call->parameters, "session");
    json_int_t since_ns = json_get_integer_or(call->parameters, "since_ns", INT64_MIN);
    json_int_t until_ns = json_get_integer_or(call->parameters, "until_ns", INT64_MAX);
    json_int_t latest = json_get_integer(call->parameters, "latest");
    if (until_ns < since_ns)
        return error_set(error, ERROR_USAGE, "'until_ns' is before 'since_ns'");
    if (json_object_get(call->parameters, "latest") && (latest < 1 || latest > MAX_TIMELINE_ENTRIES))
        return error_set(error, ERROR_USAGE, "'latest' must be from 1 to %d", MAX_TIMELINE_ENTRIES);

    TimelineSearch search = {.since_ns = since_ns, .until_ns = until_ns, .latest = latest};
    SCOPED(session_record_done) SessionRecord session = {0};
    int r = read_kinds(json_object_get(call->parameters, "kinds"), &search.kinds, error);
    if (r == 0)
        r = call_find_session(call, name, (SessionNeed){.among = AMONG_ALL}, &session, /* notes */ NULL, error);
    if (r < 0)
        return r;
    search.session = session.id;
    store_sync(call->daemon->store, NULL); /* On a full disk, what is stored is still worth showing. */
    SCOPED(long_list_done) LongList list = {.call = call, .session = session.name, .member = "entries"};
    r = timeline_list(call->daemon->store, search, long_list_add, &list, error);
    if (r < 0)
        return r;
    return long_list_finish(&list, NULL, error);
}

static const Method timeline_method = {
    .name = "io.pmud.Timeline", .needs_store = true, .effort = EFFORT_ANSWER, .run = run_timeline};
REGISTER_METHOD(timeline_method);

/* The methods that describe sessions and the daemon. */
#include "api/session_choice.h"
#include "host/process.h"
#include "lib/clock.h"
#include "store/health.h"

#define PART_BYTES (64 << 10)

static SessionRecords list_briefly(const DaemonContext *daemon)
{
    SessionRecords records = {0};
    if (daemon->store)
        store_list_sessions(daemon->store, &records);
    return records;
}

/* Returns JSON, or NULL if it has been deleted since. */
static char *describe(const DaemonContext *daemon, const SessionRecord *brief)
{
    SCOPED(session_record_done) SessionRecord record = {0};
    if (!store_get_session(daemon->store, brief->id, &record))
        return NULL;
    SCOPED(json_decref) json_t *session = sessions_describe(daemon->sessions, &record);
    return json_dumps(session, JSON_COMPACT);
}

/* Replies with the members of `others`, and then the sessions. These can be too many and too large to hold for a caller
 * who does not read, so they go in parts. */
static int reply_with_sessions(Call *call, const json_t *others, bool only_live)
{
    SCOPED(free) char *members = json_dumps(others, JSON_COMPACT | JSON_EMBED);
    if (!members)
        return -EINVAL;
    SCOPED(session_records_done) SessionRecords records = list_briefly(call->daemon);
    SCOPED(buffer_done) Buffer part = {0};
    buffer_add(&part, "{");
    buffer_add(&part, members);
    buffer_add(&part, *members ? ",\"sessions\":[" : "\"sessions\":[");
    bool first = true;
    const char *separator = "";
    int r = 0;
    for (size_t i = 0; r == 0 && i < records.count; i++) {
        const SessionRecord *record = &records.items[i];
        char *text = !only_live || session_is_live(record->state) ? describe(call->daemon, record) : NULL;
        if (!text)
            continue;
        buffer_add(&part, separator);
        separator = ",";
        buffer_add(&part, text);
        free(text);
        if (part.count >= PART_BYTES) {
            r = call_reply_part(call, &part, first, /* last */ false);
            first = false;
            part.count = 0;
        }
    }
    buffer_add(&part, "]}");
    if (r < 0)
        return r;
    return call_reply_part(call, &part, first, /* last */ true);
}

static int list(Call *call, Error *error)
{
    (void)error;
    SCOPED(json_decref) json_t *nothing = json_object();
    return reply_with_sessions(call, nothing, /* only_live */ false);
}

static int find_shown(Call *call, SessionRecord *ret, Strings *notes, Error *error)
{
    const char *name = json_get_string(call->parameters, "session");
    bool running = json_get_bool(call->parameters, "running"), profile = json_get_bool(call->parameters, "profile");
    SCOPED(selection_done) Selection selection = {0};
    int r = selection_from_json(json_object_get(call->parameters, "select"), &selection, error);
    if (r < 0)
        return r;
    SessionNeed need = {.among = AMONG_ALL, .selection = &selection, .announce = selection.since || selection.until};
    if (running || profile)
        need.among = running ? AMONG_LIVE : AMONG_PROFILED;
    return call_find_session(call, name, need, ret, notes, error);
}

static int show(Call *call, Error *error)
{
    const DaemonContext *daemon = call->daemon;
    SCOPED(session_record_done) SessionRecord record = {0};
    SCOPED(strings_done) Strings notes = {0};
    int r = find_shown(call, &record, &notes, error);
    if (r < 0)
        return r;

    store_sync(daemon->store, NULL); /* On a full disk, what is stored is still worth showing. */
    SCOPED(layouts_done) Layouts layouts = {0};
    SCOPED(marks_done) Marks marks = {0};
    r = store_list_layouts(daemon->store, record.id, &layouts, error);
    if (r == 0)
        r = store_list_marks(daemon->store, record.id, &marks, error);
    if (r < 0)
        return r;

    json_t *layout_array = json_array(), *mark_array = json_array();
    ARRAY_FOREACH (layout, layouts)
        json_array_append_new(layout_array, layout_to_json(*layout));
    ARRAY_FOREACH (mark, marks)
        json_array_append_new(mark_array, json_pack("{sI sI so}", "time_ns", (json_int_t)mark->wall_ns, "monotonic_ns",
                                                    (json_int_t)mark->monotonic_ns, "text", json_text(mark->text)));
    return call_reply(call,
                      json_pack("{so so so so}", "session", sessions_describe(daemon->sessions, &record), "layouts",
                                layout_array, "marks", mark_array, "notes", json_from_strings(&notes)));
}

static int status(Call *call, Error *error)
{
    (void)error;
    const DaemonContext *daemon = call->daemon;
    ProcessCost cost = process_own_cost();
    SCOPED(json_decref)
    json_t *facts = json_pack("{ss si sI sI sI sI so so?}", "version", PACKAGE_VERSION, "pid", getpid(), "uptime_ns",
                              (json_int_t)(clock_ns(CLOCK_MONOTONIC) - daemon->started_ns), "cpu_ns",
                              (json_int_t)cost.cpu_ns, "resident_bytes", (json_int_t)cost.resident_bytes, "descriptors",
                              (json_int_t)cost.descriptors, "tunables", tunables_changed(daemon->tunables), "store",
                              daemon->store ? store_status(daemon->store) : NULL);
    SCOPED(health_report_done) HealthReport report = {0};
    if (daemon->health)
        report = health_check(daemon->health);
    /* store_check() knows only of writing. A store that cannot be read shows up in store_status(). */
    const char *of_store = json_get_string(json_object_get(facts, "store"), "problem");
    if (of_store && store_check(daemon->store, NULL) == 0)
        strings_add_unique(&report.problems, "the store has failed: %s", of_store);
    json_object_set_new(facts, "problems", json_from_strings(&report.problems));
    return reply_with_sessions(call, facts, /* only_live */ true);
}

static const Method method_list = {.name = "io.pmud.List", .effort = EFFORT_REPORT, .run = list};
static const Method method_show = {.name = "io.pmud.Show", .needs_store = true, .effort = EFFORT_ANSWER, .run = show};
static const Method method_status = {.name = "io.pmud.Status", .effort = EFFORT_REPORT, .run = status};
REGISTER_METHOD(method_list);
REGISTER_METHOD(method_show);
REGISTER_METHOD(method_status);

#include "client/top/origin.h"

#include "client/display/column_facts.h"
#include "client/range.h"
#include "client/rows.h"
#include "client/select.h"
#include "client/session.h"
#include "lib/clock.h"
#include "lib/text.h"
#include "proto/spec.h"

#define CGROUP_SEARCH_NS NS_PER_HOUR
#define TASK_SCOPES (SCOPE_BIT(SCOPE_COMMAND) | SCOPE_BIT(SCOPE_PROCESS))

const Scope view_scopes[] = {SCOPE_SYSTEM,  SCOPE_SOCKET,  SCOPE_CPU,  SCOPE_CGROUP,   SCOPE_PID,
                             SCOPE_PROCESS, SCOPE_COMMAND, SCOPE_DISK, SCOPE_INTERFACE};

/* `further` has the scopes that the spec alone does not tell. */
static void find_views(Origin *origin, bool command, ScopeSet further)
{
    Counted counted = session_counted(origin->spec, command);
    /* By itself, --processes is for all cgroups, and not for the machine. */
    if (json_get_bool(origin->spec, "processes") && !counted.cgroups) {
        counted.cpus = spec_named(origin->spec).cpus;
        counted.cgroups = true;
    }
    for (TopView view = 0; view < VIEW_COUNT; view++) {
        Scope scope = view_scopes[view];
        origin->has_view[view] = (counted.cpus && scope_divides_machine(scope)) || further & SCOPE_BIT(scope);
    }
    origin->has_view[VIEW_CGROUPS] = counted.cgroups;
    origin->has_view[VIEW_PIDS] = counted.processes;
}

/* Whether Live would have a session to follow. */
static int find_running(Client *client, bool *ret, Error *error)
{
    SCOPED(json_decref) json_t *reply = NULL;
    int r = client_call(client, "List", NULL, &reply, error);
    const json_t *sessions = json_object_get(reply, "sessions");
    for (size_t i = 0; i < json_array_size(sessions); i++) {
        const json_t *session = json_array_get(sessions, i);
        bool own = !json_get_bool(session, "standing") && json_get_integer(session, "owner") == geteuid();
        *ret |= session_is_running(session) && (own || text_equal(json_get_string(session, "name"), STANDING_SESSION));
    }
    return r;
}

/* With no name, it is a session that has the view of --by at the time in question. */
static int show_session(Client *client, const char *name, const json_t *options, json_t **ret, Error *error)
{
    const char *at = range_moment(options);
    SCOPED(json_decref) json_t *select = NULL;
    int r = 0;
    if (!name)
        r = select_moment(at ?: "now", &select, error);
    if (r < 0)
        return r;
    for (TopView view = 0; select && view < VIEW_COUNT; view++)
        if (text_equal(json_get_string(options, "by"), scope_names[view_scopes[view]]))
            json_object_set(select, "by", json_object_get(options, "by"));
    if (select)
        json_object_set(select, "cgroups", json_object_get(options, "cgroup"));
    SessionCriteria need = {.select = select, .running = !at && !json_object_get(options, "db")};
    return session_show_for(client, name, need, ret, error);
}

static int take_end(void *context, const RecordBatch *batch, Error *error)
{
    (void)error;
    int64_t *end_ns = context;
    for (size_t i = 0; i < batch->record_count; i++)
        *end_ns = MAX(*end_ns, batch->records[i].time_ns);
    return 0;
}

/* A session that was cut short has no end on record. */
static int find_end(Origin *origin, Error *error)
{
    origin->last_ns = origin->first_ns;
    SCOPED(json_decref) json_t *everything = json_pack("{ss}", "step", "all");
    select_set_scope(everything, SCOPE_SYSTEM);
    return rows_query(origin->client, origin->session, everything, take_end, &origin->last_ns, error);
}

/* --at by itself only says where to begin. */
static int narrow_time(const json_t *options, const json_t *shown, Origin *origin, Error *error)
{
    RangeBounds bounds = {0};
    int r = range_bounds(options, shown, &bounds, error);
    if (r < 0 || (json_object_get(options, "at") && !json_object_get(options, "window")))
        return r;
    if (bounds.until_ns < origin->first_ns || (bounds.since_ns > origin->last_ns && !origin->running))
        return error_set(error, ERROR_USAGE, "session '%s' did not run at that time; see 'pmuctl show'",
                         origin->session);
    origin->running &= bounds.until_ns >= origin->last_ns;
    origin->last_ns = MIN(origin->last_ns, bounds.until_ns);
    origin->starts_later = bounds.since_ns > origin->first_ns;
    origin->first_ns = MIN(MAX(origin->first_ns, bounds.since_ns), origin->last_ns);
    return 0;
}

static int take_paths(void *context, const RecordBatch *batch, Error *error)
{
    (void)error;
    for (size_t i = 0; i < batch->record_count; i++)
        strings_add(context, batch->records[i].target);
    return 0;
}

/* Only pmud knows all the names of a cgroup. It looks an hour to either side of where top begins. */
static int find_cgroups(const json_t *options, const json_t *shown, Origin *origin, Error *error)
{
    int64_t at_ns = origin->starts_later ? origin->first_ns : origin->last_ns;
    int r = 0;
    if (json_object_get(options, "at"))
        r = select_find_moment(json_object_get(shown, "marks"), json_get_string(options, "at"), &at_ns, error);
    if (r < 0)
        return r;
    at_ns = MIN(MAX(at_ns, origin->first_ns), origin->last_ns);
    SCOPED(free) char *since = select_time_text(at_ns - CGROUP_SEARCH_NS);
    SCOPED(free) char *until = select_time_text(at_ns + CGROUP_SEARCH_NS);
    SCOPED(json_decref)
    json_t *select = json_pack("{ss ss ss sO}", "since", since, "until", until, "step", "all", "cgroups",
                               json_object_get(options, "cgroup"));
    SCOPED(note_list_done) NoteList notes = {0};
    r = rows_query_noting(origin->client, origin->session, select, &notes, take_paths, &origin->cgroups, error);
    if (r == 0 && origin->cgroups.count == 0)
        return error_set(error, ERROR_UNKNOWN_NAME, "session '%s' has no such cgroup within an hour of that time",
                         origin->session);
    return r;
}

/* With --db no session runs, though the file may say that one did when it was copied. */
static int open_session(Client *client, const char *name, const json_t *options, Origin *origin, Error *error)
{
    SCOPED(json_decref) json_t *reply = NULL;
    int r = show_session(client, name, options, &reply, error);
    if (r < 0)
        return r;
    const json_t *session = json_object_get(reply, "session");
    origin->session = xstrdup(json_get_string(session, "name"));
    origin->spec = json_incref(json_object_get(session, "spec"));
    origin->marks = json_incref(json_object_get(reply, "marks"));
    origin->work_column = xstrdup(layout_work_column(session_latest_layout(reply), /* own */ false));
    origin->running = !json_object_get(options, "db") && session_is_running(session);
    origin->interval_ns = MIN(MAX(json_get_integer(session, "interval_ns"), 0), NS_PER_DAY) ?: NS_PER_S;
    origin->step_ns = MAX(origin->interval_ns, origin->running ? NS_PER_S : 0);
    origin->first_ns = json_get_integer(session, "started_ns");
    origin->last_ns = origin->running ? clock_ns(CLOCK_REALTIME) : json_get_integer(session, "ended_ns");
    find_views(origin, session_is_command(session),
               select_device_scopes(NULL, reply) | (session_ever_had_processes(reply) ? TASK_SCOPES : 0));
    if (!origin->running) /* Otherwise Live brings them. */
        print_notes(json_object_get(session, "notes"));
    if (origin->last_ns <= 0)
        r = find_end(origin, error);
    if (r == 0)
        r = narrow_time(options, reply, origin, error);
    if (r == 0 && json_object_get(options, "cgroup"))
        r = find_cgroups(options, reply, origin, error);
    return r;
}

static int plan_counting(const json_t *options, Origin *origin, Error *error)
{
    int r = spec_from_options(options, &origin->spec, error);
    if (r < 0)
        return r;
    json_t *spec = origin->spec;
    Counted named = spec_named(spec);
    if (!named.cpus && !named.cgroups && !named.processes) {
        json_object_set_new(spec, "system", json_true());
        json_object_set_new(spec, "all_cgroups", json_true());
    }
    if (spec_named(spec).cgroups)
        json_object_set_new(spec, "processes", json_true());
    origin->running = true;
    origin->interval_ns = json_get_integer(spec, "interval_ns") ?: NS_PER_S;
    origin->step_ns = origin->interval_ns;
    ScopeSet devices = json_get_bool(spec, "system") ? SCOPE_BIT(SCOPE_DISK) | SCOPE_BIT(SCOPE_INTERFACE) : 0;
    find_views(origin, /* command */ false, devices | (json_get_bool(spec, "processes") ? TASK_SCOPES : 0));
    return 0;
}

/* Of what is stored, --cgroup selects a part. */
static const char *find_spec_option(const json_t *options, bool stored)
{
    for (const Option *option = spec_options; option->name; option++)
        if (json_object_get(options, option->name) && !(stored && text_equal(option->name, "cgroup")))
            return option->name;
    return NULL;
}

static int choose(const Invocation *invocation, Origin *origin, Error *error)
{
    const json_t *options = invocation->options;
    const char *name = invocation_session(invocation, 0);
    bool past = json_object_get(options, "db") || range_option_given(options);
    const char *afresh = find_spec_option(options, past || invocation->argument_count > 0);
    if (afresh && (past || invocation->argument_count > 0))
        return error_set(error, ERROR_USAGE, "--%s is for counting afresh, so it does not go with %s", afresh,
                         past ? "--db or a time" : "a session's name");

    int r = client_connect(invocation->client, !afresh && (name || past) ? PRIVATE_READS : PRIVATE_NO_STORE, error);
    bool running = false;
    if (r >= 0 && !afresh && !name && !past)
        r = find_running(invocation->client, &running, error);
    if (r < 0)
        return r;
    if (afresh || !(name || running || past))
        return plan_counting(options, origin, error);
    return open_session(invocation->client, name, options, origin, error);
}

int origin_choose(const Invocation *invocation, Origin *origin, Error *error)
{
    origin->client = invocation->client;
    int r = choose(invocation, origin, error);
    origin->step_ns = MAX(json_get_integer(invocation->options, "step") ?: origin->step_ns, origin->interval_ns);
    return r;
}

void origin_update_marks(Origin *origin)
{
    SCOPED(json_decref) json_t *reply = NULL;
    Error ignored;
    if (!origin->session || !origin->running)
        return;
    int r = session_show(origin->client, origin->session, &reply, &ignored);
    if (r < 0)
        return;
    json_decref(origin->marks);
    origin->marks = json_incref(json_object_get(reply, "marks"));
}

void origin_done(Origin *origin)
{
    free(origin->session);
    free(origin->work_column);
    strings_done(&origin->cgroups);
    json_decref(origin->spec);
    json_decref(origin->marks);
}

/* io.pmud.Query and io.pmud.Live. */
#include "api/reply_writer.h"
#include "api/session_choice.h"
#include "events/builtin.h"
#include "metrics/catalog.h"
#include "model/values.h"
#include "query/live.h"
#include "query/query.h"

/* It leaves vendors' tables out, which would have to be loaded. */
static bool name_exists(const void *catalog, const char *name, bool metric)
{
    const MetricCatalog *metrics = catalog;
    if (!metric)
        return value_find(name) >= 0 || builtin_find(name, &(Builtin){0});
    ARRAY_FOREACH (info, metrics->metrics)
        if (metric_info_in_set(info, name))
            return true;
    return metric_catalog_find(metrics, name);
}

static int read_selection(const Call *call, json_t *select, Selection *ret, Error *error)
{
    int r = selection_from_json(select, ret, error);
    ret->name_exists = name_exists;
    ret->name_context = call->daemon->metrics;
    return r;
}

static int run_query(Call *call, Error *error)
{
    const char *name = json_get_string(call->parameters, "session");
    SCOPED(selection_done) Selection selection = {0};
    SCOPED(session_record_done) SessionRecord session = {0};
    SCOPED(strings_done) Strings notes = {0};
    int r = read_selection(call, json_object_get(call->parameters, "select"), &selection, error);
    if (r == 0)
        r = call_find_session(call, name, (SessionNeed){.among = AMONG_ALL, .selection = &selection, .announce = true},
                              &session, &notes, error);
    if (r < 0)
        return r;
    if (selection.summary && selection.step_ns == STEP_ALL)
        return error_set(error, ERROR_USAGE, "a summary compares steps, and --step all leaves only one");
    ReplyWriter reply_writer = reply_writer_for(call);
    return query_run(call->daemon->store, &session, &selection, &notes, &reply_writer, error);
}

static const Method query_method = {
    .name = "io.pmud.Query", .needs_store = true, .effort = EFFORT_ANSWER, .run = run_query};
REGISTER_METHOD(query_method);

typedef struct {
    FrameQueue *frame_queue;
    const Call *call;
} FollowContext;

static int next_frame(void *context, Frame **ret, Error *error)
{
    const FollowContext *following = context;
    call_release_cpu(following->call);
    int r = frame_queue_next(following->frame_queue, following->call->socket, ret, error);
    call_acquire_cpu(following->call);
    return r;
}

/* Leaves `ret` empty if no such session is running. Following then says why, or counts for the caller alone. */
static void find_followed(Call *call, const char *name, Selection selection, SessionRecord *ret, Strings *notes)
{
    /* One that is paused has nothing for now. */
    selection.since = selection.since ?: (char *)"now";
    selection.until = NULL;
    SessionNeed need = {.among = AMONG_LIVE, .selection = &selection, .announce = true};
    SCOPED(session_record_done) SessionRecord found = {0};
    Error none;
    int r = call_find_session(call, name, need, &found, notes, &none);
    if (r == 0 && session_is_live(found.state))
        *ret = EXCHANGE(found, (SessionRecord){0});
}

static int run_live(Call *call, Error *error)
{
    const char *name = json_get_string(call->parameters, "session");
    json_t *spec = json_object_get(call->parameters, "spec"), *fallback = json_object_get(call->parameters, "fallback");
    json_int_t count = json_get_integer(call->parameters, "count");
    SCOPED(selection_done) Selection selection = {0};
    int r = read_selection(call, json_object_get(call->parameters, "select"), &selection, error);
    if (r < 0)
        return r;
    if (selection.summary)
        return error_set(error, ERROR_USAGE, "a summary is of stored steps; use Query");
    if (count < 0 || call->oneway)
        return error_set(error, ERROR_USAGE, "Live needs a caller that takes replies, and a count from 1");
    ScopeSet scopes;
    r = scopes_from_json(json_object_get(call->parameters, "scopes"), &scopes, error);
    if (r < 0)
        return r;
    ReplyWriter reply_writer = reply_writer_for(call);
    if (scopes && (!reply_writer.several || count || selection.has_by || selection.since || selection.until))
        return error_set(error, ERROR_USAGE, "scopes needs 'more', and does not go with count, by, since or until");

    SCOPED(strings_done) Strings notes = {0};
    FollowContext following = {.call = call};
    Sessions *sessions = call->daemon->sessions;
    SCOPED(session_record_done) SessionRecord stored = {0};
    if (!spec && call->daemon->store)
        find_followed(call, name, selection, &stored, &notes);
    r = sessions_follow(sessions, &call->caller, name ?: stored.name, spec, fallback, &following.frame_queue, &notes,
                        error);
    if (r < 0)
        return r;
    LiveRequest request = {.selection = &selection,
                           .reply_writer = &reply_writer,
                           .count = count,
                           .counts_afresh = spec,
                           .notes = &notes,
                           .layout = frame_queue_layout(following.frame_queue),
                           .next_frame = next_frame,
                           .context = &following};
    if (stored.name && (selection.since || selection.until)) {
        request.store = call->daemon->store;
        request.session = stored.id;
    }
    if (scopes)
        r = live_run_scopes(&request, scopes, error);
    else
        r = live_run(&request, error);
    call_release_cpu(call);
    sessions_unfollow(sessions, following.frame_queue);
    call_acquire_cpu(call);
    return r;
}

static const Method live_method = {.name = "io.pmud.Live", .effort = EFFORT_ANSWER, .run = run_live};
REGISTER_METHOD(live_method);

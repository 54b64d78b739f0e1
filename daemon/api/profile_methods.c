/* io.pmud.ReadProfile and io.pmud.AddProfile. */
#include "api/reply_writer.h"
#include "api/session_choice.h"
#include "host/process.h"
#include "profile/import.h"
#include "profile/reader.h"

/* A process's last samples come after it has exited, and so after its session has ended. */
#define MAX_LATE_NS NS_PER_MINUTE

static int read_selection(const json_t *parameters, Selection *ret, Error *error)
{
    SCOPED(json_decref)
    json_t *select = json_pack("{sO* sO* sO*}", "since", json_object_get(parameters, "since"), "until",
                               json_object_get(parameters, "until"), "cgroups", json_object_get(parameters, "cgroups"));
    return selection_from_json(select, ret, error);
}

static int require_reader(const Caller *caller, const SessionRecord *session, Error *error)
{
    if (user_has_our_rights(caller->uid) || caller->uid == session->owner)
        return 0;
    return error_set(error, ERROR_DENIED, "session '%s' is not yours; only its owner or root may read its profile",
                     session->name);
}

static int read_profile(Call *call, Error *error)
{
    const char *name = json_get_string(call->parameters, "session");
    const char *phase = json_get_string(call->parameters, "phase");
    bool timeline = json_get_bool(call->parameters, "timeline"), sleeps = json_get_bool(call->parameters, "sleeps");
    if (!call->more)
        return error_set(error, ERROR_USAGE, "ReadProfile needs a caller that takes several replies");
    SCOPED(selection_done) Selection selection = {0};
    SCOPED(session_record_done) SessionRecord session = {0};
    int r = read_selection(call->parameters, &selection, error);
    if (r == 0)
        r = call_find_session(call, name, (SessionNeed){.among = AMONG_PROFILED, .selection = &selection}, &session,
                              /* notes */ NULL, error);
    if (r == 0)
        r = require_reader(&call->caller, &session, error);
    if (r < 0)
        return r;

    Store *store = call->daemon->store;
    store_sync(store, NULL); /* If it cannot be written, what it has is still worth reading. */
    SCOPED(profile_filter_free) ProfileFilter *filter = NULL;
    ReplyWriter reply_writer = reply_writer_for(call);
    r = profile_filter_new(store, session.id, &selection, phase, &reply_writer, &filter, error);
    if (r < 0)
        return r;
    return profile_read(store, &session, filter, (ProfileParts){timeline, sleeps}, &reply_writer, error);
}

static int find_open_session(Call *call, SessionRecord *ret, Error *error)
{
    const char *name = json_get_string(call->parameters, "session");
    SCOPED(session_record_done) SessionRecord chosen = {0};
    int r = 0;
    if (!name)
        r = call_find_session(call, NULL, (SessionNeed){.among = AMONG_OWN_LIVE}, &chosen, /* notes */ NULL, error);
    if (r == 0)
        r = sessions_find_own(call->daemon->sessions, &call->caller, name ?: chosen.name, ret, error);
    if (r == 0 && !session_is_live(ret->state) && clock_ns(CLOCK_REALTIME) - ret->ended_ns > MAX_LATE_NS)
        return error_set(error, -ESHUTDOWN, "session '%s' is not running, and takes no more samples", ret->name);
    return r;
}

static int add_profile(Call *call, Error *error)
{
    Store *store = call->daemon->store;
    SCOPED(session_record_done) SessionRecord record = {0};
    SCOPED(profile_block_unref) ProfileBlock *block = NULL;
    int r = find_open_session(call, &record, error);
    if (r == 0)
        r = profile_import(call->parameters, &record, &block, error);
    if (r < 0)
        return r;
    if (!record.standing && store_users_full(store))
        return error_set(error, ERROR_LIMIT, USERS_FULL_MESSAGE);
    if (!store_add_profile(store, record.id, block))
        return error_set(error, ERROR_LIMIT, "the store cannot keep up; see 'pmuctl status'");
    r = store_sync(store, error);
    if (r < 0)
        return r;
    return call_reply(call, NULL);
}

static const Method method_read = {
    .name = "io.pmud.ReadProfile", .needs_store = true, .effort = EFFORT_ANSWER, .run = read_profile};
static const Method method_add = {
    .name = "io.pmud.AddProfile", .needs_store = true, .effort = EFFORT_APPEND, .run = add_profile};
REGISTER_METHOD(method_read);
REGISTER_METHOD(method_add);

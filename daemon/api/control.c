/* The methods that start and change sessions. */
#include "api/session_choice.h"
#include "lib/duration.h"
#include "lib/text.h"
#include "session/standing.h"
#include "store/health.h"

#define MAX_PAUSE_NS NS_PER_DAY

/* Takes `parameters` over. */
static int reply_noting(Call *call, json_t *parameters, const Strings *notes)
{
    if (notes->count > 0)
        json_object_set_new(parameters, "notes", json_from_strings(notes));
    return call_reply(call, parameters);
}

static int reply_with(Call *call, json_t *session, const Strings *notes)
{
    return reply_noting(call, json_pack("{so}", "session", session), notes);
}

/* Finds the session for a method whose only parameter is `session`. The caller must be its owner or root. */
static int find_own(Call *call, Among among, SessionRecord *ret, Strings *notes, Error *error)
{
    const char *name = json_get_string(call->parameters, "session");
    SCOPED(session_record_done) SessionRecord chosen = {0};
    int r = call_find_session(call, name, (SessionNeed){.among = among}, &chosen, notes, error);
    if (r < 0)
        return r;
    return sessions_find_own(call->daemon->sessions, &call->caller, chosen.name, ret, error);
}

static int start(Call *call, Error *error)
{
    SessionRequest request = {.owner = call->caller.uid,
                              .name = json_get_string(call->parameters, "name"),
                              .spec = json_object_get(call->parameters, "spec")};
    SCOPED(session_unref) Session *session = NULL;
    int r = sessions_start(call->daemon->sessions, &request, &session, error);
    if (r < 0)
        return r;
    return reply_with(call, session_describe(session), &(Strings){0});
}

/* A session that has already ended is no failure: a script cannot know whether its duration ran out first. */
static int stop(Call *call, Error *error)
{
    SCOPED(session_record_done) SessionRecord record = {0};
    SCOPED(strings_done) Strings notes = {0};
    int r = find_own(call, AMONG_LATEST, &record, &notes, error);
    if (r < 0)
        return r;
    SCOPED(session_unref) Session *session = sessions_get(call->daemon->sessions, record.name);
    int64_t dropped = store_dropped_frames(call->daemon->store, record.id);
    if (session)
        session_stop(session, NULL);
    if (store_sync_whole(call->daemon->store, record.id, dropped, error) < 0)
        return error_prefix(error, "session '%s' has stopped, but is not all stored: ", record.name);
    return reply_with(call, session ? session_describe(session) : session_record_describe(&record), &notes);
}

static int pause_session(Call *call, Error *error)
{
    Sessions *sessions = call->daemon->sessions;
    const char *name = json_get_string(call->parameters, "session");
    json_int_t length_ns = json_get_integer(call->parameters, "for_ns");
    if (json_object_get(call->parameters, "for_ns") && (length_ns <= 0 || length_ns > MAX_PAUSE_NS))
        return error_set(error, ERROR_USAGE, "a timed pause lasts more than 0s and at most %s",
                         duration_format(MAX_PAUSE_NS).text);

    SCOPED(session_unref) Session *session = NULL;
    SCOPED(strings_done) Strings notes = {0};
    int r = call_get_own_session(call, name, AMONG_OWN_LIVE, &session, &notes, error);
    if (r == 0)
        r = session_pause(session, length_ns, error);
    /* A timed pause also frees the hardware counters for another tool, so it is allowed to a caller who has no session.
     */
    if (r < 0 && (name || session || length_ns == 0))
        return r;
    if (length_ns > 0)
        sessions_reserve_hardware(sessions, 0, length_ns);
    return reply_with(call, session ? session_describe(session) : json_null(), &notes);
}

static int resume(Call *call, Error *error)
{
    Sessions *sessions = call->daemon->sessions;
    SCOPED(session_record_done) SessionRecord record = {0};
    SCOPED(strings_done) Strings notes = {0};
    int r = find_own(call, AMONG_OWN_PAUSED, &record, &notes, error);
    if (r < 0)
        return r;
    SCOPED(session_unref) Session *session = sessions_get(sessions, record.name);
    if (session)
        r = session_resume(session, error);
    else if (record.standing)
        r = standing_restart(call->daemon->standing, &record, &session, error);
    else
        r = error_set(error, -ESHUTDOWN, "session '%s' has ended; only a paused one can be resumed", record.name);
    if (r < 0)
        return r;
    return reply_with(call, session_describe(session), &notes);
}

static int delete_session(Call *call, Error *error)
{
    SCOPED(session_record_done) SessionRecord record = {0};
    int r = find_own(call, AMONG_LATEST, &record, /* notes */ NULL, error);
    if (r == 0)
        r = sessions_delete(call->daemon->sessions, &record, error);
    if (r < 0)
        return r;
    return call_reply(call, NULL);
}

static int add_mark(Call *call, Error *error)
{
    const char *name = json_get_string(call->parameters, "session");
    const char *text = json_get_string(call->parameters, "text");
    SCOPED(strings_done) Strings notes = {0};
    SCOPED(session_unref) Session *session = NULL;
    int r = session_label_check(text, "a mark", error);
    if (r == 0)
        r = call_get_own_session(call, name, AMONG_LIVE, &session, &notes, error);
    if (r == 0)
        r = session_add_mark(session, text, error);
    if (r < 0)
        return r;
    return reply_noting(call, json_object(), &notes);
}

static int set_phase(Call *call, Error *error)
{
    const char *name = json_get_string(call->parameters, "session");
    const char *label = json_get_string(call->parameters, "label");
    SCOPED(strings_done) Strings notes = {0};
    SCOPED(session_unref) Session *session = NULL;
    int r = session_label_check(label, "a phase's label", error);
    if (r == 0)
        r = call_get_own_session(call, name, AMONG_OWN_LIVE, &session, &notes, error);
    if (r == 0)
        r = session_set_phase(session, text_equal(label, "-") ? NULL : label, error);
    if (r < 0)
        return r;
    return reply_noting(call, json_object(), &notes);
}

static const Method method_start = {.name = "io.pmud.Start", .needs_store = true, .effort = EFFORT_WORK, .run = start};
static const Method method_stop = {.name = "io.pmud.Stop", .needs_store = true, .run = stop};
static const Method method_pause = {
    .name = "io.pmud.Pause", .needs_store = true, .effort = EFFORT_APPEND, .run = pause_session};
static const Method method_resume = {.name = "io.pmud.Resume", .needs_store = true, .run = resume};
static const Method method_delete = {.name = "io.pmud.Delete", .needs_store = true, .run = delete_session};
static const Method method_add_mark = {
    .name = "io.pmud.AddMark", .needs_store = true, .effort = EFFORT_APPEND, .run = add_mark};
static const Method method_set_phase = {
    .name = "io.pmud.SetPhase", .needs_store = true, .effort = EFFORT_APPEND, .run = set_phase};
REGISTER_METHOD(method_start);
REGISTER_METHOD(method_stop);
REGISTER_METHOD(method_pause);
REGISTER_METHOD(method_resume);
REGISTER_METHOD(method_delete);
REGISTER_METHOD(method_add_mark);
REGISTER_METHOD(method_set_phase);

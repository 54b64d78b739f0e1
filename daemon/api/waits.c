/* io.pmud.Waits. */
#include "api/reply_writer.h"
#include "api/session_choice.h"
#include "query/waits/answer.h"

static int run_waits(Call *call, Error *error)
{
    const char *name = NULL;
    json_t *select = NULL, *reply = NULL;
    SCOPED(selection_done) Selection selection = {0};
    int r = json_read(call->parameters, error, "{s?s s?o !}", "session", &name, "select", &select);
    if (r == 0)
        r = selection_from_json(select, &selection, error);
    if (r < 0)
        return r;
    selection.has_by = true;
    selection.by = SCOPE_CGROUP;
    SCOPED(session_record_done) SessionRecord session = {0};
    r = call_find_session(call, name, (SessionNeed){.among = AMONG_ALL, .selection = &selection}, &session,
                          /* notes */ NULL, error);
    ReplyWriter reply_writer = reply_writer_for(call);
    if (r == 0)
        r = waits_answer(call->daemon->store, &session, &selection, &reply_writer, &reply, error);
    return r < 0 ? r : call_reply(call, reply);
}

static const Method waits_method = {
    .name = "io.pmud.Waits", .needs_store = true, .effort = EFFORT_ANSWER, .run = run_waits};
REGISTER_METHOD(waits_method);

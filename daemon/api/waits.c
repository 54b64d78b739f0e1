/* io.pmud.Waits. */
#include "api/reply_writer.h"
#include "api/session_choice.h"
#include "query/waits/answer.h"

static int run_waits(Call *call, Error *error)
{
    json_t *reply = NULL;
    SCOPED(selection_done) Selection selection = {0};
    SCOPED(session_record_done) SessionRecord session = {0};
    int r = call_select_by_cgroup(call, &selection, &session, error);
    ReplyWriter reply_writer = reply_writer_for(call);
    if (r == 0)
        r = waits_answer(call->daemon->store, &session, &selection, &reply_writer, &reply, error);
    return r < 0 ? r : call_reply(call, reply);
}

static const Method waits_method = {
    .name = "io.pmud.Waits", .needs_store = true, .effort = EFFORT_ANSWER, .run = run_waits};
REGISTER_METHOD(waits_method);

#include "client/commands/change.h"

#include "client/display/json.h"

const Option session_option[] = {
    {"session", 0, OPTION_TEXT, "NAME", "The session (default $PMUD_SESSION, or your latest that is running)"},
    {0},
};

int session_change(const Invocation *invocation, const char *method, Error *error)
{
    SCOPED(json_decref) json_t *reply = NULL;
    json_t *parameters = json_pack("{so sO*}", "session", json_text(invocation_session(invocation, 0)), "for_ns",
                                   json_object_get(invocation->options, "for"));
    int r = client_call(invocation->client, method, parameters, &reply, error);
    print_notes(json_object_get(reply, "notes"));
    if (r == 0 && invocation->json && json_is_object(json_object_get(reply, "session")))
        print_json(json_object_get(reply, "session"));
    return r;
}

int session_annotate(const Invocation *invocation, const char *method, const char *member, const char *text,
                     Error *error)
{
    const char *session =
        json_get_string(invocation->options, "session") ?: invocation_session(invocation, invocation->argument_count);
    SCOPED(json_decref) json_t *reply = NULL;
    json_t *parameters = json_pack("{so so}", "session", json_text(session), member, json_text(text));
    int r = client_call(invocation->client, method, parameters, &reply, error);
    print_notes(json_object_get(reply, "notes"));
    return r;
}

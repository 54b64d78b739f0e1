#include "client/session.h"

#include "lib/text.h"

int session_show(Client *client, const char *name, json_t **ret, Error *error)
{
    return session_show_for(client, name, (SessionCriteria){0}, ret, error);
}

int session_show_for(Client *client, const char *name, SessionCriteria need, json_t **ret, Error *error)
{
    json_t *parameters = json_pack("{so}", "session", json_text(name));
    if (!name)
        json_object_update_new(parameters, json_pack("{sO* sb sb}", "select", need.select, "running", need.running,
                                                     "profile", need.profile));
    return client_call(client, "Show", parameters, ret, error);
}

int session_choose(Client *client, const char *name, SessionCriteria need, char **ret, Error *error)
{
    SCOPED(json_decref) json_t *shown = NULL;
    int r = 0;
    if (!name)
        r = session_show_for(client, NULL, need, &shown, error);
    if (r < 0)
        return r;
    print_notes(json_object_get(shown, "notes"));
    *ret = xstrdup(name ?: json_get_string(json_object_get(shown, "session"), "name"));
    return 0;
}

int session_oom_kills(Client *client, const char *name, int64_t since_ns, int64_t until_ns, int latest, json_t **ret,
                      Error *error)
{
    json_t *parameters = json_pack("{so sI sI s[s] si}", "session", json_text(name), "since_ns", (json_int_t)since_ns,
                                   "until_ns", (json_int_t)until_ns, "kinds", "oom_kill", "latest", latest);
    SCOPED(json_decref) json_t *reply = NULL;
    int r = client_call(client, "Timeline", parameters, &reply, error);
    if (r == 0)
        *ret = json_incref(json_object_get(reply, "entries"));
    return r;
}

json_t *session_latest_layout(const json_t *shown)
{
    json_t *layouts = json_object_get(shown, "layouts");
    for (size_t i = json_array_size(layouts); i-- > 0;)
        if (!json_get_bool(json_array_get(layouts, i), "aside"))
            return json_array_get(layouts, i);
    return NULL;
}

bool session_is_running(const json_t *session)
{
    const char *state = json_get_string(session, "state");
    return text_equal(state, "running") || text_equal(state, "paused");
}

static bool has_items(const json_t *object, const char *member)
{
    return json_array_size(json_object_get(object, member)) > 0;
}

bool session_is_command(const json_t *session)
{
    return has_items(session, "command");
}

Counted spec_named(const json_t *spec)
{
    return (Counted){
        .cpus = json_get_bool(spec, "system") || json_get_string(spec, "cpus"),
        .cgroups = has_items(spec, "cgroups") || json_get_bool(spec, "all_cgroups") ||
                   json_get_integer(spec, "top_cgroups") > 0,
        .processes = has_items(spec, "pids"),
    };
}

Counted session_counted(const json_t *spec, bool command)
{
    Counted counted = spec_named(spec);
    counted.processes |= command;
    counted.cpus |= !counted.cgroups && !counted.processes;
    return counted;
}

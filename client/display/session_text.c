#include "client/display/session_text.h"

#include <pwd.h>

#include "client/display/captions.h"
#include "client/session.h"

#define MAX_TARGETS_NAMED 4

char *session_targets_text(const json_t *session)
{
    const json_t *spec = json_object_get(session, "spec"), *pids = json_object_get(spec, "pids");
    SCOPED(strings_done) Strings parts = {0};
    if (json_get_bool(spec, "system"))
        strings_add(&parts, "machine");
    if (json_get_string(spec, "cpus"))
        strings_add_unique(&parts, "CPUs %s", json_get_string(spec, "cpus"));
    if (json_get_bool(spec, "all_cgroups"))
        strings_add(&parts, "all cgroups");
    if (json_get_integer(spec, "top_cgroups") > 0)
        strings_add_unique(&parts, "top %lld cgroups", json_get_integer(spec, "top_cgroups"));
    if (session_is_command(session))
        strings_add_unique(&parts, "command %s",
                           json_string_value(json_array_get(json_object_get(session, "command"), 0)));
    json_to_strings(json_object_get(spec, "cgroups"), "cgroups", &parts, NULL);
    for (size_t i = 0; i < json_array_size(pids); i++)
        strings_add_unique(&parts, "pid %lld", json_integer_value(json_array_get(pids, i)));

    return parts.count > 0 ? caption_list(&parts, MAX_TARGETS_NAMED) : xstrdup("machine");
}

char *session_owner_text(const json_t *session)
{
    uid_t owner = json_get_integer(session, "owner");
    const struct passwd *user = getpwuid(owner);
    return user ? xstrdup(user->pw_name) : xasprintf("%u", owner);
}

DurationText session_interval_text(const json_t *session)
{
    int64_t interval_ns =
        json_get_integer(session_is_command(session) ? json_object_get(session, "spec") : session, "interval_ns");
    return interval_ns > 0 ? duration_format(interval_ns) : (DurationText){"-"};
}

char *machine_topology_text(const json_t *machine)
{
    return xasprintf("sockets %lld, nodes %lld, cores %lld, CPUs %zu", json_get_integer(machine, "sockets"),
                     json_get_integer(machine, "nodes"), json_get_integer(machine, "cores"),
                     json_array_size(json_object_get(machine, "cpus")));
}

#include "client/select.h"

#include <inttypes.h>

#include "lib/nearest.h"
#include "lib/text.h"
#include "lib/timestamp.h"

const Option select_options[] = {
    {"step", 0, OPTION_TEXT, "D|all", "Sum over steps of this length, or over the whole range"},
    {"by", 0, OPTION_TEXT, "SCOPE", scope_help},
    {"cgroup", 0, OPTION_TEXTS, "X", "Only this cgroup: a path, glob, systemd unit or container"},
    {"events", 'e', OPTION_TEXTS, "EVENTS", "Only these events"},
    {"metrics", 'M', OPTION_TEXTS, "METRICS", "Only these metrics or sets of metrics"},
    {"sort", 0, OPTION_TEXT, "NAME", "Rank the rows of each step by this event, metric or heading, highest first"},
    {"top", 0, OPTION_NUMBER, "N", "Only the N highest rows of each step"},
    {0},
};

int select_find_moment(const json_t *marks, const char *text, int64_t *ret, Error *error)
{
    Nearest nearest = {.typed = text};
    for (size_t i = json_array_size(marks); i-- > 0;) {
        const json_t *mark = json_array_get(marks, i);
        *ret = json_get_integer(mark, "time_ns");
        if (text_equal(json_get_string(mark, "text"), text))
            return 0;
        nearest_offer(&nearest, json_get_string(mark, "text") ?: "");
    }
    int r = timestamp_parse(text, clock_ns(CLOCK_REALTIME), ret, error);
    if (r == ERROR_UNKNOWN_NAME && nearest.choice[0])
        return nearest_error(&nearest, "time or mark", error);
    if (r != ERROR_UNKNOWN_NAME || json_array_size(marks) == 0)
        return r;
    Error not_a_time = *error;
    return error_set(error, r, "%s, or a mark's text such as '%.200s'", not_a_time.message,
                     json_get_string(json_array_get(marks, json_array_size(marks) - 1), "text"));
}

char *select_time_text(int64_t ns)
{
    return xasprintf("@%" PRId64 ".%09" PRId64, MAX(ns, 0) / NS_PER_S, MAX(ns, 0) % NS_PER_S);
}

/* A time is resolved here, in the user's zone. Any other text is left for the daemon to find among the marks. */
static int copy_time(const json_t *options, const char *name, int64_t now_ns, json_t *select, Error *error)
{
    const char *text = json_get_string(options, name);
    int64_t ns;
    if (!text)
        return 0;
    int r = timestamp_parse(text, now_ns, &ns, error);
    if (r == ERROR_UNKNOWN_NAME)
        return json_object_set_new(select, name, json_text(text));
    if (r < 0)
        return r;
    SCOPED(free) char *epoch = select_time_text(ns);
    return json_object_set_new(select, name, json_string(epoch));
}

int select_from_options(const json_t *options, json_t **ret, Error *error)
{
    static const char *const copied[] = {"step", "by", "events", "metrics", "sort", "top"};
    SCOPED(json_decref) json_t *select = json_object();
    for (size_t i = 0; i < LENGTH_OF(copied); i++)
        json_object_set(select, copied[i], json_object_get(options, copied[i]));
    json_object_set(select, "cgroups", json_object_get(options, "cgroup"));
    json_object_set(select, "commands", json_object_get(options, "command"));

    int64_t now_ns = clock_ns(CLOCK_REALTIME);
    int r = copy_time(options, "since", now_ns, select, error);
    if (r == 0)
        r = copy_time(options, "until", now_ns, select, error);
    if (r < 0)
        return r;
    *ret = STEAL(select);
    return 0;
}

int select_moment(const char *text, json_t **ret, Error *error)
{
    SCOPED(json_decref) json_t *options = json_pack("{so so}", "since", json_text(text), "until", json_text(text));
    return select_from_options(options, ret, error);
}

bool select_names_series(const json_t *options)
{
    return json_object_get(options, "events") || json_object_get(options, "metrics");
}

bool select_ranks(const json_t *select)
{
    return json_object_get(select, "sort") || json_object_get(select, "top");
}

bool select_names_each_row(const json_t *select)
{
    const json_t *cgroups = json_object_get(select, "cgroups");
    for (size_t i = 0; i < json_array_size(cgroups); i++)
        if (strpbrk(json_string_value(json_array_get(cgroups, i)), "*?["))
            return false;
    const char *by = json_get_string(select, "by");
    return cgroups && !json_object_get(select, "commands") && (!by || scope_from_name(by) == SCOPE_CGROUP);
}

Scope scope_from_name(const char *name)
{
    Scope scope = 0;
    while (scope < SCOPE_COUNT && !text_equal(scope_names[scope], name))
        scope++;
    return scope;
}

int select_read_scope(const json_t *select, Scope *ret, Error *error)
{
    const char *by = json_get_string(select, "by");
    if (!by)
        return 0;
    int scope = nearest_choose(by, scope_names, "scope", error);
    if (scope < 0)
        return scope;
    *ret = scope;
    return 0;
}

void select_set_scope(json_t *select, Scope by)
{
    assert(by < SCOPE_COUNT);
    json_object_set_new(select, "by", json_string(scope_names[by]));
}

ScopeSet select_device_scopes(const json_t *select, const json_t *shown)
{
    static const char *const narrowing[] = {"by", "cgroups", "events", "metrics", "sort", "top"};
    for (size_t i = 0; i < LENGTH_OF(narrowing); i++)
        if (json_object_get(select, narrowing[i]))
            return 0;

    ScopeSet scopes = 0;
    size_t i, j;
    const json_t *layout, *column;
    json_array_foreach (json_object_get(shown, "layouts"), i, layout) {
        json_array_foreach (json_object_get(layout, "columns"), j, column) {
            Scope scope = scope_from_name(json_get_string(column, "scope"));
            if (scope < SCOPE_COUNT && scope_is_device(scope) && !json_get_string(column, "unsupported"))
                scopes |= SCOPE_BIT(scope);
        }
    }
    return scopes;
}

#include "client/range.h"

#include "client/select.h"
#include "lib/timestamp.h"

#define MAX_WINDOW_NS (3650 * NS_PER_DAY)

const Option range_options[] = {
    {"since", 0, OPTION_TEXT, "TIME", "From this time: 03:10, 'yesterday 03:10', -15m, RFC 3339, @EPOCH or a mark"},
    {"until", 0, OPTION_TEXT, "TIME", "Up to this time"},
    {"at", 0, OPTION_TEXT, "TIME", "Around this time, for 1m or for --window"},
    {"window", 0, OPTION_DURATION, "D", "This long: around --at, from --since, or up to --until or the end"},
    {0},
};

const char *range_option_given(const json_t *options)
{
    const Option *option = range_options;
    while (option->name && !json_object_get(options, option->name))
        option++;
    return option->name;
}

int range_check(const json_t *options, Error *error)
{
    bool since = json_object_get(options, "since"), until = json_object_get(options, "until");
    const json_t *window = json_object_get(options, "window");
    if (json_object_get(options, "at") && (since || until))
        return error_set(error, ERROR_USAGE, "--at goes with --window, not with --since or --until");
    if (window && since && until)
        return error_set(error, ERROR_USAGE, "give at most two of --since, --until and --window");
    if (window && (json_integer_value(window) <= 0 || json_integer_value(window) > MAX_WINDOW_NS))
        return error_set(error, ERROR_USAGE, "the window must be longer than 0, and at most 3650d");
    return 0;
}

const char *range_moment(const json_t *options)
{
    return json_get_string(options, "at") ?: json_get_string(options, "since") ?: json_get_string(options, "until");
}

/* Leaves `ret` as it is if the option was not given. */
static int read_time(const json_t *options, const char *name, const json_t *shown, int64_t *ret, Error *error)
{
    const char *text = json_get_string(options, name);
    if (!text)
        return 0;
    int r = select_find_moment(json_object_get(shown, "marks"), text, ret, error);
    *ret = MIN(MAX(*ret, 0), INT64_MAX / 4);
    return r;
}

int range_bounds(const json_t *options, const json_t *shown, RangeBounds *ret, Error *error)
{
    RangeBounds bounds = {INT64_MIN, INT64_MAX};
    int64_t middle_ns = 0, window_ns = json_get_integer(options, "window");
    int r = range_check(options, error);
    r = r ?: read_time(options, "at", shown, &middle_ns, error);
    r = r ?: read_time(options, "since", shown, &bounds.since_ns, error);
    r = r ?: read_time(options, "until", shown, &bounds.until_ns, error);
    if (r < 0)
        return r;
    int64_t end_ns = json_get_integer(json_object_get(shown, "session"), "ended_ns") ?: clock_ns(CLOCK_REALTIME);
    if (json_object_get(options, "at")) {
        int64_t half_ns = (window_ns ?: DEFAULT_WINDOW_NS) / 2;
        bounds = (RangeBounds){middle_ns - half_ns, middle_ns + half_ns};
    } else if (window_ns && json_object_get(options, "since")) {
        bounds.until_ns = bounds.since_ns + window_ns;
    } else if (window_ns) {
        bounds.since_ns = (json_object_get(options, "until") ? bounds.until_ns : end_ns) - window_ns;
    }
    if (bounds.until_ns < bounds.since_ns)
        return error_set(error, ERROR_USAGE, "--since must be before --until");
    *ret = bounds;
    return 0;
}

static int show_session(const Invocation *invocation, const char *name, SessionCriteria need, json_t **ret,
                        Error *error)
{
    SCOPED(json_decref) json_t *select = NULL;
    int r = select_from_options(invocation->options, &select, error);
    if (r < 0)
        return r;
    /* To a profile these mean other things. */
    if (need.profile) {
        json_object_del(select, "by");
        json_object_del(select, "events");
    }
    json_object_set(select, "since", json_object_get(invocation->options, "at"));
    json_object_set(select, "until", json_object_get(invocation->options, "at"));
    need.select = select;
    return session_show_for(invocation->client, name, need, ret, error);
}

static void set_time(json_t *options, const char *name, int64_t ns)
{
    SCOPED(free) char *text = select_time_text(ns);
    json_object_set_new(options, name, json_string(text));
}

int range_resolve(const Invocation *invocation, const char *name, SessionCriteria need, char **ret_session,
                  Error *error)
{
    json_t *options = invocation->options;
    if (!json_object_get(options, "at") && !json_object_get(options, "window")) {
        *ret_session = xstrdup(name);
        return 0;
    }
    if (need.profile && name && strchr(name, '@'))
        return error_set(error, ERROR_USAGE, "'%s' has a range already, so it takes no --at or --window", name);
    const char *moment = range_moment(options);
    int parsed = moment ? timestamp_parse(moment, clock_ns(CLOCK_REALTIME), &(int64_t){0}, NULL) : ERROR_UNKNOWN_NAME;
    SCOPED(json_decref) json_t *shown = NULL;
    RangeBounds bounds = {0};
    int r = range_check(options, error);
    if (r == 0 && parsed == ERROR_UNKNOWN_NAME)
        r = show_session(invocation, name, need, &shown, error);
    if (r == 0)
        r = range_bounds(options, shown, &bounds, error);
    if (r < 0)
        return r;
    print_notes(json_object_get(shown, "notes"));
    json_object_del(options, "at");
    json_object_del(options, "window");
    set_time(options, "since", bounds.since_ns);
    if (bounds.until_ns < INT64_MAX)
        set_time(options, "until", bounds.until_ns);
    *ret_session = xstrdup(name ?: json_get_string(json_object_get(shown, "session"), "name"));
    return 0;
}

#include "client/profile/baseline.h"
#include "client/profile/hot.h"
#include "client/range.h"
#include "client/select.h"
#include "lib/nearest.h"

static int read_rows(const json_t *options, RankRequest *ret, Error *error)
{
    const char *by = json_get_string(options, "by");
    bool lines = json_get_bool(options, "lines");
    int r = nearest_choose(by ?: lines ? "line" : "function", rank_by_names, "kind of row", error);
    if (r < 0)
        return r;
    *ret = (RankRequest){
        .by = r, .callers_of = json_get_string(options, "callers"), .callees_of = json_get_string(options, "callees")};
    if (lines && ret->by != RANK_BY_LINE)
        return error_set(error, ERROR_USAGE, "give either --lines or --by %s", by);
    if (ret->callers_of && ret->callees_of)
        return error_set(error, ERROR_USAGE, "give either --callers or --callees");
    if ((ret->callers_of || ret->callees_of) && ret->by > RANK_BY_MODULE)
        return error_set(error, ERROR_USAGE,
                         "callers and callees are functions, lines or modules, so --by %s does not apply", by);
    return 0;
}

/* A comma parts two events, unless it is among the terms of one. */
static Strings read_events(const json_t *lists)
{
    Strings events = {0};
    for (size_t i = 0; i < json_array_size(lists); i++) {
        const char *list = json_string_value(json_array_get(lists, i));
        strings_split(&events, list, strchr(list, '/') ? "" : ",");
    }
    return events;
}

static int run_profile(const Invocation *invocation, Error *error)
{
    const json_t *options = invocation->options;
    SCOPED(strings_done) Strings events = read_events(json_object_get(options, "events"));
    HotView view = {.libraries = json_get_bool(options, "libraries"),
                    .json = invocation->json,
                    .top = json_get_integer(options, "top"),
                    .events = &events,
                    .against = json_get_string(options, "against")};
    SCOPED(json_decref) json_t *select = NULL;
    SCOPED(free) char *operand = NULL, *name = NULL, *session = NULL;
    int r = read_rows(options, &view.rows, error);
    if (r == 0)
        r = range_resolve(invocation, invocation_session(invocation, 0), (SessionCriteria){.profile = true}, &operand,
                          error);
    if (r == 0)
        r = select_from_options(options, &select, error);
    if (r == 0)
        r = profile_operand_read(operand, select, &name, error);
    if (r < 0)
        return r;
    /* Here these do not select counters. */
    json_object_del(select, "by");
    json_object_del(select, "events");
    r = session_choose(invocation->client, name, (SessionCriteria){.select = select, .profile = true}, &session, error);
    if (r < 0)
        return r;
    ProfileQuery query = {invocation->client, session, select, json_get_string(options, "phase"), /* timeline */ false};
    return hot_print(&query, view, stdout, error);
}

static const Option profile_options[] = {
    {"lines", 0, OPTION_FLAG, NULL, "A row for each line, not for each function"},
    {"libraries", 0, OPTION_FLAG, NULL, "Show Python's libraries, whose time otherwise goes to the line that called"},
    {"by", 0, OPTION_TEXT, "WHAT", "A row for each function (the default), line, module, process or thread"},
    {"callers", 0, OPTION_TEXT, "FUNCTION", "What called this function"},
    {"callees", 0, OPTION_TEXT, "FUNCTION", "What this function called"},
    {"against", 0, OPTION_TEXT, "OTHER", "The change from this session, or from a range, NAME@FROM..TO"},
    {"events", 'e', OPTION_TEXTS, "EVENT",
     "Only the samples of this event, or of python; sleep is where threads slept"},
    {"top", 0, OPTION_NUMBER, "N", "Only the N hottest rows (default: 20, and all with --json)"},
    {"phase", 0, OPTION_TEXT, "LABEL", "Only samples in this phase, or with - outside any"},
    {"cgroup", 0, OPTION_TEXTS, "X", "Only samples in this cgroup"},
    {0},
};

static const Command command_profile = {
    .name = "profile",
    .usage = "[NAME]",
    .summary = "Show the functions or lines where a profiled session spent its time",
    .examples = "pmuctl profile\n"
                "pmuctl profile build --lines --phase link\n"
                "pmuctl profile --callers memcpy\n"
                "pmuctl profile web@deploy.. --against web@..deploy\n"
                "pmuctl profile web --since -5m --cgroup nginx.service --json",
    .max_arguments = 1,
    .options = {profile_options, range_options},
    .private_use = PRIVATE_READS,
    .run = run_profile,
};
REGISTER_COMMAND(command_profile);

#include "client/profile/hot.h"
#include "client/select.h"
#include "client/session.h"

static int run_profile(const Invocation *invocation, Error *error)
{
    const json_t *options = invocation->options;
    SCOPED(json_decref) json_t *select = NULL;
    SCOPED(free) char *session = NULL;
    int r = select_from_options(options, &select, error);
    if (r == 0)
        r = session_choose(invocation->client, invocation_session(invocation, 0),
                           (SessionCriteria){.select = select, .profile = true}, &session, error);
    if (r < 0)
        return r;
    ProfileQuery query = {invocation->client, session, select, json_get_string(options, "phase"), /* timeline */ false};
    HotView view = {.lines = json_get_bool(options, "lines"),
                    .libraries = json_get_bool(options, "libraries"),
                    .json = invocation->json,
                    .top = json_get_integer(options, "top")};
    return hot_print(&query, view, stdout, error);
}

static const Option profile_options[] = {
    {"lines", 0, OPTION_FLAG, NULL, "A row for each line, not for each function"},
    {"libraries", 0, OPTION_FLAG, NULL, "Show Python's libraries, whose time otherwise goes to the line that called"},
    {"top", 0, OPTION_NUMBER, "N", "Only the N hottest rows (default: 20, and all with --json)"},
    {"since", 0, OPTION_TEXT, "TIME", "Only samples from this time or mark on"},
    {"until", 0, OPTION_TEXT, "TIME", "Only samples up to this time or mark"},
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
                "pmuctl profile web --since -5m --cgroup nginx.service --json",
    .max_arguments = 1,
    .options = {profile_options},
    .private_use = PRIVATE_READS,
    .run = run_profile,
};
REGISTER_COMMAND(command_profile);

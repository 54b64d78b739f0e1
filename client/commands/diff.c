#include <sys/stat.h>

#include "client/measure/verdict.h"
#include "client/range.h"
#include "client/select.h"

#define DEFAULT_SIDE_NS (5 * NS_PER_MINUTE)

static const Option diff_options[] = {
    {"around", 0, OPTION_TEXT, "MARK", "Compare the time before a mark, or a time, with the time after it"},
    {"at", 0, OPTION_TEXT, "TIME", "The same as --around"},
    {"window", 0, OPTION_DURATION, "D", "How much on each side of it (default 5m)"},
    {"since", 0, OPTION_TEXT, "TIME", "Where the time before it starts; of two sessions, where each starts"},
    {"until", 0, OPTION_TEXT, "TIME", "Where the time after it ends; of two sessions, where each ends"},
    {"cgroup", 0, OPTION_TEXTS, "X", "Only these cgroups"},
    {"command", 0, OPTION_TEXTS, "NAME", "Only the commands of this name or glob, if the session has processes"},
    {"events", 'e', OPTION_TEXTS, "EVENTS", "Only these events"},
    {"metrics", 'M', OPTION_TEXTS, "METRICS", "Only these metrics, or sets of them"},
    {0},
};

typedef struct {
    char *session, *since, *until; /* Each may be NULL. */
    const char *file;
} Operand;

static void operand_done(Operand *operand)
{
    free(operand->session);
    free(operand->since);
    free(operand->until);
}

DEFINE_SCOPED_VALUE(Operand, operand_done)

static char *part_or_null(const char *start, const char *end)
{
    return end > start ? xstrndup(start, end - start) : NULL;
}

static bool looks_like_file(const char *text)
{
    return strchr(text, '/') || strstr(text, ".json");
}

static int read_operand(const char *text, Operand *operand, Error *error)
{
    struct stat status;
    const char *at = strchr(text, '@'), *dots = at ? strstr(at, "..") : NULL;
    if (stat(text, &status) == 0 ? !S_ISDIR(status.st_mode) : !at && looks_like_file(text)) {
        operand->file = text;
        return 0;
    }
    if (at && !dots)
        return error_set(error, ERROR_USAGE, "write the range '%s' as NAME@FROM..TO", text);
    operand->session = part_or_null(text, at ?: text + strlen(text));
    operand->since = at ? part_or_null(at + 1, dots) : NULL;
    operand->until = at ? part_or_null(dots + 2, dots + strlen(dots)) : NULL;
    return 0;
}

static int choose_session(const Invocation *invocation, const char *name, json_t *select, char **ret, Error *error)
{
    return session_choose(invocation->client, name ?: invocation_session(invocation, invocation->argument_count),
                          (SessionCriteria){.select = select}, ret, error);
}

static int choose_operands(const Invocation *invocation, Operand *before, Operand *after, Error *error)
{
    const json_t *options = invocation->options;
    const char *around = json_get_string(options, "around") ?: json_get_string(options, "at");
    if (json_object_get(options, "around") && json_object_get(options, "at"))
        return error_set(error, ERROR_USAGE, "give --around or --at, not both");
    if (around ? invocation->argument_count > 1 : invocation->argument_count != 2)
        return error_set(error, ERROR_USAGE, "give two things to compare, or --around MARK and at most a session");
    if (!around && json_object_get(invocation->options, "window"))
        return error_set(error, ERROR_USAGE, "--window goes with --around; write other ranges as NAME@FROM..TO");
    if (!around) {
        int r = read_operand(invocation->arguments[0], before, error);
        if (r < 0)
            return r;
        return read_operand(invocation->arguments[1], after, error);
    }

    SCOPED(json_decref) json_t *shown = NULL, *select = NULL;
    int64_t moment = 0, window = json_get_integer(invocation->options, "window") ?: DEFAULT_SIDE_NS;
    SCOPED(free) char *session = NULL;
    int r = select_moment(around, &select, error);
    if (r == 0)
        r = choose_session(invocation, invocation_session(invocation, 0), select, &session, error);
    if (r == 0)
        r = session_show(invocation->client, session, &shown, error);
    if (r == 0)
        r = select_find_moment(json_object_get(shown, "marks"), around, &moment, error);
    if (r < 0)
        return r;
    /* An end that is left open here is that of --since or --until. */
    *before = (Operand){.session = xstrdup(session),
                        .since = json_object_get(options, "since") ? NULL : select_time_text(moment - window),
                        .until = select_time_text(moment)};
    *after = (Operand){.session = xstrdup(session),
                       .since = select_time_text(moment),
                       .until = json_object_get(options, "until") ? NULL : select_time_text(moment + window)};
    return 0;
}

static int load_session(const Invocation *invocation, Operand *operand, Side *ret, Error *error)
{
    SCOPED(json_decref) json_t *select = NULL, *options = json_copy(invocation->options);
    if (operand->since)
        json_object_set_new(options, "since", json_text(operand->since));
    if (operand->until)
        json_object_set_new(options, "until", json_text(operand->until));
    int r = select_from_options(options, &select, error);
    if (r == 0 && !operand->session)
        r = choose_session(invocation, NULL, select, &operand->session, error);
    if (r < 0)
        return r;
    return side_load_session(invocation->client, operand->session, (SideRequest){.select = select}, ret, error);
}

static int load_side(const Invocation *invocation, Operand *operand, Side *ret, Error *error)
{
    if (!operand->file)
        return load_session(invocation, operand, ret, error);
    int r = side_load_file(operand->file, ret, error);
    if (r == 0 || ret->samples.count > 0 || looks_like_file(operand->file))
        return r;
    /* A session is often named after the program that it measured, which may be in this folder. */
    side_done(ret);
    Error as_session;
    operand->session = xstrdup(STEAL(operand->file));
    r = load_session(invocation, operand, ret, &as_session);
    if (r < 0)
        return error_prefix(error, "%s; as a file, ", as_session.message);
    return 0;
}

static int load_sides(const Invocation *invocation, Side sides[2], Error *error)
{
    SCOPED(operand_done) Operand before = {0}, after = {0};
    int r = choose_operands(invocation, &before, &after, error);
    bool one_session = !before.file && !before.session && !after.file && !after.session;
    if (r == 0)
        r = load_side(invocation, &before, &sides[0], error);
    if (one_session)
        after.session = xstrdup(before.session);
    if (r == 0)
        r = load_side(invocation, &after, &sides[1], error);
    if (r < 0)
        return r;
    if (sides[0].is_file != sides[1].is_file || sides[0].is_runs != sides[1].is_runs)
        return error_set(error, ERROR_USAGE,
                         "compare like with like: two files, two commands' sessions, or two recordings");
    const json_t *options = invocation->options;
    bool selects = select_names_series(options) || json_object_get(options, "cgroup") ||
                   json_object_get(options, "command") || range_option_given(options);
    if (before.file && selects)
        return error_set(error, ERROR_USAGE,
                         "-e, -M, --cgroup, --command and times select from sessions, not from files");
    sides_check_statuses(sides, 2);
    return 0;
}

static int run_diff(const Invocation *invocation, Error *error)
{
    SCOPED(change_limits_done) ChangeLimits limits = {0};
    Side sides[2] = {0};
    int r = verdict_read_options(invocation, &limits, error);
    if (r == 0)
        r = load_sides(invocation, sides, error);
    if (r == 0)
        r = verdict_print(invocation, sides, LENGTH_OF(sides), &limits);
    side_done(&sides[0]);
    side_done(&sides[1]);
    return r;
}

static const Command command_diff = {
    .name = "diff",
    .usage = "A B | --around MARK [NAME]",
    .summary = "Compare two sessions, time ranges (NAME@FROM..TO) or measurement files",
    .examples = "pmuctl diff before after\n"
                "pmuctl diff --around 'deploy 42' system --cgroup nginx.service\n"
                "pmuctl diff system@03:00..03:10 system@03:10..03:20\n"
                "pmuctl diff main.jsonl branch.jsonl --fail-above instructions=2%",
    .max_arguments = 2,
    .options = {diff_options, verdict_options},
    .private_use = PRIVATE_READS,
    .run = run_diff,
};
REGISTER_COMMAND(command_diff);

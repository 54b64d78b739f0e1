#include <ctype.h>
#include <inttypes.h>

#include "client/display/column_facts.h"
#include "client/measure/rounds.h"
#include "client/measure/run_options.h"
#include "client/measure/verdict.h"
#include "lib/clock.h"
#include "lib/log.h"
#include "lib/text.h"

#define DEFAULT_BUDGET_NS (25 * NS_PER_S)
#define TOPDOWN_SET "topdown1"

static const Option compare_options[] = {
    {"budget", 0, OPTION_DURATION, "D", "Give up after this long (default 25s, but at least 10 rounds)"},
    {"repeat", 'r', OPTION_NUMBER, "N", "Run exactly N rounds"},
    {"warmup", 0, OPTION_TEXT, "N", "First run N rounds unmeasured (default 1)"},
    {"prepare", 0, OPTION_TEXTS, "COMMAND",
     "Run this before each run, uncounted; give it once, or once for each command"},
    {"show-output", 0, OPTION_FLAG, NULL, "Send what the commands print to standard error"},
    {"events", 'e', OPTION_TEXTS, "EVENTS", "Events, in perf's syntax or libpfm4's"},
    {"metrics", 'M', OPTION_TEXTS, "METRICS", "Metrics, or sets of them (default: default and topdown1)"},
    {"cgroup", 0, OPTION_TEXTS, "X", "Count this cgroup while each command runs"},
    {"name", 0, OPTION_TEXT, "NAME", "Call the sessions NAME-a, NAME-b and so on"},
    {0},
};

typedef struct {
    size_t count;
    json_t *spec;
    char *pairing;
    Strings words[MAX_COMMANDS]; /* Each ends with NULL. */
    Strings names;
    RunRequest requests[MAX_COMMANDS];
    Side sides[MAX_COMMANDS];
} Contest;

static void contest_done(Contest *contest)
{
    for (size_t i = 0; i < contest->count; i++) {
        strings_done(&contest->words[i]);
        side_done(&contest->sides[i]);
    }
    json_decref(contest->spec);
    free(contest->pairing);
    strings_done(&contest->names);
}

DEFINE_SCOPED_VALUE(Contest, contest_done)

/* Whether the shell would only split it into words and execute a program. */
static bool is_plain(const char *command)
{
    for (const char *c = command; *c; c++)
        if (!isalnum((unsigned char)*c) && !strchr(" _-+=.,:/@%", *c))
            return false;
    SCOPED(strings_done) Strings words = {0};
    strings_split(&words, command, " ");
    SCOPED(free) char *program = strchr(words.items[0], '=') ? NULL : command_locate(words.items[0]);
    return program;
}

/* A shell's own millisecond would dilute the change, so there is none unless a command needs it. Then all have one. */
static int split_commands(char *const *commands, Contest *contest, Error *error)
{
    bool all_plain = true;
    for (size_t i = 0; i < contest->count; i++) {
        if (!commands[i][strspn(commands[i], " \t\r\n")])
            return error_set(error, ERROR_USAGE, "command %c is empty", side_letter(i));
        all_plain &= is_plain(commands[i]);
    }
    for (size_t i = 0; i < contest->count; i++) {
        Strings *words = &contest->words[i];
        strings_split(words, all_plain ? commands[i] : "/bin/sh -c", " ");
        if (!all_plain)
            strings_add(words, commands[i]);
        ARRAY_PUSH(*words, NULL);
    }
    return 0;
}

/* Its events may have to share the counters, which would blur a limit on those of the default set. */
static int add_topdown(Client *client, const ChangeLimits *limits, json_t *spec, Error *error)
{
    bool wanted = !json_object_get(spec, "events") && !json_object_get(spec, "metrics");
    ARRAY_FOREACH (limit, *limits) {
        const char *name = name_without_topic(limit->name);
        wanted &= !column_is(name, TRAIT_INSTRUCTIONS) && !column_is(name, TRAIT_CYCLES);
    }
    SCOPED(json_decref) json_t *reply = NULL;
    int r = wanted ? client_call(client, "Metrics", json_pack("{ss}", "pattern", TOPDOWN_SET), &reply, error) : 0;
    const json_t *metrics = json_object_get(reply, "metrics");
    bool supported = false;
    for (size_t i = 0; i < json_array_size(metrics); i++)
        supported |= json_get_bool(json_array_get(metrics, i), "supported");
    if (supported)
        json_object_set_new(spec, "metrics", json_pack("[ss]", "default", TOPDOWN_SET));
    return r;
}

static int make_requests(const Invocation *invocation, Contest *contest, Error *error)
{
    const json_t *options = invocation->options, *prepares = json_object_get(options, "prepare");
    if (json_array_size(prepares) > 1 && json_array_size(prepares) != contest->count)
        return error_set(error, ERROR_USAGE, "give --prepare once, or once for each of the %zu commands",
                         contest->count);
    if (json_object_get(options, "repeat") && json_object_get(options, "budget"))
        return error_set(error, ERROR_USAGE, "give --repeat or --budget, not both");
    RunRequest common = {0};
    int r = run_request_read(options, /* default_warmups */ 1, &common, error);
    contest->spec = common.spec;
    if (r == 0)
        r = split_commands(invocation->arguments, contest, error);
    if (r < 0)
        return r;
    SCOPED(strings_done) Strings named = {0};
    run_request_choose_events(&common, /* for_measurements */ false, &named);
    contest->pairing = xasprintf("%016" PRIx64, random_number());
    common.pairing = contest->pairing;
    common.repeats = json_get_integer(options, "repeat") ?: MAX_ROUNDS;
    common.launch.output = json_get_bool(options, "show-output") ? STREAMS_TO_STDERR : STREAMS_HIDDEN;

    for (size_t i = 0; i < contest->count; i++) {
        RunRequest *request = &contest->requests[i];
        *request = common;
        request->argv = contest->words[i].items;
        request->prepare = json_string_value(json_array_get(prepares, json_array_size(prepares) > 1 ? i : 0));
        if (common.name)
            request->name = *ARRAY_PUSH(contest->names, xasprintf("%s-%c", common.name, tolower(side_letter(i))));
    }
    return 0;
}

static int run_compare(const Invocation *invocation, Error *error)
{
    SCOPED(change_limits_done) ChangeLimits limits = {0};
    SCOPED(contest_done) Contest contest = {.count = invocation->argument_count};
    int64_t budget_ns = json_get_integer(invocation->options, "budget");
    RoundsRequest rounds = {.requests = contest.requests,
                            .count = contest.count,
                            .limits = &limits,
                            .is_fixed = json_object_get(invocation->options, "repeat"),
                            .budget_ns = budget_ns ?: DEFAULT_BUDGET_NS,
                            .min_rounds = budget_ns ? 1 : MIN_ROUNDS};
    int r = verdict_read_options(invocation, &limits, error);
    if (r == 0)
        r = make_requests(invocation, &contest, error);
    if (r == 0)
        r = add_topdown(invocation->client, &limits, contest.spec, error);
    if (r == 0)
        r = rounds_run(invocation->client, &rounds, contest.sides, error);
    if (r < 0)
        return r;

    sides_check_statuses(contest.sides, contest.count);
    bool failed = false;
    for (size_t i = 0; i < contest.count; i++) {
        free(EXCHANGE(contest.sides[i].command, xstrdup(invocation->arguments[i])));
        failed |= contest.sides[i].failure != NULL;
    }
    int status = verdict_print(invocation, contest.sides, contest.count, &limits);
    if (status == EXIT_REGRESSION && !invocation->json)
        log_error("to find the function, profile each command with 'pmuctl record --name NAME -- COMMAND', and see "
                  "'pmuctl profile NEW --against OLD'");
    return failed ? MAX(status, EXIT_UNMEASURABLE) : status;
}

static const Command command_compare = {
    .name = "compare",
    .usage = "[OPTION]... 'COMMAND A' 'COMMAND B'...",
    .summary = "Run commands in turns until it can tell how they differ",
    .examples = "pmuctl compare 'gzip -6 -c big' 'gzip -7 -c big'\n"
                "pmuctl compare --fail-above task-clock=2% --markdown old/bench new/bench\n"
                "pmuctl compare --prepare 'make clean' --budget 5m 'make -j4' 'make -j8' 'make -j16'",
    .min_arguments = 2,
    .max_arguments = MAX_COMMANDS,
    .options = {verdict_options, compare_options, repeat_options},
    .private_use = PRIVATE_RECORDS,
    .run = run_compare,
};
REGISTER_COMMAND(command_compare);

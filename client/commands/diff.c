#include <math.h>
#include <sys/stat.h>

#include "client/display/json.h"
#include "client/display/quantity.h"
#include "client/display/table.h"
#include "client/display/terminal.h"
#include "client/measure/comparison.h"
#include "client/measure/measurements.h"
#include "client/select.h"
#include "client/session.h"
#include "lib/clock.h"
#include "lib/log.h"
#include "lib/text.h"

#define DEFAULT_WINDOW_NS (5 * NS_PER_MINUTE)

static const Option diff_options[] = {
    {"around", 0, OPTION_TEXT, "MARK", "Compare the time before a mark, or a time, with the time after it"},
    {"window", 0, OPTION_DURATION, "D", "How much on each side of it (default 5m)"},
    {"cgroup", 0, OPTION_TEXTS, "X", "Only these cgroups"},
    {"command", 0, OPTION_TEXTS, "NAME", "Only the commands of this name or glob, if the session has processes"},
    {"events", 'e', OPTION_TEXTS, "EVENTS", "Only these events"},
    {"metrics", 'M', OPTION_TEXTS, "METRICS", "Only these metrics, or sets of them"},
    {"fail-above", 0, OPTION_TEXTS, "NAME=N%", "Exit 4 if it rose by more than this, and 3 if that cannot be told"},
    {"fail-below", 0, OPTION_TEXTS, "NAME=N%", "The same for a fall"},
    {0},
};

typedef struct {
    char *session, *since, *until; /* Each may be NULL. */
    const char *file;
    bool is_command;
    SampleSet samples;
    Strings topdown;
} Side;

static void side_done(Side *side)
{
    free(side->session);
    free(side->since);
    free(side->until);
    sample_set_done(&side->samples);
    strings_done(&side->topdown);
}

DEFINE_SCOPED_VALUE(Side, side_done)

static char *part_or_null(const char *start, const char *end)
{
    return end > start ? xstrndup(start, end - start) : NULL;
}

static bool looks_like_file(const char *text)
{
    return strchr(text, '/') || strstr(text, ".json");
}

static int read_operand(const char *text, Side *side, Error *error)
{
    struct stat status;
    const char *at = strchr(text, '@'), *dots = at ? strstr(at, "..") : NULL;
    if (stat(text, &status) == 0 ? !S_ISDIR(status.st_mode) : !at && looks_like_file(text)) {
        side->file = text;
        return 0;
    }
    if (at && !dots)
        return error_set(error, ERROR_USAGE, "write the range '%s' as NAME@FROM..TO", text);
    side->session = part_or_null(text, at ?: text + strlen(text));
    side->since = at ? part_or_null(at + 1, dots) : NULL;
    side->until = at ? part_or_null(dots + 2, dots + strlen(dots)) : NULL;
    return 0;
}

static int choose_session(const Invocation *invocation, const char *name, json_t *select, char **ret, Error *error)
{
    return session_choose(invocation->client, name ?: invocation_session(invocation, invocation->argument_count),
                          (SessionCriteria){.select = select}, ret, error);
}

static int choose_sides(const Invocation *invocation, Side *before, Side *after, Error *error)
{
    const char *around = json_get_string(invocation->options, "around");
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
    int64_t moment = 0, window = json_get_integer(invocation->options, "window") ?: DEFAULT_WINDOW_NS;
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
    *before = (Side){
        .session = xstrdup(session), .since = select_time_text(moment - window), .until = select_time_text(moment)};
    *after = (Side){
        .session = xstrdup(session), .since = select_time_text(moment), .until = select_time_text(moment + window)};
    return 0;
}

static void find_topdown(const json_t *shown, Strings *names)
{
    const json_t *metrics = json_object_get(session_latest_layout(shown), "metrics");
    for (size_t i = 0; i < json_array_size(metrics); i++) {
        SCOPED(strings_done) Strings sets = {0};
        json_to_strings(json_object_get(json_array_get(metrics, i), "sets"), "sets", &sets, NULL);
        if (strings_contain(&sets, "topdown"))
            strings_add(names, json_get_string(json_array_get(metrics, i), "name") ?: "");
    }
}

static void warn_if_cut_short(const json_t *session)
{
    if (!text_equal(json_get_string(session, "state"), "stopped") || json_get_string(session, "reason"))
        log_warning("session '%s' did not run to its end, so its last run may be only part of one",
                    json_get_string(session, "name"));
}

static int load_session(const Invocation *invocation, Side *side, Error *error)
{
    SCOPED(json_decref) json_t *shown = NULL, *select = NULL, *options = json_copy(invocation->options);
    if (side->since)
        json_object_set_new(options, "since", json_text(side->since));
    if (side->until)
        json_object_set_new(options, "until", json_text(side->until));
    int r = select_from_options(options, &select, error);
    if (r == 0 && !side->session)
        r = choose_session(invocation, NULL, select, &side->session, error);
    if (r == 0)
        r = session_show(invocation->client, side->session, &shown, error);
    if (r < 0)
        return r;
    find_topdown(shown, &side->topdown);
    const json_t *session = json_object_get(shown, "session");
    const char *name = json_get_string(session, "name");
    if (json_get_integer(session, "failed_runs") > 0)
        log_warning("%lld of the runs of '%s' failed, and are part of its means",
                    json_get_integer(session, "failed_runs"), name);
    side->is_command = session_is_command(session) && !side->since && !side->until;
    if (side->is_command) {
        warn_if_cut_short(session);
        return samples_of_repeats(invocation->client, name, select, &side->samples, error);
    }
    /* By repeat, a recording has one total as it does by system, but that keeps the pressure of a single cgroup. */
    Scope by = session_is_command(session) || json_object_get(select, "commands") ? SCOPE_SYSTEM : SCOPE_REPEAT;
    return samples_of_intervals(invocation->client, name, select, by, json_get_integer(session, "interval_ns"),
                                &side->samples, error);
}

static int load_side(const Invocation *invocation, Side *side, Error *error)
{
    if (!side->file)
        return load_session(invocation, side, error);
    int r = measurements_read(side->file, &side->samples, error);
    if (r == 0 || side->samples.count > 0 || looks_like_file(side->file))
        return r;
    /* A session is often named after the program that it measured, which may be in this folder. */
    Error as_session;
    side->session = xstrdup(STEAL(side->file));
    r = load_session(invocation, side, &as_session);
    if (r < 0)
        return error_prefix(error, "%s; as a file, ", as_session.message);
    return 0;
}

static json_t *overall_or_null(const Samples *samples)
{
    return json_finite(samples && value_has_number(&samples->overall) ? samples->overall.real : NAN);
}

static bool is_rate(const Change *change)
{
    return (change->before ?: change->after)->per_second;
}

static void print_as_json(const Changes *changes, const char *verdict)
{
    json_t *rows = json_array();
    ARRAY_FOREACH (change, *changes)
        json_array_append_new(rows,
                              json_pack("{ss ss+ so so so so so ss}", "name", change->name, "unit", change->unit,
                                        is_rate(change) ? "/s" : "", "a", overall_or_null(change->before), "b",
                                        overall_or_null(change->after), "change_percent", json_finite(change->change),
                                        "low_percent", json_finite(change->low), "high_percent",
                                        json_finite(change->high), "verdict", verdict_names[change->verdict]));
    SCOPED(json_decref) json_t *all = json_pack("{so ss}", "changes", rows, "verdict", verdict);
    print_json(all);
}

static void add_overall(Table *table, const Samples *samples)
{
    bool rate = samples && samples->per_second && value_has_number(&samples->overall);
    table_add(table, "%s%s", samples ? quantity_format(&samples->overall, samples->unit).text : "", rate ? "/s" : "");
}

static void print_for_people(const Changes *changes, const char *verdict)
{
    SCOPED(table_free) Table *table = table_new("lrrrrl");
    table_add_texts(table, "", "A", "B", "CHANGE", "95% INTERVAL", "");
    ARRAY_FOREACH (change, *changes) {
        bool names_unit = *change->unit && !quantity_shows_unit(change->unit);
        table_add(table, names_unit ? "%s (%s)" : "%s%.0s", change->name, change->unit);
        add_overall(table, change->before);
        add_overall(table, change->after);
        SCOPED(free)
        char *moved = xasprintf("%+.2f%%", change->change),
             *interval = xasprintf("%+.2f%% to %+.2f%%", change->low, change->high);
        table_add(table, "%s", isfinite(change->change) ? moved : "");
        table_add(table, "%s", isfinite(change->low) ? interval : "");
        table_add(table, "%s", change->verdict == VERDICT_SAME ? "" : verdict_names[change->verdict]);
    }
    table_print(table, stdout);
    putchar('\n');
    terminal_print_paragraph(0, verdict);
}

/* With no changes, it only checks how the limits are written. */
static int check_limits(const json_t *options, const Changes *changes, Error *error)
{
    int status = 0;
    for (int falls = 0; falls <= 1; falls++) {
        const json_t *limits = json_object_get(options, falls ? "fail-below" : "fail-above");
        for (size_t i = 0; i < json_array_size(limits); i++) {
            int r = changes_check_limit(changes, json_string_value(json_array_get(limits, i)), falls, error);
            if (r < 0)
                return r;
            status = MAX(status, r);
        }
    }
    return status;
}

static int run_diff(const Invocation *invocation, Error *error)
{
    SCOPED(side_done) Side before = {0}, after = {0};
    int r = check_limits(invocation->options, /* changes */ NULL, error);
    if (r == 0)
        r = choose_sides(invocation, &before, &after, error);
    bool one_session = !before.file && !before.session && !after.file && !after.session;
    if (r == 0)
        r = load_side(invocation, &before, error);
    if (one_session)
        after.session = xstrdup(before.session);
    if (r == 0)
        r = load_side(invocation, &after, error);
    if (r < 0)
        return r;
    if (!before.file != !after.file || before.is_command != after.is_command)
        return error_set(error, ERROR_USAGE,
                         "compare like with like: two files, two commands' sessions, or two recordings");
    if (before.file && (select_names_series(invocation->options) || json_object_get(invocation->options, "cgroup")))
        return error_set(error, ERROR_USAGE, "-e, -M and --cgroup select from sessions, not from files");

    Changes changes = changes_between(&before.samples, &after.samples);
    SCOPED(free) char *verdict = changes_verdict(&changes, &after.topdown);
    if (invocation->json)
        print_as_json(&changes, verdict);
    else
        print_for_people(&changes, verdict);
    fflush(stdout);
    r = check_limits(invocation->options, &changes, error);
    free(changes.items);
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
    .options = {diff_options},
    .private_use = PRIVATE_READS,
    .run = run_diff,
};
REGISTER_COMMAND(command_diff);

#include "client/blame/printing.h"
#include "client/display/column_facts.h"
#include "client/display/json.h"
#include "client/display/terminal.h"
#include "client/range.h"
#include "client/select.h"
#include "lib/log.h"
#include "lib/text.h"

static const Option blame_options[] = {
    {"cgroup", 0, OPTION_TEXTS, "X",
     "Account for all that this cgroup waited: a path, glob, systemd unit or container"},
    {"window", 0, OPTION_DURATION, "D", "How long a time to look at (default 1m, up to now or the session's end)"},
    {0},
};

static int choose_range(const json_t *options, const json_t *shown, BlameRequest *request, Error *error)
{
    const json_t *session = json_object_get(shown, "session");
    int64_t started_ns = json_get_integer(session, "started_ns");
    int64_t end_ns = json_get_integer(session, "ended_ns") ?: clock_ns(CLOCK_REALTIME);
    int64_t length_ns = json_get_integer(options, "window") ?: DEFAULT_WINDOW_NS;
    RangeBounds asked = {0};
    int r = range_bounds(options, shown, &asked, error);
    if (r < 0)
        return r;
    int64_t since_ns = asked.since_ns, until_ns = asked.until_ns;
    /* A window that would reach past the session's end ends with it. */
    if (json_object_get(options, "at") && until_ns > end_ns && since_ns < end_ns)
        until_ns = end_ns;
    if (until_ns == INT64_MAX)
        until_ns = since_ns < end_ns ? end_ns : since_ns + length_ns;
    if (!json_object_get(options, "since"))
        since_ns = until_ns - length_ns;
    if (since_ns >= until_ns)
        return error_set(error, ERROR_USAGE, "--since must be before --until");
    request->since_ns = started_ns < until_ns ? MAX(since_ns, started_ns) : since_ns;
    request->until_ns = end_ns > request->since_ns ? MIN(until_ns, end_ns) : until_ns;
    return 0;
}

static void print_for_people(const BlameRequest *request, const json_t *findings)
{
    SCOPED(blame_lines_done) BlameLines lines = blame_lines(request, findings, terminal_size(stdout).columns);
    ARRAY_FOREACH (line, lines)
        terminal_print_paragraph(line->indent, line->text);
}

/* With no name, the session has the pressure of cgroups at the time in question. */
static int show_session(const Invocation *invocation, json_t **ret, Error *error)
{
    const json_t *options = invocation->options;
    const char *moment = json_get_string(options, "at") ?: json_get_string(options, "until");
    SCOPED(json_decref) json_t *select = NULL;
    int r = json_object_get(options, "since") ? select_from_options(options, &select, error)
                                              : select_moment(moment ?: "now", &select, error);
    if (r < 0)
        return r;
    json_object_update_new(select, json_pack("{s[s]}", "events", column_of_pressure("cpu")));
    json_object_set(select, "cgroups", json_object_get(options, "cgroup"));
    select_set_scope(select, SCOPE_CGROUP);
    r = session_show_for(invocation->client, invocation_session(invocation, 0), (SessionCriteria){.select = select},
                         ret, error);
    if (r == ERROR_UNKNOWN_NAME && invocation->argument_count > 0 && text_after(error->message, "unknown session")) {
        Error cause = *error;
        return error_set(error, r, "%s (a cgroup goes after --cgroup)", cause.message);
    }
    if (r == 0 && invocation->json) /* Otherwise the text says which. */
        print_notes(json_object_get(*ret, "notes"));
    return r;
}

/* Damage limits the findings, so its notes go with them. */
static void pass_on_notes(const NoteList *daemon_notes, json_t *findings)
{
    size_t damaged = 0;
    ARRAY_FOREACH (note, *daemon_notes) {
        if (note->code == NOTE_DAMAGED)
            json_array_insert_new(json_object_get(findings, "notes"), damaged++, json_text(note->text));
        else
            log_warning("%s", note->text);
    }
}

static int run_blame(const Invocation *invocation, Error *error)
{
    SCOPED(json_decref) json_t *shown = NULL, *findings = NULL;
    SCOPED(note_list_done) NoteList daemon_notes = {0};
    BlameRequest request = {.client = invocation->client,
                            .cgroups = json_object_get(invocation->options, "cgroup"),
                            .daemon_notes = &daemon_notes};
    int r = range_check(invocation->options, error);
    r = r ?: show_session(invocation, &shown, error);
    r = r ?: choose_range(invocation->options, shown, &request, error);
    if (r < 0)
        return r;
    request.session = json_get_string(json_object_get(shown, "session"), "name");
    r = blame_analyze(&request, &findings, error);
    if (r < 0)
        return r;
    pass_on_notes(&daemon_notes, findings);
    if (!invocation->json) {
        print_for_people(&request, findings);
        return 0;
    }
    print_notes(json_object_get(findings, "notes"));
    SCOPED(json_decref)
    json_t *answer = json_pack("{sO sO}", "victims", json_object_get(findings, "victims"), "suspects",
                               json_object_get(findings, "suspects"));
    print_json(answer);
    return 0;
}

static const Command command_blame = {
    .name = "blame",
    .usage = "[NAME]",
    .summary = "Say which cgroups were slowed down, when, and by whom",
    .examples = "pmuctl blame\n"
                "pmuctl blame --cgroup nginx.service --since 03:00 --until 03:30\n"
                "pmuctl blame system --at 'yesterday 03:10' --window 10m\n"
                "pmuctl blame --at 'deploy 42' --json",
    .max_arguments = 1,
    .options = {blame_options, range_options},
    .private_use = PRIVATE_READS,
    .run = run_blame,
};
REGISTER_COMMAND(command_blame);

#include "client/blame/blame.h"
#include "client/display/captions.h"
#include "client/display/column_facts.h"
#include "client/display/json.h"
#include "client/display/terminal.h"
#include "client/select.h"
#include "client/session.h"
#include "lib/log.h"
#include "lib/timestamp.h"

#define DEFAULT_WINDOW_NS NS_PER_MINUTE
#define MAX_WINDOW_NS (3650 * NS_PER_DAY)
#define MAX_SHOWN 10
#define INDENT 4

static const Option blame_options[] = {
    {"at", 0, OPTION_TEXT, "TIME", "The middle of the window: a time or a mark (default: the session's last window)"},
    {"window", 0, OPTION_DURATION, "D", "How long a time to look at (default 1m)"},
    {0},
};

typedef struct {
    int64_t since_ns, until_ns;
} BlameWindow;

static int choose_window(const json_t *options, const json_t *shown, BlameWindow *ret, Error *error)
{
    const json_t *session = json_object_get(shown, "session");
    const char *at = json_get_string(options, "at");
    int64_t length_ns = json_object_get(options, "window") ? json_get_integer(options, "window") : DEFAULT_WINDOW_NS;
    if (length_ns <= 0 || length_ns > MAX_WINDOW_NS)
        return error_set(error, ERROR_USAGE, "the window must be longer than 0, and at most 3650d");
    int64_t end_ns = json_get_integer(session, "ended_ns") ?: clock_ns(CLOCK_REALTIME), middle_ns = end_ns;
    int r = 0;
    if (at)
        r = select_find_moment(json_object_get(shown, "marks"), at, &middle_ns, error);
    if (r < 0)
        return r;
    /* A window that would reach past the session's end ends with it. */
    middle_ns = MIN(MAX(middle_ns, 0), INT64_MAX / 2);
    int64_t until_ns = middle_ns + length_ns / 2;
    if (until_ns > end_ns && until_ns - length_ns < end_ns)
        until_ns = end_ns;
    *ret = (BlameWindow){until_ns - length_ns, until_ns};
    return 0;
}

static const char *time_of_day(const TimestampText *local)
{
    return strchr(local->text, ' ') + 1;
}

static void print_entry(size_t rank, const json_t *entry, bool with_dates)
{
    SCOPED(free) char *name = caption_title(json_get_string(entry, "target"), json_get_string(entry, "label"));
    const char *cause = json_get_string(entry, "cause");
    TimestampText since = timestamp_format_local(json_get_integer(entry, "since_ns"));
    TimestampText until = timestamp_format_local(json_get_integer(entry, "until_ns"));
    SCOPED(free)
    char *title =
        xasprintf("%s  [%s%s%s, %s to %s]", name, json_get_string(entry, "resource"), cause ? ", " : "", cause ?: "",
                  with_dates ? since.text : time_of_day(&since), with_dates ? until.text : time_of_day(&until));
    printf("%2zu. ", rank);
    terminal_print_rest(stdout, INDENT, title);
    terminal_print_paragraph(INDENT, json_get_string(entry, "evidence"));
}

static void print_entries(const char *heading, const json_t *entries, bool with_dates)
{
    size_t count = json_array_size(entries);
    printf("\n%s%s\n", heading, count == 0 ? ": none" : "");
    for (size_t i = 0; i < MIN(count, MAX_SHOWN); i++)
        print_entry(i + 1, json_array_get(entries, i), with_dates);
    if (count > MAX_SHOWN)
        printf("%*sand %zu more, which --json lists\n", INDENT, "", count - MAX_SHOWN);
}

static void print_for_people(const json_t *session, BlameWindow window, const json_t *findings, bool damaged)
{
    const json_t *victims = json_object_get(findings, "victims"), *suspects = json_object_get(findings, "suspects");
    int64_t started_ns = json_get_integer(session, "started_ns");
    if (started_ns < window.until_ns)
        window.since_ns = MAX(window.since_ns, started_ns);
    SCOPED(free)
    char *heading =
        xasprintf("Session %s, %s to %s", json_get_string(session, "name"),
                  timestamp_format_local(window.since_ns).text, timestamp_format_local(window.until_ns).text);
    terminal_print_paragraph(0, heading);
    if (json_array_size(victims) > 0) {
        bool with_dates = window.until_ns - window.since_ns > 4 * NS_PER_HOUR;
        print_entries("Victims", victims, with_dates);
        print_entries("Suspects", suspects, with_dates);
    } else if (json_get_bool(findings, "judged")) {
        terminal_print_paragraph(0, damaged ? "Nothing stands out in the time that is not lost."
                                            : "Nothing stands out: no cgroup was slowed down against its own earlier "
                                              "level.");
    }
    const json_t *notes = json_object_get(findings, "notes");
    if (json_array_size(suspects) + json_array_size(notes) > 0)
        putchar('\n');
    if (json_array_size(suspects) > 0)
        terminal_print_paragraph(0, BLAME_CAVEAT);
    for (size_t i = 0; i < json_array_size(notes); i++) {
        SCOPED(free) char *note = xasprintf("Note: %s.", json_string_value(json_array_get(notes, i)));
        terminal_print_paragraph(0, note);
    }
}

/* With no name, the session has the pressure of cgroups at the time in question. */
static int show_session(const Invocation *invocation, json_t **ret, Error *error)
{
    SCOPED(json_decref) json_t *select = NULL;
    int r = select_moment(json_get_string(invocation->options, "at") ?: "now", &select, error);
    if (r < 0)
        return r;
    json_object_update_new(select, json_pack("{s[s]}", "events", column_of_pressure("cpu")));
    select_set_scope(select, SCOPE_CGROUP);
    r = session_show_for(invocation->client, invocation_session(invocation, 0), (SessionCriteria){.select = select},
                         ret, error);
    if (r == 0 && invocation->json) /* Otherwise the heading says which. */
        print_notes(json_object_get(*ret, "notes"));
    return r;
}

/* Damage limits the findings, so its notes go with them. Returns whether there was any. */
static bool pass_on_notes(const NoteList *daemon_notes, json_t *findings)
{
    size_t damaged = 0;
    ARRAY_FOREACH (note, *daemon_notes) {
        if (note->code == NOTE_DAMAGED)
            json_array_insert_new(json_object_get(findings, "notes"), damaged++, json_text(note->text));
        else
            log_warning("%s", note->text);
    }
    return damaged > 0;
}

static int run_blame(const Invocation *invocation, Error *error)
{
    SCOPED(json_decref) json_t *shown = NULL, *findings = NULL;
    BlameWindow window = {0};
    int r = show_session(invocation, &shown, error);
    if (r == 0)
        r = choose_window(invocation->options, shown, &window, error);
    if (r < 0)
        return r;
    const json_t *session = json_object_get(shown, "session");
    SCOPED(note_list_done) NoteList daemon_notes = {0};
    r = blame_analyze(invocation->client, json_get_string(session, "name"), window.since_ns, window.until_ns,
                      &daemon_notes, &findings, error);
    if (r < 0)
        return r;
    bool damaged = pass_on_notes(&daemon_notes, findings);
    if (!invocation->json) {
        print_for_people(session, window, findings, damaged);
        return 0;
    }
    print_notes(json_object_get(findings, "notes"));
    json_object_del(findings, "notes");
    json_object_del(findings, "judged");
    json_object_del(findings, "checked");
    print_json(findings);
    return 0;
}

static const Command command_blame = {
    .name = "blame",
    .usage = "[NAME]",
    .summary = "Find slowed-down cgroups, and the neighbours whose use rose with it",
    .examples = "pmuctl blame\n"
                "pmuctl blame system --at 'yesterday 03:10' --window 10m\n"
                "pmuctl blame --at 'deploy 42' --json",
    .max_arguments = 1,
    .options = {blame_options},
    .private_use = PRIVATE_READS,
    .run = run_blame,
};
REGISTER_COMMAND(command_blame);

#include <signal.h>

#include "client/display/grid.h"
#include "client/formats/lines.h"
#include "client/overview/overview.h"
#include "client/overview/plan.h"
#include "client/range.h"
#include "client/select.h"
#include "lib/duration.h"
#include "lib/text.h"
#include "proto/spec.h"

typedef struct {
    bool json;
    GridStyle style;
    Grid *grid;
    Overview *overview; /* NULL if it is not wanted. */
    bool has_begun;
    LineWriter writer;
} LiveView;

static void live_view_done(LiveView *view)
{
    grid_free(view->grid);
    overview_free(view->overview);
    lines_done(&view->writer);
}

DEFINE_SCOPED_VALUE(LiveView, live_view_done)

static volatile sig_atomic_t printing, interrupted;

/* Ctrl-C is how this command is meant to end. The first one lets the lines that are being printed finish. */
static void end_quietly(int signal_number)
{
    (void)signal_number;
    if (!printing || interrupted)
        _exit(0);
    interrupted = true;
}

static int print_lines(LiveView *view, const RecordBatch *batch, Error *error)
{
    if (view->json)
        return lines_write(&view->writer, batch, error);
    if (view->overview && !view->has_begun && batch->record_count > 0)
        overview_print_hint(NULL);
    view->has_begun |= batch->record_count > 0;
    if (view->overview)
        return overview_add(view->overview, batch, error);
    if (!view->grid)
        view->grid = grid_new(batch, view->style);
    grid_add(view->grid, batch);
    grid_explain(view->grid);
    grid_print(view->grid);
    return output_finish(view->writer.output, error);
}

static int take_batch(void *context, const RecordBatch *batch, Error *error)
{
    printing = true;
    int r = print_lines(context, batch, error);
    printing = false;
    return r == 0 && interrupted ? 1 : r;
}

/* The first of them that was given, or NULL. */
static const char *find_option(const json_t *options, const char *const *names)
{
    for (; *names; names++)
        if (json_object_get(options, *names))
            return *names;
    return NULL;
}

/* What to count, if this has to count for itself. */
static int make_spec(const json_t *options, bool has_target, json_t **ret, Error *error)
{
    SCOPED(json_decref) json_t *copy = json_deep_copy(options);
    if (!has_target && !json_object_get(options, "cgroup") && text_equal(json_get_string(options, "by"), "cgroup"))
        json_object_set_new(copy, "all-cgroups", json_true());
    Scope by = scope_from_name(json_get_string(options, "by"));
    if (by == SCOPE_COMMAND || by == SCOPE_PROCESS)
        json_object_set_new(copy, "processes", json_true());
    json_object_del(copy, "duration");
    return spec_from_options(copy, ret, error);
}

static int make_parameters(const Invocation *invocation, const char *session, json_t *parameters, Error *error)
{
    const json_t *options = invocation->options;
    const char *beside_cgroups = find_option(options, (const char *[]){"system", "cpu", "pid", NULL});
    const char *own =
        beside_cgroups ? beside_cgroups : find_option(options, (const char *[]){"all-cgroups", "top-cgroups", NULL});
    SCOPED(json_decref) json_t *select = NULL;
    SCOPED(json_decref) json_t *spec = NULL;
    int r = select_from_options(options, &select, error);
    if (r == 0)
        r = make_spec(options, own, &spec, error);
    if (r < 0)
        return r;

    if (!own && json_object_get(options, "interval"))
        own = "interval";
    if (own && invocation->argument_count > 0)
        return error_set(error, ERROR_USAGE, "--%s is for counting afresh, but session '%s' was named; to see %s", own,
                         invocation->arguments[0],
                         text_equal(own, "interval") ? "it less often use --step" : "part of it use --by or --cgroup");
    if (beside_cgroups)
        json_object_del(select, "cgroups");
    if (json_object_get(options, "duration") && !json_object_get(select, "until"))
        json_object_set_new(select, "until",
                            json_sprintf("+%s", duration_format(json_get_integer(options, "duration")).text));

    if (!invocation->json && select_ranks(select))
        json_object_set_new(select, "own_use", json_true());
    json_object_set(parameters, "select", select);
    json_object_set(parameters, own ? "spec" : "fallback", spec);
    json_object_set_new(parameters, "session", json_text(own ? NULL : session));
    json_object_set(parameters, "count", json_object_get(options, "count"));
    return 0;
}

/* Left to itself the overview is of the cgroups, whose first row is the machine, wherever they are all counted. */
static void prefer_cgroups(const Invocation *invocation, json_t *parameters)
{
    json_t *select = json_object_get(parameters, "select"), *spec = json_object_get(parameters, "spec");
    if (json_object_get(select, "by") || json_object_get(select, "cgroups") || select_ranks(select))
        return;
    SCOPED(json_decref) json_t *shown = NULL;
    Error none;
    if (!spec)
        session_show_for(invocation->client, json_get_string(parameters, "session"), (SessionCriteria){.running = true},
                         &shown, &none);
    json_t *session = json_object_get(shown, "session");
    if (!overview_lists_cgroups(spec ?: json_object_get(session, "spec")) || (!spec && !session_is_running(session)))
        return;
    print_notes(json_object_get(shown, "notes"));
    select_set_scope(select, SCOPE_CGROUP);
    json_object_set(parameters, "session", json_object_get(session, "name"));
}

static int run_live(const Invocation *invocation, Error *error)
{
    SCOPED(json_decref) json_t *parameters = json_object();
    SCOPED(free) char *name = NULL;
    int r =
        range_resolve(invocation, invocation_session(invocation, 0), (SessionCriteria){.running = true}, &name, error);
    if (r == 0)
        r = make_parameters(invocation, name, parameters, error);
    if (r < 0)
        return r;

    const char *session = json_get_string(parameters, "session");
    if (session && json_object_get(invocation->options, "db"))
        return error_set(error, ERROR_USAGE,
                         "no session runs in a file; 'pmuctl --db FILE query %s' shows what it holds", session);
    /* A pmud of pmuctl's own would have no session to follow. */
    r = client_connect(invocation->client, session ? PRIVATE_NEVER : PRIVATE_NO_STORE, error);
    if (r < 0)
        return r;
    sigaction(SIGINT, &(struct sigaction){.sa_handler = end_quietly, .sa_flags = SA_RESTART}, NULL);
    SCOPED(live_view_done)
    LiveView view = {
        .json = invocation->json,
        .style = {.live = true, .named = select_names_series(invocation->options)},
        .writer = {.syntax = &json_lines_syntax, .output = &(Output){.stream = stdout}},
    };
    if (overview_is_wanted(invocation)) {
        prefer_cgroups(invocation, parameters);
        view.overview = overview_new(json_object_get(parameters, "select"), /* live */ true);
    }
    r = rows_stream(invocation->client, "Live", STEAL(parameters), take_batch, &view, error);
    if (r >= 0 && view.grid)
        grid_explain(view.grid);
    return MIN(r, 0);
}

static const Option live_options[] = {
    {"count", 0, OPTION_NUMBER, "N", "End after this many intervals or steps"},
    {"full", 0, OPTION_FLAG, NULL, OVERVIEW_FULL_HELP},
    {0},
};

static const Command live_command = {
    .name = "live",
    .usage = "[NAME]",
    .summary = "Print counters as each interval ends",
    .examples = "pmuctl live --count 5\n"
                "pmuctl live --by cgroup --sort CPUWAIT --top 5\n"
                "pmuctl live --pid 1234 -e page-faults,context-switches -I 250ms",
    .max_arguments = 1,
    .options = {live_options, range_options, select_options, without_profile, spec_options},
    .private_use = PRIVATE_NO_STORE,
    .run = run_live,
};
REGISTER_COMMAND(live_command);

#include "client/display/grid.h"
#include "client/display/listing.h"
#include "client/formats/lines.h"
#include "client/overview/overview.h"
#include "client/overview/plan.h"
#include "client/range.h"
#include "client/select.h"
#include "lib/log.h"
#include "lib/text.h"

/* Widths are fitted to this many lines at a time, so that memory does not grow with the range. */
#define LINES_PER_PAGE 10000

typedef struct {
    bool named, summary;
    size_t records;
    Grid *grid;
    Listing *listing;
} QueryView;

static void query_view_done(QueryView *view)
{
    grid_free(view->grid);
    listing_free(view->listing);
}

DEFINE_SCOPED_VALUE(QueryView, query_view_done)

static int take_batch(void *context, const RecordBatch *batch, Error *error)
{
    QueryView *view = context;
    view->records += batch->record_count;
    if (view->summary || view->records == 1)
        listing_add(view->listing, batch);
    if (view->summary)
        return 0;
    if (!view->grid)
        view->grid = grid_new(batch, (GridStyle){.named = view->named});
    grid_add(view->grid, batch);
    if (grid_lines_held(view->grid) >= LINES_PER_PAGE)
        grid_print(view->grid);
    return output_finish(&(Output){.stream = stdout}, error);
}

static int print_table(const Invocation *invocation, const char *session, json_t *select, Error *error)
{
    bool named = select_names_series(invocation->options);
    SCOPED(query_view_done)
    QueryView view = {.named = named, .summary = json_get_bool(select, "summary"), .listing = listing_new(named)};
    int r = rows_query(invocation->client, session, select, take_batch, &view, error);
    if (r < 0)
        return r;
    if (view.summary || view.records <= 1) {
        listing_print(view.listing);
    } else {
        grid_print(view.grid);
        grid_explain(view.grid);
    }
    return output_finish(&(Output){.stream = stdout}, error);
}

/* Returns 1 if there were rows. */
static int print_overview_table(Client *client, const char *session, json_t *select, NoteList *notes, Error *error)
{
    SCOPED(overview_free) Overview *overview = overview_new(select, /* live */ false);
    int r = rows_query_noting(client, session, select, notes, overview_add, overview, error);
    if (r < 0)
        return r;
    bool has_rows = overview_finish(overview);
    if (has_rows)
        putchar('\n');
    return has_rows;
}

/* One row of totals is short enough in full, and what counts of a command is its totals, not its rates. */
static bool wants_totals(const json_t *session, const json_t *select)
{
    Scope by = scope_from_name(json_get_string(select, "by"));
    bool one_target = by == SCOPE_SYSTEM ||
                      (select_names_each_row(select) && json_array_size(json_object_get(select, "cgroups")) == 1);
    if (by == SCOPE_COUNT && !json_object_get(select, "cgroups") && !json_object_get(select, "commands"))
        one_target = spec_named(json_object_get(session, "spec")).cpus ||
                     !overview_lists_cgroups(json_object_get(session, "spec"));
    return session_is_command(session) || (one_target && text_equal(json_get_string(select, "step"), "all"));
}

static int print_overview(const Invocation *invocation, const char *name, json_t *select, Error *error)
{
    SCOPED(json_decref) json_t *shown = NULL;
    int r = session_show_for(invocation->client, name, (SessionCriteria){.select = select}, &shown, error);
    if (r < 0)
        return r;
    if (wants_totals(json_object_get(shown, "session"), select))
        return print_table(invocation, name, select, error);
    print_notes(json_object_get(shown, "notes"));

    const char *session = json_get_string(json_object_get(shown, "session"), "name");
    SCOPED(free) char *choices = overview_plan_query(shown, select);
    SCOPED(json_decref) json_t *of_cgroups = overview_plan_cgroups(shown, select);
    SCOPED(note_list_done) NoteList notes = {0};
    r = print_overview_table(invocation->client, session, select, &notes, error);
    Error failure;
    int second =
        r > 0 && of_cgroups ? print_overview_table(invocation->client, session, of_cgroups, &notes, &failure) : 0;
    if (second < 0)
        note_add(&notes, NOTE_OTHER, "the cgroups are left out: %s", failure.message);
    ARRAY_FOREACH (note, notes)
        log_warning("%s", note->text);
    if (r > 0)
        overview_print_hint(choices);
    return MIN(r, 0);
}

static int print_array(const Invocation *invocation, const char *session, json_t *select, Error *error)
{
    SCOPED(lines_done) LineWriter writer = {.syntax = &json_array_syntax, .output = &(Output){.stream = stdout}};
    int r = rows_query(invocation->client, session, select, lines_write, &writer, error);
    if (r < 0)
        return r;
    return lines_finish(&writer, error);
}

static int run_query(const Invocation *invocation, Error *error)
{
    SCOPED(json_decref) json_t *select = NULL;
    SCOPED(free) char *session = NULL;
    int r = range_resolve(invocation, invocation_session(invocation, 0), (SessionCriteria){0}, &session, error);
    if (r == 0)
        r = select_from_options(invocation->options, &select, error);
    if (r < 0)
        return r;
    if (json_get_bool(invocation->options, "summary"))
        json_object_set_new(select, "summary", json_true());
    if (invocation->json)
        return print_array(invocation, session, select, error);
    if (select_ranks(select))
        json_object_set_new(select, "own_use", json_true());
    if (overview_is_wanted(invocation))
        return print_overview(invocation, session, select, error);
    return print_table(invocation, session, select, error);
}

static const Option query_options[] = {
    {"command", 0, OPTION_TEXTS, "NAME", "Only the commands of this name or glob, if the session has processes"},
    {"summary", 0, OPTION_FLAG, NULL, "The mean, min, max and p95 of the steps, in place of the steps"},
    {"full", 0, OPTION_FLAG, NULL, OVERVIEW_FULL_HELP},
    {0},
};

static const Command query_command = {
    .name = "query",
    .usage = "[NAME]",
    .summary = "Show what a session recorded",
    .examples = "pmuctl query\n"
                "pmuctl query --at 03:10 --window 5m --by process --sort WAITED --top 5\n"
                "pmuctl query --since -15m --step 1m\n"
                "pmuctl query --since 'yesterday 03:10' --until 'yesterday 03:20' --cgroup nginx.service\n"
                "pmuctl query --since -7d --by cgroup --sort own_cpus_busy --top 10\n"
                "pmuctl query --since -1h -M ipc --summary",
    .max_arguments = 1,
    .options = {range_options, select_options, query_options},
    .private_use = PRIVATE_READS,
    .run = run_query,
};
REGISTER_COMMAND(query_command);

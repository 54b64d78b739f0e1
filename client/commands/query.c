#include "client/display/grid.h"
#include "client/display/listing.h"
#include "client/formats/lines.h"
#include "client/select.h"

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

static int print_table(const Invocation *invocation, json_t *select, Error *error)
{
    bool named = select_names_series(invocation->options);
    if (json_object_get(select, "sort") || json_object_get(select, "top"))
        json_object_set_new(select, "own_use", json_true());
    SCOPED(query_view_done)
    QueryView view = {.named = named, .summary = json_get_bool(select, "summary"), .listing = listing_new(named)};
    int r = rows_query(invocation->client, invocation_session(invocation, 0), select, take_batch, &view, error);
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

static int print_array(const Invocation *invocation, json_t *select, Error *error)
{
    SCOPED(lines_done) LineWriter writer = {.syntax = &json_array_syntax, .output = &(Output){.stream = stdout}};
    int r = rows_query(invocation->client, invocation_session(invocation, 0), select, lines_write, &writer, error);
    if (r < 0)
        return r;
    return lines_finish(&writer, error);
}

static int run_query(const Invocation *invocation, Error *error)
{
    SCOPED(json_decref) json_t *select = NULL;
    int r = select_from_options(invocation->options, &select, error);
    if (r < 0)
        return r;
    if (json_get_bool(invocation->options, "summary"))
        json_object_set_new(select, "summary", json_true());
    if (invocation->json)
        return print_array(invocation, select, error);
    return print_table(invocation, select, error);
}

static const Option query_options[] = {
    {"command", 0, OPTION_TEXTS, "NAME", "Only the commands of this name or glob, if the session has processes"},
    {"summary", 0, OPTION_FLAG, NULL, "The mean, min, max and p95 of the steps, in place of the steps"},
    {0},
};

static const Command query_command = {
    .name = "query",
    .usage = "[NAME]",
    .summary = "Show what a session recorded",
    .examples = "pmuctl query --since -15m --step 1m\n"
                "pmuctl query --since 'yesterday 03:10' --until 'yesterday 03:20' --cgroup nginx.service\n"
                "pmuctl query --since -7d --by cgroup --sort own_cpus_busy --top 10\n"
                "pmuctl query --since -1h -M ipc --summary",
    .max_arguments = 1,
    .options = {select_options, query_options},
    .private_use = PRIVATE_READS,
    .run = run_query,
};
REGISTER_COMMAND(query_command);

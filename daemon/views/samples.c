/* The values of a query, chosen as SQL chooses: by exact names, by the time that a row shows, and with no rows in
 * place of an error where nothing matches. */
#include "lib/text.h"
#include "query/range.h"
#include "views/views.h"

typedef struct {
    Store *store;
    const ReplyWriter *reply_writer;
    const char *target, *name; /* NULL for all. */
    json_int_t first_ns, last_ns;
    int minutes;
    json_int_t scans, intervals, samples; /* What was read. */
} SamplesSearch;

/* One session at one scope. */
typedef struct {
    SamplesSearch *search;
    const SessionRecord *session;
    Grouping grouping;
    SeriesSet series;
    Reply *reply;
    Aggregator *aggregator;
    char *phase;
    Error *error;
} ScopeScan;

static bool wants_no_target(void *context, const Target *target)
{
    (void)context, (void)target;
    return false;
}

typedef struct {
    int64_t end_ns;
    int64_t midpoint_ns;
    bool met_frame;
} EdgeProbe;

static int probe_frame(void *context, const Frame *frame)
{
    EdgeProbe *probe = context;
    probe->met_frame = true;
    if (frame->wall_ns >= probe->end_ns)
        probe->midpoint_ns = MIN(probe->midpoint_ns, frame_midpoint(frame));
    return 0;
}

/* The store finds a frame by its midpoint and a row shows its end, so one frame may lie across the first time that
 * is wanted. It can be of any length, so this looks back ever further, until it meets a frame. */
static int find_first_midpoint(const ScopeScan *pass, int64_t *ret_ns, Error *error)
{
    int64_t end_ns = pass->search->first_ns, reach_ns = NS_PER_S;
    EdgeProbe probe = {.end_ns = end_ns, .midpoint_ns = end_ns};
    Scan scan = {.session = pass->session->id,
                 .since_ns = end_ns,
                 .wants_target = wants_no_target,
                 .visit = probe_frame,
                 .context = &probe};
    int r = 0;
    for (; r == 0 && !probe.met_frame && end_ns > 0 && reach_ns < 365 * NS_PER_DAY; reach_ns *= 8) {
        scan.until_ns = EXCHANGE(scan.since_ns, end_ns - reach_ns);
        r = store_scan(pass->search->store, &scan, error);
    }
    *ret_ns = probe.midpoint_ns;
    return r;
}

static int64_t floor_to_minute(int64_t ns)
{
    return ns - (ns % NS_PER_MINUTE + NS_PER_MINUTE) % NS_PER_MINUTE;
}

static int find_range(const ScopeScan *pass, Scan *scan, Error *error)
{
    const SamplesSearch *search = pass->search;
    if (!search->minutes) {
        scan->until_ns = search->last_ns + 1;
        return find_first_midpoint(pass, &scan->since_ns, error);
    }
    scan->since_ns = floor_to_minute(search->first_ns - 1);
    scan->until_ns = floor_to_minute(search->last_ns);
    return 0;
}

/* Says whose rows these are. */
static int send_rows(void *context, const char *json, size_t length, bool continues)
{
    const ScopeScan *pass = context;
    SCOPED(buffer_done) Buffer text = {0};
    buffer_add(&text, "{\"session\":");
    buffer_add_json(&text, pass->session->name);
    buffer_add(&text, ",\"phase\":");
    buffer_add_json(&text, pass->search->minutes ? NULL : pass->phase ?: "-");
    buffer_add_char(&text, ',');
    buffer_add_bytes(&text, json + 1, length - 1);
    return pass->search->reply_writer->send(pass->search->reply_writer->context, text.items, text.count, continues);
}

static bool wants_target(void *pass, const Target *target)
{
    return grouping_needs(&((ScopeScan *)pass)->grouping, target);
}

static bool wants_column(void *pass, const Column *column)
{
    return series_find_input(&((ScopeScan *)pass)->series, column->name) >= 0;
}

static int take_frame(void *context, const Frame *frame)
{
    ScopeScan *pass = context;
    SamplesSearch *search = pass->search;
    search->samples += frame->samples.count;
    if (++search->intervals % FRAMES_BETWEEN_CHECKS == 0 &&
        search->reply_writer->abandoned(search->reply_writer->context))
        return error_set(pass->error, -EPIPE, "the caller has gone");
    if (search->minutes)
        return aggregator_add(pass->aggregator, frame, pass->error);
    if (frame->wall_ns < search->first_ns || frame->wall_ns > search->last_ns)
        return 0;
    if (!text_equal(frame->phase, pass->phase)) {
        int r = reply_send(pass->reply, /* continues */ true, pass->error);
        if (r < 0)
            return r;
        free(EXCHANGE(pass->phase, xstrdup(frame->phase)));
    }
    return aggregator_add(pass->aggregator, frame, pass->error);
}

static int scan_frames(ScopeScan *pass, Error *error)
{
    SamplesSearch *search = pass->search;
    Scan scan = {.session = pass->session->id,
                 .rollups = search->minutes,
                 .target_name = grouping_reads_machine(&pass->grouping) ? NULL : search->target,
                 .wants_target = wants_target,
                 .wants_column = wants_column,
                 .visit = take_frame,
                 .context = pass};
    int r = find_range(pass, &scan, error);
    if (r < 0)
        return r;

    ReplyWriter reply_writer = {.send = send_rows, .context = pass, .several = true};
    const NoteList no_notes = {0};
    SCOPED(reply_free) Reply *reply = pass->reply = reply_new(&reply_writer, &pass->series, &no_notes);
    SCOPED(aggregator_free)
    Aggregator *aggregator = pass->aggregator = aggregator_new(&(Aggregation){
        .series = &pass->series,
        .grouping = &pass->grouping,
        .step_ns = search->minutes ? NS_PER_MINUTE : STEP_EACH_FRAME,
        .sink = reply_sink(reply),
    });
    search->scans++;
    r = store_scan(search->store, &scan, error) ?: aggregator_flush(aggregator, error);
    return r < 0 ? r : reply_send(reply, /* continues */ true, error);
}

/* Returns whether there is any to show. */
static bool choose_series(ScopeScan *pass, const Layouts *layouts)
{
    SCOPED(note_list_done) NoteList notes = {0};
    Error nothing;
    if (layouts->count == 0 || grouping_decide(&pass->grouping, &notes, &nothing) < 0 ||
        series_choose(pass->grouping.selection, &pass->grouping, layouts, &pass->series, &notes, &nothing) < 0)
        return false;
    size_t matches = 0;
    ARRAY_FOREACH (series, pass->series.shown)
        if (text_equal(series->name, pass->search->name) && matches++ == 0)
            pass->series.sort = series - pass->series.shown.items;
    /* Where an event and a metric share the name, the caller picks them out. */
    if (matches == 1) {
        SCOPED(series_done) SeriesSet all = pass->series;
        pass->series = series_for_ranking(&all, layouts);
    }
    return matches > 0 || !pass->search->name;
}

static int stop_at_wanted(void *context, Target *target)
{
    return wants_target(context, target) ? -ECANCELED : 0;
}

/* Whether a row of this scope could have this name. It saves a scan for each scope that cannot. */
static bool could_name(Scope scope, const char *name)
{
    if (scope == SCOPE_SYSTEM)
        return text_equal(name, "all");
    TargetKind kind = kinds_first(kinds_of_scope(scope));
    if (kind_infos[kind].numbered)
        return name[0] >= '0' && name[0] <= '9';
    return (name[0] == '/') == (kind_nests(kind) || kind_is_in_cgroup(kind));
}

static bool has_name(const void *wanted, const char *name)
{
    return text_equal(wanted, name);
}

/* Returns 1 if the session may have rows at the pass's scope. */
static int find_targets(ScopeScan *pass, Error *error)
{
    if (pass->search->target && !grouping_reads_machine(&pass->grouping))
        return 1; /* The scan asks the index. */
    TargetSearch search = targets_of_session(pass->session->id, stop_at_wanted, pass);
    int r = store_visit_targets(pass->search->store, &search, error);
    return r == -ECANCELED ? 1 : r;
}

static void scope_scan_done(ScopeScan *pass)
{
    series_done(&pass->series);
    grouping_done(&pass->grouping);
    free(pass->phase);
}

DEFINE_SCOPED_VALUE(ScopeScan, scope_scan_done)

static int search_scope(SamplesSearch *search, const SessionRecord *session, const Layouts *layouts, Scope scope,
                        Error *error)
{
    if (search->target && !could_name(scope, search->target))
        return 0;
    const Selection selection = {.has_by = true, .by = scope};
    SCOPED(scope_scan_done)
    ScopeScan pass = {.search = search, .session = session, .grouping = grouping_begin(&selection), .error = error};
    if (!choose_series(&pass, layouts))
        return 0;

    if (search->target)
        pass.grouping.only = (RowFilter){has_name, search->target};
    int r = find_targets(&pass, error);
    return r <= 0 ? r : scan_frames(&pass, error);
}

static int search_session(SamplesSearch *search, const SessionRecord *session, ScopeSet scopes, Error *error)
{
    SCOPED(layouts_done) Layouts layouts = {0};
    int r = store_list_layouts(search->store, session->id, &layouts, error);
    for (Scope scope = 0; r == 0 && scope < SCOPE_COUNT; scope++)
        if (scopes & SCOPE_BIT(scope) && kinds_of_scope(scope))
            r = search_scope(search, session, &layouts, scope, error);
    return r;
}

int views_samples(Store *store, json_t *parameters, const ReplyWriter *reply_writer, Error *error)
{
    SamplesSearch search = {.store = store, .reply_writer = reply_writer, .first_ns = INT64_MIN, .last_ns = INT64_MAX};
    const char *wanted = NULL;
    json_t *scope_array = NULL;
    int latest = 0;
    int r = json_read(parameters, error, "{so s?s s?s s?s s?I s?I s?b s?b !}", "scopes", &scope_array, "session",
                      &wanted, "target", &search.target, "name", &search.name, "first_ns", &search.first_ns, "last_ns",
                      &search.last_ns, "minutes", &search.minutes, "latest", &latest);
    ScopeSet scopes = 0;
    if (r == 0)
        r = scopes_from_json(scope_array, &scopes, error);
    if (r < 0)
        return r;
    if (scopes & SCOPE_BIT(SCOPE_PHASE))
        return error_set(error, ERROR_USAGE, "each reply names its phase; Query sums by phase");
    search.first_ns = MAX(search.first_ns, TIME_RANGE_ALL.since_ns);
    search.last_ns = MIN(search.last_ns, TIME_RANGE_ALL.until_ns);

    if (latest)
        store_sync(store, NULL); /* On a full disk, what is stored is still worth showing. */
    SCOPED(session_records_done) SessionRecords sessions = {0};
    store_list_sessions(store, &sessions);
    ARRAY_FOREACH (session, sessions)
        if (r == 0 && search.first_ns <= search.last_ns && (!wanted || text_equal(session->name, wanted)))
            r = search_session(&search, session, scopes, error);
    if (r < 0)
        return r;
    json_t *last = json_pack("{s{sI sI sI}}", "read", "scans", search.scans, "intervals", search.intervals, "samples",
                             search.samples);
    return views_send(reply_writer, last, /* continues */ false, error);
}

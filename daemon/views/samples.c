/* The values of a query, chosen as SQL chooses: by exact names, by the time that a row shows, and with no rows in
 * place of an error where nothing matches. */
#include "lib/text.h"
#include "query/history.h"
#include "views/views.h"

typedef struct {
    Store *store;
    const ReplyWriter *reply_writer;
    const char *target, *name; /* NULL for all. */
    json_int_t first_ns, last_ns;
    bool minutes;
    NoteList *notes;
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
} ScopeScan;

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

/* A frame that is lost may have ended in the range, so the scan must meet it. */
static int probe_lost(void *context, int64_t since_ns, int64_t until_ns)
{
    EdgeProbe *probe = context;
    probe->met_frame = true;
    if (until_ns >= probe->end_ns - NS_PER_MINUTE)
        probe->midpoint_ns = MIN(probe->midpoint_ns, MAX(since_ns, until_ns - 1));
    return 0;
}

/* The store finds a frame by its midpoint and a row shows its end, so one frame may lie across the first time that
 * is wanted. It can be of any length, so this looks back ever further, until it meets a frame. */
static int find_first_midpoint(const SamplesSearch *search, int64_t session, int64_t *ret_ns, Error *error)
{
    int64_t end_ns = search->first_ns, reach_ns = NS_PER_S;
    EdgeProbe probe = {.end_ns = end_ns, .midpoint_ns = end_ns};
    Scan scan = {.session = session,
                 .since_ns = end_ns,
                 .kinds = KIND_BIT(TARGET_MACHINE),
                 .wants_target = scan_wants_no_target,
                 .visit = probe_frame,
                 .lost = probe_lost,
                 .context = &probe};
    int r = 0;
    for (; r == 0 && !probe.met_frame && end_ns > 0 && reach_ns < 365 * NS_PER_DAY; reach_ns *= 8) {
        scan.until_ns = scan.since_ns;
        scan.since_ns = end_ns - reach_ns;
        r = store_scan(search->store, &scan, error);
    }
    *ret_ns = probe.midpoint_ns;
    return r;
}

/* The midpoints of the frames that the rows are made of. */
static int find_range(const SamplesSearch *search, int64_t session, TimeRange *ret, Error *error)
{
    if (!search->minutes) {
        ret->until_ns = search->last_ns + 1;
        return find_first_midpoint(search, session, &ret->since_ns, error);
    }
    *ret = (TimeRange){step_end(search->first_ns - 1, NS_PER_MINUTE) - NS_PER_MINUTE,
                       step_end(search->last_ns, NS_PER_MINUTE) - NS_PER_MINUTE};
    return 0;
}

/* Says whose rows these are. */
static int send_rows(void *context, const char *json, size_t length, bool continues)
{
    const ScopeScan *pass = context;
    const char *phase = pass->phase ?: "-";
    SCOPED(buffer_done) Buffer text = {0};
    buffer_add(&text, "{\"session\":");
    buffer_add_json(&text, pass->session->name);
    buffer_add(&text, ",\"phase\":");
    buffer_add_json(&text, pass->search->minutes ? NULL : phase);
    buffer_add_char(&text, ',');
    buffer_add_bytes(&text, json + 1, length - 1);
    return pass->search->reply_writer->send(pass->search->reply_writer->context, text.items, text.count, continues);
}

static int take_frame(void *context, const Frame *frame, Error *error)
{
    ScopeScan *pass = context;
    SamplesSearch *search = pass->search;
    search->samples += frame->samples.count;
    search->intervals++;
    if (search->minutes)
        return aggregator_add(pass->aggregator, frame, error);
    if (frame->wall_ns < search->first_ns || frame->wall_ns > search->last_ns)
        return 0;
    if (!text_equal(frame->phase, pass->phase)) {
        int r = reply_send(pass->reply, /* continues */ true, error);
        if (r < 0)
            return r;
        free(pass->phase);
        pass->phase = xstrdup(frame->phase);
    }
    return aggregator_add(pass->aggregator, frame, error);
}

static void take_lost(void *context, TimeRange range)
{
    const ScopeScan *pass = context;
    aggregator_lose(pass->aggregator, range);
}

static int scan_frames(ScopeScan *pass, History *history, Error *error)
{
    SamplesSearch *search = pass->search;
    int64_t step_ns = search->minutes ? NS_PER_MINUTE : STEP_EACH_FRAME;
    ReplyWriter reply_writer = {.send = send_rows, .context = pass, .several = true};
    const NoteList no_notes = {0};
    SCOPED(reply_free) Reply *reply = reply_new(&reply_writer, &pass->series, &no_notes);
    Aggregation aggregation = {
        .series = &pass->series, .grouping = &pass->grouping, .step_ns = step_ns, .sink = reply_sink(reply)};
    SCOPED(aggregator_free) Aggregator *aggregator = aggregator_new(&aggregation);
    pass->reply = reply;
    pass->aggregator = aggregator;

    FrameReader reader = {.grouping = &pass->grouping,
                          .series = &pass->series,
                          .step_ns = step_ns,
                          .target_name = grouping_reads_machine(&pass->grouping) ? NULL : search->target,
                          .frame = take_frame,
                          .lost = take_lost,
                          .context = pass};
    search->scans++;
    int r = history_read(history, &reader, error);
    if (r == 0)
        r = aggregator_flush(aggregator, error);
    if (r < 0)
        return r;
    return reply_send(reply, /* continues */ true, error);
}

/* Returns whether there is any to show. */
static bool choose_series(ScopeScan *pass, const Layouts *layouts)
{
    SCOPED(note_list_done) NoteList notes = {0};
    Error nothing;
    int r = grouping_decide(&pass->grouping, &notes, &nothing);
    if (r == 0)
        r = series_choose(pass->grouping.selection, &pass->grouping, layouts, &pass->series, &notes, &nothing);
    if (r < 0)
        return false;
    size_t matches = 0;
    ARRAY_FOREACH (series, pass->series.shown) {
        if (!text_equal(series->name, pass->search->name))
            continue;
        matches++;
        pass->series.sort = series - pass->series.shown.items;
    }
    /* Where an event and a metric share the name, the caller picks them out. */
    if (matches == 1) {
        SCOPED(series_done) SeriesSet all = pass->series;
        pass->series = series_for_ranking(&all, layouts);
    }
    return matches > 0 || !pass->search->name;
}

/* Whether a row of this scope could have this name. It saves a scan for each scope that cannot. */
static bool could_name(Scope scope, const char *name)
{
    if (scope == SCOPE_SYSTEM)
        return text_equal(name, "all");
    TargetKind kind = kinds_first(kinds_of_scope(scope));
    if (kind_infos[kind].numbered)
        return name[0] >= '0' && name[0] <= '9';
    if (kind_is_in_cgroup(kind))
        return name[0] == '/' && strchr(name, ':');
    return (name[0] == '/') == kind_nests(kind);
}

static bool has_name(void *wanted, const char *name)
{
    return text_equal(wanted, name);
}

static void scope_scan_done(ScopeScan *pass)
{
    series_done(&pass->series);
    grouping_done(&pass->grouping);
    free(pass->phase);
}

DEFINE_SCOPED_VALUE(ScopeScan, scope_scan_done)

static int search_scope(SamplesSearch *search, const SessionRecord *session, const Layouts *layouts, Scope scope,
                        History *history, Error *error)
{
    if (search->target && !could_name(scope, search->target))
        return 0;
    const Selection selection = {.has_by = true, .by = scope};
    SCOPED(scope_scan_done)
    ScopeScan pass = {.search = search, .session = session, .grouping = grouping_begin(&selection)};
    bool has_series = choose_series(&pass, layouts);
    if (!has_series)
        return 0;
    if (search->target)
        pass.grouping.only = (RowFilter){has_name, (char *)search->target};
    return scan_frames(&pass, history, error);
}

static KindSet kinds_of_scopes(ScopeSet scopes)
{
    KindSet kinds = 0;
    for (Scope scope = 0; scope < SCOPE_COUNT; scope++)
        if (scopes & SCOPE_BIT(scope))
            kinds |= kinds_of_scope(scope);
    return kinds;
}

static int search_session(SamplesSearch *search, const SessionRecord *session, ScopeSet scopes, Error *error)
{
    History history = {.store = search->store, .session = session->id, .reply_writer = search->reply_writer};
    SCOPED(layouts_done) Layouts layouts = {0};
    KindSet kinds = 0;
    int r = find_range(search, session->id, &history.range, error);
    history.asked = history.range;
    if (r == 0)
        r = store_find_kinds(search->store, session->id, history.range.since_ns, history.range.until_ns, &kinds, error);
    /* The kinds of a time that is lost are not known, and the scan has to report it. */
    if (r == 0 && !(kinds & kinds_of_scopes(scopes)))
        r = store_find_kinds(search->store, session->id, INT64_MIN, INT64_MAX, &kinds, error);
    if (r == 0)
        r = store_list_layouts(search->store, session->id, &layouts, error);
    for (Scope scope = 0; r == 0 && layouts.count > 0 && scope < SCOPE_COUNT; scope++)
        if (scopes & SCOPE_BIT(scope) && kinds & kinds_of_scope(scope))
            r = search_scope(search, session, &layouts, scope, &history, error);
    history_note_damage(&history, search->notes);
    return r;
}

int views_samples(Store *store, json_t *parameters, const ReplyWriter *reply_writer, Error *error)
{
    SCOPED(note_list_done) NoteList notes = {0};
    SamplesSearch search = {.store = store,
                            .notes = &notes,
                            .reply_writer = reply_writer,
                            .target = json_get_string(parameters, "target"),
                            .name = json_get_string(parameters, "name"),
                            .first_ns = json_get_integer_or(parameters, "first_ns", INT64_MIN),
                            .last_ns = json_get_integer_or(parameters, "last_ns", INT64_MAX),
                            .minutes = json_get_bool(parameters, "minutes")};
    const char *wanted = json_get_string(parameters, "session");
    bool latest = json_get_bool(parameters, "latest");
    ScopeSet scopes = 0;
    int r = scopes_from_json(json_object_get(parameters, "scopes"), &scopes, error);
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
    if (notes.count > 0)
        note_put_in_reply(&notes, last);
    return views_send(reply_writer, last, /* continues */ false, error);
}

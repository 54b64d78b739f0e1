#include "query/live.h"

#include "query/inspection.h"

/* What the sink returns once it has sent the final reply. */
#define FINISHED 1

typedef struct {
    const LiveRequest *request;
    History history;
    Layouts layouts;
    Grouping grouping;
    SeriesSet series;
    NoteList notes;
    Reply *reply;
    Aggregator *aggregator;
    uint64_t steps;
} Live;

static void live_done(Live *live)
{
    aggregator_free(live->aggregator);
    reply_free(live->reply);
    note_list_done(&live->notes);
    series_done(&live->series);
    grouping_done(&live->grouping);
    layouts_done(&live->layouts);
}

DEFINE_SCOPED_VALUE(Live, live_done)

static int take_record(void *context, const Record *record, const RollupDetail *rollup, Error *error)
{
    (void)rollup, (void)error;
    Live *live = context;
    reply_add(live->reply, record);
    return 0;
}

static int end_step(void *context, Error *error)
{
    Live *live = context;
    live->steps++;
    bool last = live->steps == live->request->count || !live->request->reply_writer->several;
    int r = reply_send(live->reply, !last, error);
    if (r < 0)
        return r;
    return last ? FINISHED : 0;
}

/* A command does not have the labels and aliases of its cgroup, so the filter must see the cgroups too. */
static bool selects_by_cgroups_names(const Live *live)
{
    return grouping_reads_in_cgroups(&live->grouping) && !cgroup_filter_has_only_paths(&live->grouping.cgroups);
}

/* Brings in the steps that are stored already. */
static int replay(Live *live, const Aggregation *aggregation, Error *error)
{
    if (!live->request->selection->since)
        return 0;
    if (!live->history.store) {
        if (live->history.range.since_ns < clock_ns(CLOCK_REALTIME))
            note_add(&live->notes, NOTE_NOT_STORED,
                     "this shows only what is new; name a running session to see its past");
        return 0;
    }
    /* The interval before the first new one may have been on its way to the store until now. */
    store_sync(live->history.store, NULL);
    int r = 0;
    if (selects_by_cgroups_names(live))
        r = inspect_cgroups(&live->history, &live->grouping.cgroups, INSPECT_TO_ANSWER, error);
    if (r == 0)
        r = history_scan(&live->history, aggregation, live->aggregator, error);
    history_note_damage(&live->history, &live->notes);
    history_note_rollups(&live->history, /* summary */ false, &live->notes);
    return r;
}

/* What a running session lacks may still be there to count. */
static int suggest_counting_afresh(const Live *live, int code, Error *error)
{
    bool lacks_cgroups =
        grouping_reads(&live->grouping, TARGET_CGROUP) && !(live->grouping.kinds_seen & KIND_BIT(TARGET_CGROUP));
    if (live->request->counts_afresh || (code != ERROR_UNKNOWN_NAME && !lacks_cgroups))
        return code;
    Error cause = *error;
    return error_set(error, code, "%s (with -I 1s and no session's name, live counts afresh)", cause.message);
}

static void inspect_frame(Grouping *grouping, const Frame *frame)
{
    for (size_t i = 0; frame && i < frame->roster->count; i++)
        grouping_inspect_target(grouping, frame->roster->targets[i]);
}

/* Only a frame says which targets there are. `first` is NULL if the session ended without one. */
static int begin(Live *live, const Frame *first, Error *error)
{
    const LiveRequest *request = live->request;
    const Selection *selection = request->selection;
    inspect_frame(&live->grouping, first);
    bool misspelt = cgroup_filter_seek_nearest(&live->grouping.cgroups);
    if (misspelt)
        inspect_frame(&live->grouping, first);
    ARRAY_PUSH(live->layouts, layout_ref(first ? first->layout : request->layout));
    live->grouping.has_processes = layout_has_processes(live->layouts.items[0]);
    int r = grouping_decide(&live->grouping, &live->notes, error);
    if (r == 0 && first)
        r = series_choose(selection, &live->grouping, &live->layouts, &live->series, &live->notes, error);
    if (r < 0)
        return suggest_counting_afresh(live, r, error);

    Aggregation aggregation = {.series = &live->series,
                               .grouping = &live->grouping,
                               .step_ns = selection->step_ns,
                               .ranked = selection_ranks(selection),
                               .top = selection->top,
                               .sink = {.record = take_record, .step_end = end_step, .context = live}};
    live->reply = reply_new(request->reply_writer, &live->series, &live->notes);
    live->aggregator = aggregator_new(&aggregation);
    if (!first)
        return 0;
    return replay(live, &aggregation, error);
}

static int add_frame(Live *live, const Frame *frame, Error *error)
{
    if (selects_by_cgroups_names(live))
        inspect_frame(&live->grouping, frame);
    int r = cgroup_filter_charge(&live->grouping.cgroups, error);
    if (r < 0)
        return r;
    return aggregator_add(live->aggregator, frame, error);
}

/* Takes the first frame over. */
static int follow(Live *live, Frame *first, Error *error)
{
    const History *history = &live->history;
    for (Frame *next = first; next;) {
        SCOPED(frame_unref) Frame *frame = STEAL(next);
        bool replayed = history->frames > 0 && frame->wall_ns <= history->latest_end_ns &&
                        frame->monotonic_ns <= history->last_monotonic_ns;
        bool in_range =
            frame_midpoint(frame) >= history->range.since_ns && frame_midpoint(frame) < history->range.until_ns;
        int r = 0;
        if (in_range && !replayed)
            r = add_frame(live, frame, error);
        if (r != 0 || frame->wall_ns >= history->range.until_ns)
            return r;
        r = live->request->next_frame(live->request->context, &next, error);
        if (r < 0)
            return r;
    }
    return 0;
}

int live_run(const LiveRequest *request, Error *error)
{
    SCOPED(live_done)
    Live live = {
        .request = request,
        .history = {.store = request->store, .session = request->session, .reply_writer = request->reply_writer},
        .grouping = grouping_begin(request->selection),
    };
    SCOPED(frame_unref) Frame *first = NULL;
    note_add_each(&live.notes, NOTE_SESSION, request->notes);
    int r = history_begin(&live.history, request->selection, &live.notes, error);
    if (r == 0)
        r = request->next_frame(request->context, &first, error);
    if (r >= 0)
        r = begin(&live, first, error);
    if (r == 0)
        r = follow(&live, STEAL(first), error);
    if (r == 0)
        r = aggregator_flush(live.aggregator, error);
    if (r == 0)
        r = reply_send(live.reply, /* continues */ false, error);
    return MIN(r, 0);
}

typedef struct {
    Selection selections[SCOPE_COUNT];
    LiveRequest requests[SCOPE_COUNT];
    Live lives[SCOPE_COUNT];
    size_t count;
} LiveScopes;

static void live_scopes_done(LiveScopes *scopes)
{
    for (size_t i = 0; i < scopes->count; i++)
        live_done(&scopes->lives[i]);
}

DEFINE_SCOPED_VALUE(LiveScopes, live_scopes_done)

static int add_scope(LiveScopes *scopes, const LiveRequest *common, Scope by, const Frame *first, Error *error)
{
    Selection *selection = &scopes->selections[by];
    *selection = *common->selection;
    selection->has_by = true;
    selection->by = by;
    scopes->requests[by] = *common;
    scopes->requests[by].selection = selection;

    Live *live = &scopes->lives[scopes->count];
    *live = (Live){.request = &scopes->requests[by], .grouping = grouping_begin(selection)};
    note_add_each(&live->notes, NOTE_SESSION, common->notes);
    int r = begin(live, first, error);
    if (r < 0)
        live_done(live);
    else
        scopes->count++;
    return r;
}

int live_run_scopes(const LiveRequest *request, ScopeSet wanted, Error *error)
{
    SCOPED(live_scopes_done) LiveScopes scopes = {0};
    SCOPED(frame_unref) Frame *frame = NULL;
    int r = request->next_frame(request->context, &frame, error);
    for (Scope by = 0; by < SCOPE_COUNT && (r >= 0 || r == ERROR_USAGE); by++)
        if (wanted & SCOPE_BIT(by))
            r = add_scope(&scopes, request, by, frame, error);
    if (scopes.count == 0 || (r < 0 && r != ERROR_USAGE))
        return r;

    for (r = 0; frame && r >= 0;) {
        SCOPED(frame_unref) Frame *taken = STEAL(frame);
        for (size_t i = 0; r >= 0 && i < scopes.count; i++)
            r = add_frame(&scopes.lives[i], taken, error);
        if (r >= 0)
            r = request->next_frame(request->context, &frame, error);
    }
    for (size_t i = 0; r >= 0 && i < scopes.count; i++)
        r = aggregator_flush(scopes.lives[i].aggregator, error);
    if (r < 0)
        return r;
    return reply_send(scopes.lives[0].reply, /* continues */ false, error);
}

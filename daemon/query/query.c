#include "query/query.h"

#include "lib/duration.h"
#include "lib/timestamp.h"
#include "query/inspection.h"
#include "query/leaders.h"
#include "query/summary.h"

typedef struct {
    const SessionRecord *session;
    const Selection *selection;
    History history;
    Layouts layouts;
    Grouping grouping;
    SeriesSet series;
    NoteList notes;
    Reply *reply;
    uint64_t records;
} Query;

static void query_done(Query *query)
{
    reply_free(query->reply);
    series_done(&query->series);
    grouping_done(&query->grouping);
    layouts_done(&query->layouts);
    note_list_done(&query->notes);
}

DEFINE_SCOPED_VALUE(Query, query_done)

static int list_stretches(const History *history, KindSet kinds, Stretches *ret, Error *error)
{
    Scan scan = {.session = history->session, .since_ns = history->asked.since_ns, .until_ns = history->asked.until_ns};
    return store_list_stretches(history->store, &scan, kinds, ret, error);
}

/* A standing session counts what pmud.conf said at each start. If it had no CPUs at the end of the range, the default
 * scope is that of a session without them. A total is such a session's only if the whole range had none. */
static int ignore_former_machine(Query *query, Error *error)
{
    const Selection *selection = query->selection;
    if (!query->session->standing || selection->cgroups.count > 0 || !scope_is_total(selection->by))
        return 0;
    SCOPED(stretches_done) Stretches stretches = {0};
    int r = list_stretches(&query->history, kinds_of_scope(SCOPE_SYSTEM), &stretches, error);
    bool has_machine = stretches.count == 0;
    ARRAY_FOREACH (stretch, stretches)
        has_machine = stretch->has_kinds || (has_machine && selection->has_by);
    query->grouping.kinds_ignored = has_machine ? 0 : kinds_of_scope(SCOPE_SYSTEM);
    return r;
}

static int prepare(Query *query, Error *error)
{
    History *history = &query->history;
    int r = history_begin(history, query->selection, &query->notes, error);
    if (r == 0)
        r = ignore_former_machine(query, error);
    if (r == 0)
        r = inspect_session(history, &query->grouping, INSPECT_TO_ANSWER, error);
    if (r == 0)
        r = grouping_decide(&query->grouping, &query->notes, error);
    if (r == 0)
        r = store_list_layouts(history->store, history->session, &query->layouts, error);
    if (r < 0 || query->layouts.count == 0)
        return r;
    return series_choose(query->selection, &query->grouping, &query->layouts, &query->series, &query->notes, error);
}

static Aggregation plan_pass(const Query *query, int64_t step_ns, Sink sink)
{
    return (Aggregation){.series = &query->series,
                         .grouping = &query->grouping,
                         .step_ns = step_ns,
                         .ranked = selection_ranks(query->selection),
                         .top = query->selection->top,
                         .sink = sink};
}

static int summarize(Query *query, Sink sink, Error *error)
{
    SCOPED(summary_free) Summary *summary = summary_new(&query->series, query->selection);
    Aggregation totals = plan_pass(query, STEP_ALL, summary_totals_sink(summary));
    Aggregation steps = plan_pass(query, query->selection->step_ns, summary_steps_sink(summary));
    steps.ranked = false;
    int r = history_aggregate(&query->history, &totals, error);
    if (r == 0)
        r = history_aggregate(&query->history, &steps, error);
    if (r < 0)
        return r;
    return summary_emit(summary, /* damaged */ query->history.lost.count > 0, &sink, error);
}

/* The step over which rows are ranked, or if they are not, summed. */
static int64_t ranking_step(const Selection *selection)
{
    bool whole_range = selection->summary || (selection_ranks(selection) && selection->step_ns == STEP_EACH_FRAME);
    return whole_range ? STEP_ALL : selection->step_ns;
}

/* The machine has few parts, and a short step has few more rows than a frame has targets: one pass ranks those. */
static bool needs_leaders(const Query *query, int64_t step_ns)
{
    const Grouping *grouping = &query->grouping;
    return query->selection->top > 0 && step_ns > NS_PER_MINUTE && !grouping_is_total(grouping) &&
           !grouping_reads_machine(grouping);
}

/* The part of the range in which the session ran. */
static TimeRange span_of_session(const Query *query)
{
    const SessionRecord *session = query->session;
    TimeRange range = query->history.range;
    int64_t ended_ns = session->ended_ns ? session->ended_ns : clock_ns(CLOCK_REALTIME);
    return (TimeRange){MAX(range.since_ns, session->started_ns), MIN(range.until_ns, ended_ns)};
}

static int narrow_to_leaders(Query *query, const Sink *sink, Leaders *leaders, Error *error)
{
    const Selection *selection = query->selection;
    SCOPED(series_done) SeriesSet ranking = series_for_ranking(&query->series, &query->layouts);
    LeaderSearch search = {.history = &query->history,
                           .grouping = &query->grouping,
                           .series = &ranking,
                           .step_ns = ranking_step(selection),
                           .top = selection->top};
    if (search.step_ns != STEP_ALL || selection->summary)
        return leaders_find(&search, leaders, error);

    SCOPED(guess_done) Guess guess = {0};
    if (query->series.shown.count == 1) {
        search.answer = sink;
    } else {
        Aggregation second_pass = plan_pass(query, STEP_ALL, *sink);
        int r = guess_make(&guess, &query->history, &second_pass, &ranking, span_of_session(query), error);
        if (r < 0)
            return r;
        search.guess = &guess;
    }
    return leaders_find(&search, leaders, error);
}

static int answer(Query *query, Sink sink, Error *error)
{
    const Selection *selection = query->selection;
    int64_t step_ns = ranking_step(selection);
    SCOPED(leaders_done) Leaders leaders = {0};
    int r = 0;
    if (needs_leaders(query, step_ns))
        r = narrow_to_leaders(query, &sink, &leaders, error);
    if (r == 0 && selection->summary) {
        r = summarize(query, sink, error);
    } else if (r == 0 && !leaders.answered) {
        Aggregation pass = plan_pass(query, step_ns, sink);
        r = history_aggregate(&query->history, &pass, error);
    }
    query->grouping.only = (RowFilter){0};
    return r;
}

static int take_record(void *context, const Record *record, const RollupDetail *rollup, Error *error)
{
    Query *query = context;
    query->records++;
    Sink sink = reply_sink(query->reply);
    return sink.record(sink.context, record, rollup, error);
}

static int answer_range(Query *query, TimeRange range, Error *error)
{
    query->history.range = range;
    TimeRange span = span_of_session(query);
    reply_describe(query->reply, query->session->name, span.since_ns, span.until_ns);
    if (query->series.shown.count == 0)
        return 0;
    return answer(query, (Sink){.record = take_record, .context = query}, error);
}

static int64_t longest_interval(const Layouts *layouts)
{
    int64_t longest_ns = 0;
    ARRAY_FOREACH (layout, *layouts)
        longest_ns = MAX(longest_ns, (*layout)->interval_ns);
    return longest_ns;
}

static void note_no_rows(Query *query, const StoredPresence *presence)
{
    const SessionRecord *session = query->session;
    if (query->history.frames > 0 && query->grouping.has_processes)
        note_add(&query->notes, NOTE_NO_ROWS, "session '%s' has no such %s that ran in that time", session->name,
                 scope_infos[query->grouping.source].targets);
    else if (presence->inside || query->history.frames > 0)
        note_add(&query->notes, NOTE_NO_ROWS, "session '%s' ran in that time, but did not count what was asked for",
                 session->name);
    else if (!query->selection->since && !query->selection->until)
        note_add(&query->notes, NOTE_NO_ROWS, "session '%s' has no stored interval", session->name);
    else if (presence->overlapping)
        note_add(&query->notes, NOTE_NO_ROWS,
                 "no interval of session '%s' has its midpoint in that time; they are %s long, so widen it",
                 session->name, duration_format(longest_interval(&query->layouts)).text);
    else
        note_add(&query->notes, NOTE_NO_ROWS, "nothing is stored for that time; session '%s' ran from %s to %s",
                 session->name, timestamp_format(session->started_ns).text,
                 session->ended_ns ? timestamp_format(session->ended_ns).text : "now");
}

/* Where only rollups are left, a range may fall between two midpoints. It then gets the minutes that it touches. */
static int answer_empty_range(Query *query, Error *error)
{
    StoredPresence presence;
    int r = history_probe(&query->history, longest_interval(&query->layouts), &presence, error);
    if (r == 0 && !presence.inside && presence.rollups.since_ns < presence.rollups.until_ns) {
        presence.inside = true;
        r = answer_range(query, time_range_join(query->history.asked, presence.rollups), error);
    }
    if (r == 0 && query->records == 0 && query->history.lost.count == 0)
        note_no_rows(query, &presence);
    return r;
}

/* Names the times in which a standing session ran without the targets that the rows are of. */
static int note_uncounted(Query *query, Error *error)
{
    const Grouping *grouping = &query->grouping;
    if (!query->session->standing || query->selection->cgroups.count > 0 || query->layouts.count < 2)
        return 0;
    SCOPED(stretches_done) Stretches stretches = {0};
    /* Commands outlast the processes that were recorded with them. */
    KindSet kinds = grouping_reads_in_cgroups(grouping) ? kinds_where(kind_is_in_cgroup) : grouping->kinds;
    int r = list_stretches(&query->history, kinds, &stretches, error);
    const char *targets = scope_infos[grouping->source].targets;
    TimeRange asked = query->history.asked;
    for (size_t first = 0, end; first < stretches.count; first = end + 1) {
        for (end = first; end < stretches.count && !stretches.items[end].has_kinds;)
            end++;
        if (end > first)
            note_add(&query->notes, NOTE_NOT_COUNTED,
                     "session '%s' counted no %s from %s to %s, so that time has no rows; try another --by",
                     query->session->name, targets,
                     timestamp_format(MAX(stretches.items[first].since_ns, asked.since_ns)).text,
                     timestamp_format(MIN(stretches.items[end - 1].until_ns, asked.until_ns)).text);
    }
    return r;
}

int query_run(Store *store, const SessionRecord *session, const Selection *selection, const Strings *notes,
              const ReplyWriter *reply_writer, Error *error)
{
    SCOPED(query_done)
    Query query = {
        .session = session,
        .selection = selection,
        .history = {.store = store, .session = session->id, .reply_writer = reply_writer},
        .grouping = grouping_begin(selection),
    };
    query.grouping.of_command = json_object_get(session->details, "command");
    note_add_each(&query.notes, NOTE_SESSION, notes);
    int r = prepare(&query, error);
    if (r < 0)
        return r;

    query.reply = reply_new(reply_writer, &query.series, &query.notes);
    r = answer_range(&query, query.history.asked, error);
    bool explained = query.history.lost.count > 0 || query.history.expired.since_ns < query.history.expired.until_ns;
    if (r == 0 && query.records == 0 && !explained)
        r = answer_empty_range(&query, error);
    if (r == 0)
        r = note_uncounted(&query, error);
    if (r < 0)
        return r;
    if (selection->commands.count > 0 && query.records > 0 && !query.history.met_target)
        note_add_about(&query.notes, NOTE_NO_MATCH, selection->commands.items[0],
                       "no command that --command names ran in that time, so all is 0");
    history_note_rollups(&query.history, selection->summary, &query.notes);
    history_note_damage(&query.history, &query.notes);
    return reply_send(query.reply, /* continues */ false, error);
}

#include "query/match.h"

#include "query/inspection.h"

static int find_distance(const History *history, const SessionRecord *session, int64_t *ret_ns, Error *error)
{
    TimeRange range = history->asked;
    int64_t now_ns = clock_ns(CLOCK_REALTIME), ended_ns = session->ended_ns ?: INT64_MAX / 2;
    *ret_ns = MAX(MAX(session->started_ns - MAX(range.until_ns, 0), MAX(range.since_ns, 0) - ended_ns), 0);
    bool unbounded = range.since_ns == TIME_RANGE_ALL.since_ns && range.until_ns == TIME_RANGE_ALL.until_ns;
    int64_t interval_ns = json_get_integer(session->details, "interval_ns");
    bool under_way = session->state == SESSION_RUNNING && range.until_ns >= now_ns - MAX(interval_ns, NS_PER_S);
    if (*ret_ns > 0 || unbounded || under_way)
        return 0;

    /* It may have been paused then, or that time may have expired. */
    StoredPresence presence;
    int r = history_probe(history, interval_ns, &presence, error);
    *ret_ns = !presence.overlapping;
    return r;
}

/* A session has no target on record before its first tick, but its spec says whether it will have those asked for. */
static bool lacks_targets(const SessionRecord *session, const Grouping *grouping)
{
    const json_t *spec = json_object_get(session->details, "spec");
    if (grouping_reads_in_cgroups(grouping))
        return !grouping->kinds_seen && !json_get_bool(spec, "processes");
    return grouping_reads(grouping, TARGET_CGROUP) && !grouping->kinds_seen && !json_get_bool(spec, "all_cgroups") &&
           json_array_size(json_object_get(spec, "cgroups")) == 0 && json_get_integer(spec, "top_cgroups") == 0;
}

static int find_content(History *history, const SessionRecord *session, const Selection *selection, Content *ret,
                        Error *error)
{
    *ret = HAS_NAMES;
    if (!selection->has_by && !selection->sort &&
        selection->cgroups.count + selection->commands.count + selection->events.count + selection->metrics.count == 0)
        return 0;

    SCOPED(grouping_done) Grouping grouping = grouping_begin(selection);
    SCOPED(layouts_done) Layouts layouts = {0};
    int r = inspect_session(history, &grouping, INSPECT_TO_MATCH, error);
    if (r == 0)
        r = store_list_layouts(history->store, session->id, &layouts, error);
    if (r < 0)
        return r;

    SCOPED(note_list_done) NoteList notes = {0};
    SCOPED(series_done) SeriesSet series = {0};
    Error lack;
    int decided = grouping_decide(&grouping, &notes, &lack);
    bool unmatched = grouping.kinds_seen && cgroup_filter_unmatched(&grouping.cgroups, /* globs */ true);
    if (decided < 0 || unmatched || lacks_targets(session, &grouping)) {
        *ret = HAS_MARKS;
        return 0;
    }
    if (layouts.count == 0)
        return 0;
    int chosen = series_choose(selection, &grouping, &layouts, &series, &notes, &lack);
    if (chosen < 0)
        *ret = HAS_TARGETS;
    return 0;
}

int match_session(Store *store, const SessionRecord *session, const Selection *selection,
                  const ReplyWriter *reply_writer, Match *ret, Error *error)
{
    *ret = (Match){.content = HAS_NOTHING};
    History history = {.store = store, .session = session->id, .reply_writer = reply_writer};
    int r = time_range_resolve(selection, store, session->id, &history.asked, error);
    if (r == ERROR_USAGE || r == ERROR_UNKNOWN_NAME)
        return 0;
    if (r == 0)
        r = find_distance(&history, session, &ret->distance_ns, error);
    if (r < 0)
        return r;
    ret->is_too_brief = json_object_get(session->details, "command") &&
                        history.asked.since_ns > TIME_RANGE_ALL.since_ns &&
                        history.asked.since_ns < session->started_ns;
    return find_content(&history, session, selection, &ret->content, error);
}

#include "query/history.h"

#include "lib/clock.h"
#include "lib/timestamp.h"

#define COMPARISONS_BETWEEN_CHECKS 4096

typedef struct {
    History *history;
    const Aggregation *aggregation;
    Aggregator *aggregator;
    size_t comparisons;
    int result;
    Error error;
} HistoryScan;

int history_begin(History *history, const Selection *selection, NoteList *notes, Error *error)
{
    Error unsynced;
    if (history->store && store_sync(history->store, &unsynced) < 0)
        note_add(notes, NOTE_NOT_STORED, "the latest intervals are not stored: %s", unsynced.message);
    int r = time_range_resolve(selection, history->store, history->session, &history->range, error);
    history->asked = history->range;
    return r;
}

/* Each target is compared with each pattern, and months of a busy host have millions of targets. */
static bool abandoned_after(const ReplyWriter *reply_writer, size_t *comparisons, const Grouping *grouping)
{
    *comparisons += 1 + grouping->selection->cgroups.count;
    if (*comparisons < COMPARISONS_BETWEEN_CHECKS)
        return false;
    *comparisons = 0;
    return reply_writer->abandoned(reply_writer->context);
}

typedef struct {
    const ReplyWriter *reply_writer;
    Grouping *grouping;
    size_t comparisons;
} TargetScan;

static int inspect_target(void *context, Target *target)
{
    TargetScan *target_scan = context;
    if (abandoned_after(target_scan->reply_writer, &target_scan->comparisons, target_scan->grouping))
        return -EPIPE;
    Grouping *grouping = target_scan->grouping;
    grouping_inspect_target(grouping, target);
    bool enough = grouping->cgroups.count == 0 &&
                  grouping->kinds_seen &
                      kinds_of_scope(scope_is_total(grouping->selection->by) ? SCOPE_SYSTEM : grouping->selection->by);
    return enough ? -ECANCELED : 0;
}

int history_scan_targets(History *history, Grouping *grouping, Error *error)
{
    TargetScan target_scan = {.reply_writer = history->reply_writer, .grouping = grouping};
    TargetSearch search = targets_of_session(history->session, inspect_target, &target_scan);
    int r;
    do
        r = store_visit_targets(history->store, &search, error);
    while (r == 0 && cgroup_filter_seek_nearest(&grouping->cgroups));
    return r == -EPIPE ? error_set(error, r, "the caller has gone") : r == -ECANCELED ? 0 : r;
}

static bool wants_target(void *context, const Target *target)
{
    HistoryScan *pass = context;
    const Grouping *grouping = pass->aggregation->grouping;
    if (pass->result == 0 && abandoned_after(pass->history->reply_writer, &pass->comparisons, grouping))
        pass->result = error_set(&pass->error, -EPIPE, "the caller has gone");
    return pass->result == 0 && grouping_needs(grouping, target);
}

static bool wants_column(void *context, const Column *column)
{
    const HistoryScan *pass = context;
    return series_find_input(pass->aggregation->series, column->name) >= 0;
}

/* From the midpoint of a frame's first interval to that of its last. */
static TimeRange midpoints_of(const Frame *frame)
{
    int64_t half_interval_ns = frame->length_ns / frame->intervals / 2;
    return (TimeRange){frame->wall_ns - frame->length_ns + half_interval_ns, frame->wall_ns - half_interval_ns};
}

/* Whether a rollup has more than one interval outside the range. Their lengths vary, so one proves nothing. */
static bool sticks_out(const Frame *frame, TimeRange range)
{
    TimeRange midpoints = midpoints_of(frame);
    int64_t interval_ns = frame->length_ns / frame->intervals;
    return midpoints.since_ns + interval_ns < range.since_ns || midpoints.until_ns - interval_ns > range.until_ns;
}

static void take_note(History *history, const Frame *frame, int64_t step_ns)
{
    history->latest_end_ns = MAX(history->latest_end_ns, frame->wall_ns);
    history->last_monotonic_ns = frame->monotonic_ns;
    if (frame->intervals == 1 || (step_takes_rollups(step_ns) && !sticks_out(frame, history->asked)))
        return;
    history->coarse.since_ns = MIN(history->coarse.since_ns, frame->wall_ns - frame->length_ns);
    history->coarse.until_ns = MAX(history->coarse.until_ns, frame->wall_ns);
}

static int visit(void *context, const Frame *frame)
{
    HistoryScan *pass = context;
    const ReplyWriter *reply_writer = pass->history->reply_writer;
    take_note(pass->history, frame, pass->aggregation->step_ns);
    if (++pass->history->frames % FRAMES_BETWEEN_CHECKS == 0 && reply_writer->abandoned(reply_writer->context))
        pass->result = error_set(&pass->error, -EPIPE, "the caller has gone");
    if (pass->result == 0)
        pass->result = aggregator_add(pass->aggregator, frame, &pass->error);
    return pass->result == 0 ? 0 : -ECANCELED;
}

int history_scan(History *history, const Aggregation *aggregation, Aggregator *aggregator, Error *error)
{
    history->frames = 0;
    history->latest_end_ns = TIME_RANGE_ALL.since_ns;
    history->coarse = RANGE_NONE;

    HistoryScan pass = {.history = history, .aggregation = aggregation, .aggregator = aggregator};
    Scan scan = {.session = history->session,
                 .since_ns = history->range.since_ns,
                 .until_ns = history->range.until_ns,
                 .rollups = step_takes_rollups(aggregation->step_ns),
                 /* One step ends with the last frame, be the target there or not. */
                 .target_name = aggregation->step_ns == STEP_ALL ? NULL : grouping_sole_target(aggregation->grouping),
                 .wants_target = wants_target,
                 .wants_column = wants_column,
                 .visit = visit,
                 .context = &pass};
    int r = store_scan(history->store, &scan, error);
    if (pass.result < 0)
        *error = pass.error;
    return pass.result != 0 ? pass.result : r;
}

void history_note_rollups(const History *history, bool summary, NoteList *notes)
{
    if (history->frames == 0 || history->coarse.since_ns >= history->coarse.until_ns)
        return;
    note_add(notes, NOTE_ROLLUPS, "only one-minute rollups are left from %s to %s%s",
             timestamp_format(history->coarse.since_ns).text, timestamp_format(history->coarse.until_ns).text,
             summary ? ": p95 there is of the minutes' means, and so are min and max, except for the counts "
                       "of one cgroup, process or CPU with no --step"
                     : ", so the rows there are made of whole minutes");
}

typedef struct {
    TimeRange range;
    StoredPresence presence;
} HistoryProbe;

static bool probe_wants_target(void *context, const Target *target)
{
    (void)context, (void)target;
    return false;
}

static int probe_frame(void *context, const Frame *frame)
{
    HistoryProbe *probe = context;
    StoredPresence *presence = &probe->presence;
    TimeRange range = probe->range, midpoints = midpoints_of(frame);
    int64_t midpoint_ns = frame_midpoint(frame);
    presence->inside = midpoint_ns >= range.since_ns && midpoint_ns < range.until_ns;
    presence->overlapping |= frame->wall_ns >= range.since_ns && frame->wall_ns - frame->length_ns <= range.until_ns;
    if (frame->intervals > 1 && midpoints.until_ns >= range.since_ns && midpoints.since_ns < range.until_ns) {
        presence->rollups.since_ns = MIN(presence->rollups.since_ns, midpoint_ns);
        presence->rollups.until_ns = MAX(presence->rollups.until_ns, midpoint_ns + 1);
    }
    return presence->inside ? -ECANCELED : 0;
}

int history_probe(const History *history, int64_t longest_ns, StoredPresence *ret, Error *error)
{
    int64_t reach_ns = MIN(MAX(longest_ns, NS_PER_MINUTE), NS_PER_DAY);
    HistoryProbe probe = {.range = history->asked, .presence.rollups = RANGE_NONE};
    Scan scan = {.session = history->session,
                 .since_ns = MAX(probe.range.since_ns, TIME_RANGE_ALL.since_ns) - reach_ns,
                 .until_ns = MIN(probe.range.until_ns, TIME_RANGE_ALL.until_ns) + reach_ns,
                 .wants_target = probe_wants_target,
                 .visit = probe_frame,
                 .context = &probe};
    int r = store_scan(history->store, &scan, error);
    *ret = probe.presence;
    return r == -ECANCELED ? 0 : r;
}

int history_stretches(const History *history, KindSet kinds, Stretches *ret, Error *error)
{
    Scan scan = {.session = history->session, .since_ns = history->asked.since_ns, .until_ns = history->asked.until_ns};
    return store_list_stretches(history->store, &scan, kinds, ret, error);
}

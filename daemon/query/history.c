#include "query/history.h"

#include <inttypes.h>

#include "lib/clock.h"
#include "lib/log.h"
#include "lib/timestamp.h"

/* In the units of reply_writer_poll(). */
#define WORK_PER_FRAME 16

typedef struct {
    History *history;
    const FrameReader *reader;
    size_t work;
    bool after_lost; /* No frame has come since the last range that was lost. */
    /* The store takes only negative results, and its own failures must be told from the reader's. */
    int result;
    Error error;
} HistoryScan;

int history_begin(History *history, const Selection *selection, NoteList *notes, Error *error)
{
    Error unsynced;
    int r = 0;
    if (history->store)
        r = store_sync(history->store, &unsynced);
    if (r < 0)
        note_add(notes, NOTE_NOT_STORED, "the latest intervals are not stored: %s", unsynced.message);
    r = time_range_resolve(selection, history->store, history->session, &history->range, error);
    history->asked = history->range;
    return r;
}

static bool wants_target(void *context, const Target *target)
{
    HistoryScan *pass = context;
    const Grouping *grouping = pass->reader->grouping;
    if (pass->result == 0)
        pass->result =
            reply_writer_poll(pass->history->reply_writer, &pass->work, 1 + grouping->cgroups.count, &pass->error);
    bool wanted = pass->result == 0 && grouping_needs(grouping, target);
    pass->history->met_target |= wanted;
    return wanted;
}

static bool wants_column(void *context, const Column *column)
{
    const HistoryScan *pass = context;
    return pass->reader->series && series_find_input(pass->reader->series, column->name) >= 0;
}

static bool wants_extra_target(void *context, const Target *target)
{
    const HistoryScan *pass = context;
    return grouping_needs(pass->reader->extra->grouping, target);
}

static bool wants_extra_column(void *context, const Column *column)
{
    const HistoryScan *pass = context;
    return series_find_input(pass->reader->extra->series, column->name) >= 0;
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

static void record_frame(History *history, const Frame *frame, int64_t step_ns)
{
    history->frames++;
    history->latest_end_ns = MAX(history->latest_end_ns, frame->wall_ns);
    history->last_monotonic_ns = frame->monotonic_ns;
    if (frame->intervals == 1 || (step_takes_rollups(step_ns) && !sticks_out(frame, history->asked)))
        return;
    history->coarse = time_range_join(history->coarse, (TimeRange){frame->wall_ns - frame->length_ns, frame->wall_ns});
}

static int visit(void *context, const Frame *frame)
{
    HistoryScan *pass = context;
    History *history = pass->history;
    bool expired = frame->spreads && grouping_needs_intervals(pass->reader->grouping);
    if (!expired)
        record_frame(history, frame, pass->reader->step_ns);
    else if (layout_has_processes(frame->layout))
        history->expired =
            time_range_join(history->expired, (TimeRange){frame->wall_ns - frame->length_ns, frame->wall_ns});
    pass->after_lost = false;
    if (pass->result == 0)
        pass->result = reply_writer_poll(pass->history->reply_writer, &pass->work, WORK_PER_FRAME, &pass->error);
    if (pass->result == 0 && !expired)
        pass->result = pass->reader->frame(pass->reader->context, frame, &pass->error);
    return pass->result == 0 ? 0 : -ECANCELED;
}

static int visit_lost(void *context, int64_t since_ns, int64_t until_ns)
{
    HistoryScan *pass = context;
    TimeRange range = {since_ns, until_ns};
    lost_times_add(&pass->history->lost, range, pass->after_lost);
    pass->after_lost = true;
    /* A later pass must reach it too, even if no frame follows. */
    pass->history->latest_end_ns = MAX(pass->history->latest_end_ns, until_ns);
    pass->reader->lost(pass->reader->context, range);
    return 0;
}

int history_read(History *history, const FrameReader *reader, Error *error)
{
    history->frames = 0;
    history->latest_end_ns = TIME_RANGE_ALL.since_ns;
    history->coarse = TIME_RANGE_NONE;
    /* A later pass may end before it. */
    if (history->expired.since_ns >= history->expired.until_ns)
        history->expired = TIME_RANGE_NONE;

    HistoryScan pass = {.history = history, .reader = reader};
    Scan scan = {.session = history->session,
                 .since_ns = history->range.since_ns,
                 .until_ns = history->range.until_ns,
                 .rollups = step_takes_rollups(reader->step_ns) && !grouping_needs_intervals(reader->grouping),
                 .kinds = grouping_needed_kinds(reader->grouping),
                 .target_name = reader->target_name,
                 .wants_target = wants_target,
                 .wants_column = wants_column,
                 .wants_extra_target = reader->extra ? wants_extra_target : NULL,
                 .wants_extra_column = reader->extra ? wants_extra_column : NULL,
                 .visit = visit,
                 .lost = visit_lost,
                 .context = &pass};
    int r = store_scan(history->store, &scan, error);
    log_debug("query: read %" PRIu64 " %s%s%s", history->frames, scan.rollups ? "rollups and frames" : "frames",
              scan.target_name ? " of " : "", scan.target_name ?: "");
    if (pass.result < 0)
        *error = pass.error;
    return pass.result != 0 ? pass.result : r;
}

typedef struct {
    Aggregator *first;
    Aggregator *extra; /* May be NULL. */
} AggregatorPair;

static int aggregate_frame(void *context, const Frame *frame, Error *error)
{
    const AggregatorPair *pair = context;
    int r = aggregator_add(pair->first, frame, error);
    if (r == 0 && pair->extra)
        r = aggregator_add(pair->extra, frame, error);
    return r;
}

static void aggregate_lost(void *context, TimeRange range)
{
    const AggregatorPair *pair = context;
    aggregator_lose(pair->first, range);
    if (pair->extra)
        aggregator_lose(pair->extra, range);
}

static int scan_into(History *history, const Aggregation *aggregation, AggregatorPair pair, Error *error)
{
    FrameReader reader = {.grouping = aggregation->grouping,
                          .series = aggregation->series,
                          .step_ns = aggregation->step_ns,
                          .target_name = grouping_sole_target(aggregation->grouping, aggregation->step_ns),
                          .extra = pair.extra ? aggregator_settings(pair.extra) : NULL,
                          .frame = aggregate_frame,
                          .lost = aggregate_lost,
                          .context = &pair};
    return history_read(history, &reader, error);
}

int history_scan(History *history, const Aggregation *aggregation, Aggregator *aggregator, Error *error)
{
    return scan_into(history, aggregation, (AggregatorPair){.first = aggregator}, error);
}

int history_aggregate_both(History *history, const Aggregation *aggregation, Aggregator *extra, Error *error)
{
    SCOPED(aggregator_free) Aggregator *aggregator = aggregator_new(aggregation);
    int r = scan_into(history, aggregation, (AggregatorPair){aggregator, extra}, error);
    if (r != 0)
        return r;
    history->range.until_ns = MIN(history->range.until_ns, history->latest_end_ns);
    return aggregator_flush(aggregator, error);
}

int history_aggregate(History *history, const Aggregation *aggregation, Error *error)
{
    return history_aggregate_both(history, aggregation, /* extra */ NULL, error);
}

void history_note_damage(const History *history, NoteList *notes)
{
    lost_times_note(&history->lost, "intervals", "sums over that time are partial", notes);
}

void history_note_rollups(const History *history, bool summary, NoteList *notes)
{
    if (history->expired.since_ns < history->expired.until_ns)
        note_add(notes, NOTE_ROLLUPS,
                 "only one-minute rollups are left from %s to %s, and they keep no processes; for that time use --by "
                 "command, and to keep processes for longer raise keep-full and max-size",
                 timestamp_format(history->expired.since_ns).text, timestamp_format(history->expired.until_ns).text);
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

bool scan_wants_no_target(void *context, const Target *target)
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

static int probe_lost(void *context, int64_t since_ns, int64_t until_ns)
{
    HistoryProbe *probe = context;
    if (since_ns >= probe->range.until_ns || until_ns <= probe->range.since_ns)
        return 0;
    probe->presence.inside = true;
    probe->presence.overlapping = true;
    return -ECANCELED;
}

int history_probe(const History *history, int64_t longest_ns, StoredPresence *ret, Error *error)
{
    int64_t reach_ns = MIN(MAX(longest_ns, NS_PER_MINUTE), NS_PER_DAY);
    HistoryProbe probe = {.range = history->asked, .presence.rollups = TIME_RANGE_NONE};
    TimeRange reach = time_range_widen(probe.range, reach_ns);
    Scan scan = {.session = history->session,
                 .since_ns = reach.since_ns,
                 .until_ns = reach.until_ns,
                 .kinds = KIND_BIT(TARGET_MACHINE),
                 .wants_target = scan_wants_no_target,
                 .visit = probe_frame,
                 .lost = probe_lost,
                 .context = &probe};
    int r = store_scan(history->store, &scan, error);
    *ret = probe.presence;
    return r == -ECANCELED ? 0 : r;
}

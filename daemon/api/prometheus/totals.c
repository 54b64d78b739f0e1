/* Ticks add their frames to the totals, and scrapes format them, but a tick never waits for a scrape or for another
 * session. The lock is held only to pass a session's totals between threads. A tick puts its frame in the session's
 * `pending` list, and adds that list to the totals itself unless a scrape is under way. A scrape sets `scraping`, waits
 * for the ticks that are adding, and then has all totals to itself. It first adds what is still pending, so a frame
 * waits for the length of one scrape at most. */
#include "api/prometheus/totals.h"

#include "api/prometheus/exposition.h"
#include "lib/clock.h"
#include "lib/log.h"
#include "lib/map.h"

/* A target that has gone stays this long, so that a scrape sees its last counts and a restart goes on from them. */
#define LINGER_NS (2 * NS_PER_MINUTE)
/* A command is not gone while it is idle. It keeps its series this long, which a rate() over five minutes needs. */
#define MAX_IDLE_NS (10 * NS_PER_MINUTE)
/* A session keeps at most this many times max-series series of targets that have gone. */
#define MAX_SCRAPES_OF_GONE 4

typedef struct {
    uint64_t value;
    uint64_t unknown_in; /* The number of the last frame that had no value for it. */
    bool read;           /* It has had a value. A gauge is not exported before that. */
} Total;

/* The targets of one kind and name. */
typedef struct {
    char *key;
    Target *target; /* The latest. */
    Buffer labels;
    uint64_t roster;   /* The number of the last roster that it was in. */
    int64_t gone_ns;   /* Monotonic; 0 while it is there. */
    int64_t active_ns; /* Of a command: when it was last in a roster. */
    bool scraped;      /* It has been in a scrape since it went. */
    Total totals[];
} TotalsRow;

typedef struct {
    MeasureKind measure;
    double factor;
    Buffer label;      /* The text from its event label up to the value. */
    uint32_t coverage; /* The lowest of the last frame. */
} ColumnTotals;

/* Series that were dropped before any scrape had their last counts. */
typedef struct {
    int64_t at_ns;
    size_t series;
} Eviction;

typedef struct {
    Frame *frame; /* It holds a reference. */
    int64_t late_ticks;
} PendingFrame;

typedef ARRAY(PendingFrame) PendingFrames;

typedef struct {
    const SessionRecord *record; /* Only its address is used. */
    bool standing;
    Buffer label;
    Layout *layout;
    ColumnTotals *columns;
    Roster *roster;
    uint64_t rosters, frames, late_ticks;
    ARRAY(TotalsRow *) rows;
    ARRAY(TotalsRow *) commands; /* Apart, so that they never take the place of the others. */
    Map by_key, by_id;
    ARRAY(Eviction) evictions; /* Of the last LINGER_NS, oldest first. */

    /* Under the lock. */
    PendingFrames pending;
    bool adding; /* A tick is adding frames to the members above. */
} SessionTotals;

typedef ARRAY(SessionTotals *) SessionTotalsList;

struct Totals {
    size_t max_series;
    bool with_commands;
    bool cap_reported; /* The scraping thread's. */

    pthread_mutex_t lock; /* Guards the rest. */
    pthread_cond_t on_added;
    SessionTotalsList sessions;
    SessionTotalsList halted; /* Those that stopped during a scrape, which frees them. */
    bool scraping;
};

static void totals_row_free(TotalsRow *row)
{
    free(row->key);
    target_unref(row->target);
    buffer_done(&row->labels);
    free(row);
}

static SessionTotals *session_totals_new(const SessionRecord *record, Layout *layout)
{
    SessionTotals *session = xcalloc(1, sizeof(*session));
    session->record = record;
    session->standing = record->standing;
    write_label(&session->label, "session", record->name);
    session->layout = layout_ref(layout);
    session->columns = xcalloc(layout->columns.count, sizeof(ColumnTotals));
    for (size_t i = 0; i < layout->columns.count; i++) {
        ColumnTotals *info = &session->columns[i];
        info->measure = measure_kind_of(&layout->columns.items[i], &info->factor);
        write_label(&info->label, "event", layout->columns.items[i].name);
        info->label.count--;
        buffer_add(&info->label, "} ");
    }
    return session;
}

static void session_totals_free(SessionTotals *session)
{
    ARRAY_FOREACH (row, session->rows)
        totals_row_free(*row);
    ARRAY_FOREACH (row, session->commands)
        totals_row_free(*row);
    free(session->commands.items);
    for (size_t i = 0; i < session->layout->columns.count; i++)
        buffer_done(&session->columns[i].label);
    ARRAY_FOREACH (pending, session->pending)
        frame_unref(pending->frame);
    free(session->pending.items);
    free(session->rows.items);
    free(session->evictions.items);
    free(session->columns);
    map_done(&session->by_key);
    map_done(&session->by_id);
    buffer_done(&session->label);
    roster_unref(session->roster);
    layout_unref(session->layout);
    free(session);
}

/* NULL for a new command, if the session has `max_commands` already. */
static TotalsRow *totals_row_for(SessionTotals *session, Target *target, size_t max_commands)
{
    SCOPED(free) char *key = xasprintf("%d%s", target->kind, target->name);
    TotalsRow *row = map_get_named(&session->by_key, key);
    bool is_command = target->kind == TARGET_COMMAND;
    if (!row && is_command && session->commands.count >= max_commands)
        return NULL;
    if (!row) {
        row = xcalloc(1, sizeof(TotalsRow) + session->layout->columns.count * sizeof(Total));
        if (is_command)
            ARRAY_PUSH(session->commands, row);
        else
            ARRAY_PUSH(session->rows, row);
        row->key = STEAL(key);
        map_put_named(&session->by_key, row->key, row);
    }
    if (row->target && row->target->id > target->id)
        return row;
    target_unref(EXCHANGE(row->target, target_ref(target)));
    row->labels.count = 0;
    buffer_add_char(&row->labels, '{');
    buffer_add_buffer(&row->labels, &session->label);
    write_target_labels(&row->labels, target);
    return row;
}

static MeasureKind measure_of(const SessionTotals *session, const TotalsRow *row, size_t index)
{
    MeasureKind measure = session->columns[index].measure;
    bool by_hook = row->target->kind == TARGET_CGROUP || row->target->kind == TARGET_COMMAND;
    bool partial = by_hook && measure == MEASURE_EVENTS && session->layout->columns.items[index].budgeted;
    return partial ? MEASURE_PARTIAL_EVENTS : measure;
}

static bool has_value(const SessionTotals *session, const TotalsRow *row, size_t index)
{
    const Column *column = &session->layout->columns.items[index];
    const Total *total = &row->totals[index];
    if (!columns_have(&row->target->columns, index) || column->hidden)
        return false;
    /* Few scrapes follow a counted interval, and a rate needs two. */
    if (measure_of(session, row, index) == MEASURE_PARTIAL_EVENTS)
        return total->read;
    return total->unknown_in != session->frames && (!column->gauge || (total->read && !row->gone_ns));
}

static size_t count_series(const SessionTotals *session, const TotalsRow *row)
{
    size_t series = 0;
    for (size_t i = 0; i < session->layout->columns.count; i++)
        series += has_value(session, row, i);
    return series;
}

/* Marks the rows that the last roster lacked, and returns how many series all such rows have. */
static size_t mark_gone(SessionTotals *session, int64_t now_ns)
{
    size_t series = 0;
    ARRAY_FOREACH (entry, session->rows) {
        TotalsRow *row = *entry;
        if (row->roster == session->rosters)
            continue;
        row->gone_ns = row->gone_ns ?: now_ns;
        series += count_series(session, row);
    }
    return series;
}

/* Frees the rows that have lingered long enough, and the oldest of those that have gone until `max_series` are left.
 */
static void forget_gone(SessionTotals *session, int64_t now_ns, size_t max_series)
{
    size_t kept = 0, evicted = 0, left = mark_gone(session, now_ns);
    ARRAY_FOREACH (entry, session->rows) {
        TotalsRow *row = *entry;
        bool expired = now_ns - row->gone_ns > LINGER_NS;
        if (!row->gone_ns || (!expired && left <= max_series)) {
            session->rows.items[kept++] = row;
            continue;
        }
        size_t series = count_series(session, row);
        left -= series;
        evicted += expired || row->scraped ? 0 : series;
        map_remove_named(&session->by_key, row->key);
        totals_row_free(row);
    }
    session->rows.count = kept;

    while (session->evictions.count > 0 && now_ns - session->evictions.items[0].at_ns > LINGER_NS)
        ARRAY_REMOVE_AT(session->evictions, session->evictions.items);
    if (evicted > 0)
        ARRAY_PUSH(session->evictions, (Eviction){now_ns, evicted});
}

static void forget_idle_commands(SessionTotals *session, int64_t now_ns)
{
    size_t kept = 0;
    ARRAY_FOREACH (entry, session->commands) {
        TotalsRow *row = *entry;
        if (row->roster == session->rosters)
            row->active_ns = now_ns;
        if (now_ns - row->active_ns <= MAX_IDLE_NS) {
            session->commands.items[kept++] = row;
            continue;
        }
        map_remove_named(&session->by_key, row->key);
        totals_row_free(row);
    }
    session->commands.count = kept;
}

static void follow_roster(const Totals *totals, SessionTotals *session, const Frame *frame)
{
    SCOPED(map_done) Map earlier = EXCHANGE(session->by_id, (Map){0});
    session->rosters++;
    for (size_t i = 0; i < frame->roster->count; i++) {
        Target *target = frame->roster->targets[i];
        if (!kind_infos[target->kind].prometheus_family || (target->kind == TARGET_COMMAND && !totals->with_commands))
            continue;
        TotalsRow *row = map_get(&earlier, target->id);
        if (!row || row->target != target)
            row = totals_row_for(session, target, /* max_commands */ totals->max_series);
        if (!row)
            continue;
        row->roster = session->rosters;
        row->gone_ns = 0;
        row->scraped = false;
        map_put(&session->by_id, target->id, row);
    }
    roster_unref(EXCHANGE(session->roster, roster_ref(frame->roster)));
    forget_gone(session, frame->monotonic_ns, MAX_SCRAPES_OF_GONE * totals->max_series);
}

static void add_samples(SessionTotals *session, const Frame *frame)
{
    const Layout *layout = session->layout;
    session->frames++;
    for (size_t i = 0; i < layout->columns.count; i++)
        session->columns[i].coverage = COVERAGE_FULL;
    ARRAY_FOREACH (sample, frame->samples) {
        TotalsRow *row = sample->column < layout->columns.count ? map_get(&session->by_id, sample->target) : NULL;
        if (!row)
            continue;
        Total *total = &row->totals[sample->column];
        ColumnTotals *info = &session->columns[sample->column];
        info->coverage = MIN(info->coverage, sample->coverage);
        if (sample->quality == QUALITY_UNKNOWN) {
            total->unknown_in = session->frames;
        } else {
            total->value = sample->value + (layout->columns.items[sample->column].gauge ? 0 : total->value);
            total->read = true;
        }
    }
}

/* Frees the list. */
static void add_frames(const Totals *totals, SessionTotals *session, PendingFrames frames)
{
    ARRAY_FOREACH (pending, frames) {
        session->late_ticks = pending->late_ticks;
        if (pending->frame->roster != session->roster)
            follow_roster(totals, session, pending->frame);
        forget_idle_commands(session, pending->frame->monotonic_ns);
        add_samples(session, pending->frame);
        frame_unref(pending->frame);
    }
    free(frames.items);
}

static PendingFrames take_pending(Totals *totals, SessionTotals *session)
{
    LOCK_SCOPE(&totals->lock);
    return EXCHANGE(session->pending, (PendingFrames){0});
}

static SessionTotals *find_session(Totals *totals, const SessionRecord *record)
{
    LOCK_SCOPE(&totals->lock);
    ARRAY_FOREACH (session, totals->sessions)
        if ((*session)->record == record)
            return *session;
    return NULL;
}

/* Returns whether the caller may add the pending frames now, and must then call end_adding(). */
static bool begin_adding(Totals *totals, SessionTotals *session, bool is_new, PendingFrame frame)
{
    LOCK_SCOPE(&totals->lock);
    assert(!session->adding);
    if (is_new)
        ARRAY_PUSH(totals->sessions, session);
    ARRAY_PUSH(session->pending, frame);
    session->adding = !totals->scraping;
    return session->adding;
}

static void end_adding(Totals *totals, SessionTotals *session)
{
    LOCK_SCOPE(&totals->lock);
    session->adding = false;
    pthread_cond_signal(&totals->on_added);
}

static void on_frame(void *context, const SessionRecord *record, Frame *frame, int64_t late_ticks)
{
    Totals *totals = context;
    SessionTotals *session = find_session(totals, record);
    bool is_new = !session;
    if (is_new)
        session = session_totals_new(record, frame->layout);
    bool may_add = begin_adding(totals, session, is_new, (PendingFrame){frame_ref(frame), late_ticks});
    if (!may_add)
        return;
    add_frames(totals, session, take_pending(totals, session));
    end_adding(totals, session);
}

static void on_halt(void *context, const SessionRecord *record)
{
    Totals *totals = context;
    SessionTotals *session = find_session(totals, record);
    if (!session)
        return;
    pthread_mutex_lock(&totals->lock);
    ARRAY_REMOVE(totals->sessions, session);
    bool in_use = totals->scraping;
    if (in_use)
        ARRAY_PUSH(totals->halted, session);
    pthread_mutex_unlock(&totals->lock);
    if (!in_use)
        session_totals_free(session);
}

/* Returns the sessions, whose totals are the caller's alone until end_scrape(). */
static SessionTotalsList begin_scrape(Totals *totals)
{
    LOCK_SCOPE(&totals->lock);
    assert(!totals->scraping);
    totals->scraping = true;
    SessionTotalsList sessions = {0};
    ARRAY_FOREACH (session, totals->sessions)
        ARRAY_PUSH(sessions, *session);
    ARRAY_FOREACH (session, sessions)
        while ((*session)->adding)
            pthread_cond_wait(&totals->on_added, &totals->lock);
    return sessions;
}

static void end_scrape(Totals *totals)
{
    pthread_mutex_lock(&totals->lock);
    totals->scraping = false;
    SessionTotalsList halted = EXCHANGE(totals->halted, (SessionTotalsList){0});
    pthread_mutex_unlock(&totals->lock);
    ARRAY_FOREACH (session, halted)
        session_totals_free(*session);
    free(halted.items);
}

Totals *totals_new(size_t max_series, bool with_commands)
{
    Totals *totals = xcalloc(1, sizeof(*totals));
    pthread_mutex_init(&totals->lock, NULL);
    pthread_cond_init(&totals->on_added, NULL);
    totals->max_series = max_series;
    totals->with_commands = with_commands;
    return totals;
}

void totals_free(Totals *totals)
{
    if (totals)
        free(totals->sessions.items);
    free(totals);
}

FrameObserver totals_observer(Totals *totals)
{
    return (FrameObserver){.on_frame = on_frame, .on_halt = on_halt, .context = totals};
}

/* The format wants each family's series together. */
typedef struct {
    Buffer families[TARGET_KIND_COUNT][MEASURE_COUNT];
    size_t room, dropped;
    ARRAY(TotalsRow *) written_gone;
} Page;

/* A row is left out whole, so that no ratio of its events is half there. */
static void write_row(Page *page, const SessionTotals *session, TotalsRow *row)
{
    size_t series = count_series(session, row);
    if (series > page->room) {
        page->dropped += series;
        return;
    }
    page->room -= series;
    if (row->gone_ns)
        ARRAY_PUSH(page->written_gone, row);
    for (size_t i = 0; i < session->layout->columns.count; i++) {
        if (!has_value(session, row, i))
            continue;
        const ColumnTotals *info = &session->columns[i];
        MeasureKind measure = measure_of(session, row, i);
        Buffer *out = &page->families[row->target->kind][measure];
        buffer_add(out, family_name(row->target->kind, measure));
        buffer_add_buffer(out, &row->labels);
        buffer_add_buffer(out, &info->label);
        if (info->factor == 1)
            buffer_add_integer(out, row->totals[i].value & INT64_MAX);
        else
            buffer_add_real(out, row->totals[i].value * info->factor);
        buffer_add_char(out, '\n');
    }
}

/* Rows are written in this order, and commands after them all, so max-series cuts from the end. */
typedef enum {
    RANK_MACHINE,
    RANK_CGROUP,
    RANK_OF_USER,
    RANK_GONE,
    RANK_GONE_AND_SCRAPED,
    RANK_COUNT
} SeriesRank;

static SeriesRank rank_of(const SessionTotals *session, const TotalsRow *row)
{
    if (row->gone_ns)
        return row->scraped ? RANK_GONE_AND_SCRAPED : RANK_GONE;
    if (!session->standing)
        return RANK_OF_USER;
    return row->target->kind == TARGET_CGROUP ? RANK_CGROUP : RANK_MACHINE;
}

static void write_rows(const SessionTotalsList *sessions, Page *page)
{
    ARRAY_FOREACH (session, *sessions) {
        forget_gone(*session, clock_ns(CLOCK_MONOTONIC), SIZE_MAX);
        ARRAY_FOREACH (eviction, (*session)->evictions)
            page->dropped += eviction->series;
    }
    for (SeriesRank rank = 0; rank < RANK_COUNT; rank++)
        ARRAY_FOREACH (session, *sessions)
            ARRAY_FOREACH (row, (*session)->rows)
                if (rank_of(*session, *row) == rank)
                    write_row(page, *session, *row);
    ARRAY_FOREACH (session, *sessions)
        ARRAY_FOREACH (row, (*session)->commands)
            write_row(page, *session, *row);
    /* Marking a row changes its rank, so doing it in the loop would write the row twice. */
    ARRAY_FOREACH (row, page->written_gone)
        (*row)->scraped = true;
    free(page->written_gone.items);
}

static void write_sessions(const SessionTotalsList *sessions, Buffer *out)
{
    write_heading(
        out, "pmud_coverage_ratio", "gauge",
        "The share of the last interval in which an event had a counter, at the target where that was least.");
    ARRAY_FOREACH (entry, *sessions) {
        const SessionTotals *session = *entry;
        ARRAY_FOREACH (column, session->layout->columns) {
            const ColumnTotals *info = &session->columns[column - session->layout->columns.items];
            if (column->hidden || column->unsupported || column->kind >= COLUMN_PRESSURE)
                continue;
            buffer_add(out, "pmud_coverage_ratio{");
            buffer_add_buffer(out, &session->label);
            buffer_add_buffer(out, &info->label);
            buffer_add_real(out, (double)info->coverage / COVERAGE_FULL);
            buffer_add_char(out, '\n');
        }
    }
    for (int late = 0; late <= 1; late++) {
        const char *name = late ? "pmud_late_ticks_total" : "pmud_readings_total";
        write_heading(out, name, "counter",
                      late ? "Ticks of a session that came over half an interval late."
                           : "Readings that a session has taken.");
        ARRAY_FOREACH (session, *sessions) {
            buffer_add(out, name);
            buffer_add_char(out, '{');
            buffer_add_bytes(out, (*session)->label.items, (*session)->label.count - 1);
            buffer_add(out, "} ");
            buffer_add_integer(out, late ? (*session)->late_ticks : (*session)->frames);
            buffer_add_char(out, '\n');
        }
    }
}

void totals_write(Totals *totals, Buffer *out)
{
    Page page = {.room = totals->max_series};
    SessionTotalsList sessions = begin_scrape(totals);
    ARRAY_FOREACH (session, sessions)
        add_frames(totals, *session, take_pending(totals, *session));
    write_rows(&sessions, &page);
    write_sessions(&sessions, out);
    free(sessions.items);
    end_scrape(totals);

    if (page.dropped > 0 && !totals->cap_reported) {
        log_warning("%zu series are left out of /metrics; raise max-series (%zu) in pmud.conf, or count fewer cgroups",
                    page.dropped, totals->max_series);
        totals->cap_reported = true;
    }
    for (int kind = 0; kind < TARGET_KIND_COUNT; kind++) {
        for (int measure = 0; measure < MEASURE_COUNT; measure++) {
            SCOPED(buffer_done) Buffer family = page.families[kind][measure];
            if (family.count > 0)
                write_family_heading(out, kind, measure);
            buffer_add_buffer(out, &family);
        }
    }
    write_single(out, "pmud_series", "Series of counts in this scrape.", totals->max_series - page.room);
    write_single(out, "pmud_series_dropped", "Series of counts left out of this scrape by max-series.", page.dropped);
}

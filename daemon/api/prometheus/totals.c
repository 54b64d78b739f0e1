/* Ticks add their frames to the totals, and scrapes format them, but a tick never waits for a scrape or for another
 * session. The lock is held only to pass a session's totals between threads. A tick puts its frame in the session's
 * `pending` list, and adds that list to the totals itself unless a scrape is under way. A scrape sets `scraping`, waits
 * for the ticks that are adding, and then has all totals to itself. It first adds what is still pending, so a frame
 * waits for the length of one scrape at most. */
#include "api/prometheus/totals.h"

#include "api/prometheus/page.h"
#include "lib/log.h"

typedef struct {
    Frame *frame; /* It holds a reference. */
    int64_t late_ticks;
} PendingFrame;

typedef ARRAY(PendingFrame) PendingFrames;

typedef struct {
    const SessionRecord *record; /* Only its address is used. */
    SessionTotals *totals;

    /* Under the lock. */
    PendingFrames pending;
    bool adding; /* A tick is adding frames to `totals`. */
} ObservedSession;

typedef ARRAY(ObservedSession *) ObservedSessions;

struct Totals {
    TotalsPolicy policy; /* Only a scrape changes it, while no tick is adding. */
    bool cap_reported;   /* The scraping thread's. */

    pthread_mutex_t lock; /* Guards the rest. */
    pthread_cond_t on_added;
    ObservedSessions sessions;
    ObservedSessions halted; /* Those that stopped during a scrape, which frees them. */
    bool scraping;
};

static ObservedSession *observed_session_new(const SessionRecord *record, Layout *layout)
{
    ObservedSession *session = xcalloc(1, sizeof(*session));
    session->record = record;
    session->totals = session_totals_new(record->name, record->standing, layout);
    return session;
}

static void observed_session_free(ObservedSession *session)
{
    ARRAY_FOREACH (pending, session->pending)
        frame_unref(pending->frame);
    free(session->pending.items);
    session_totals_free(session->totals);
    free(session);
}

/* Frees the list. */
static void add_frames(const Totals *totals, ObservedSession *session, PendingFrames frames)
{
    ARRAY_FOREACH (pending, frames) {
        session->totals->late_ticks = pending->late_ticks;
        session_totals_add(session->totals, &totals->policy, pending->frame);
        frame_unref(pending->frame);
    }
    free(frames.items);
}

static PendingFrames take_pending(Totals *totals, ObservedSession *session)
{
    LOCK_SCOPE(&totals->lock);
    return EXCHANGE(session->pending, (PendingFrames){0});
}

static ObservedSession *find_session(Totals *totals, const SessionRecord *record)
{
    LOCK_SCOPE(&totals->lock);
    ARRAY_FOREACH (session, totals->sessions)
        if ((*session)->record == record)
            return *session;
    return NULL;
}

/* Returns whether the caller may add the pending frames now, and must then call end_adding(). */
static bool begin_adding(Totals *totals, ObservedSession *session, bool is_new, PendingFrame frame)
{
    LOCK_SCOPE(&totals->lock);
    assert(!session->adding);
    if (is_new)
        ARRAY_PUSH(totals->sessions, session);
    ARRAY_PUSH(session->pending, frame);
    session->adding = !totals->scraping;
    return session->adding;
}

static void end_adding(Totals *totals, ObservedSession *session)
{
    LOCK_SCOPE(&totals->lock);
    session->adding = false;
    pthread_cond_signal(&totals->on_added);
}

static void on_frame(void *context, const SessionRecord *record, Frame *frame, int64_t late_ticks)
{
    Totals *totals = context;
    ObservedSession *session = find_session(totals, record);
    bool is_new = !session;
    if (is_new)
        session = observed_session_new(record, frame->layout);
    bool may_add = begin_adding(totals, session, is_new, (PendingFrame){frame_ref(frame), late_ticks});
    if (!may_add)
        return;
    add_frames(totals, session, take_pending(totals, session));
    end_adding(totals, session);
}

static void on_halt(void *context, const SessionRecord *record)
{
    Totals *totals = context;
    ObservedSession *session = find_session(totals, record);
    if (!session)
        return;
    pthread_mutex_lock(&totals->lock);
    ARRAY_REMOVE(totals->sessions, session);
    bool in_use = totals->scraping;
    if (in_use)
        ARRAY_PUSH(totals->halted, session);
    pthread_mutex_unlock(&totals->lock);
    if (!in_use)
        observed_session_free(session);
}

/* Returns the sessions, whose totals are the caller's alone until end_scrape(). */
static ObservedSessions begin_scrape(Totals *totals)
{
    LOCK_SCOPE(&totals->lock);
    assert(!totals->scraping);
    totals->scraping = true;
    ObservedSessions sessions = {0};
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
    ObservedSessions halted = EXCHANGE(totals->halted, (ObservedSessions){0});
    pthread_mutex_unlock(&totals->lock);
    ARRAY_FOREACH (session, halted)
        observed_session_free(*session);
    free(halted.items);
}

Totals *totals_new(size_t max_series, bool with_commands)
{
    Totals *totals = xcalloc(1, sizeof(*totals));
    pthread_mutex_init(&totals->lock, NULL);
    pthread_cond_init(&totals->on_added, NULL);
    totals->policy = (TotalsPolicy){.max_series = max_series, .with_commands = with_commands};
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

void totals_write(Totals *totals, PageReader reader, Buffer *out)
{
    ObservedSessions sessions = begin_scrape(totals);
    totals->policy.scrapers = reader.active;
    SessionTotalsList list = {0};
    ARRAY_FOREACH (session, sessions) {
        add_frames(totals, *session, take_pending(totals, *session));
        session_totals_expire((*session)->totals, &totals->policy, clock_ns(CLOCK_MONOTONIC));
        ARRAY_PUSH(list, (*session)->totals);
    }
    size_t dropped = page_write(&list, reader, totals->policy.max_series, out);
    free(list.items);
    free(sessions.items);
    end_scrape(totals);

    if (dropped > 0 && !totals->cap_reported) {
        log_warning("%zu series are left out of /metrics; raise max-series (%zu) in pmud.conf, or count fewer cgroups",
                    dropped, totals->policy.max_series);
        totals->cap_reported = true;
    }
}

#include "session/ticker.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "lib/clock.h"
#include "lib/log.h"
#include "lib/text.h"
#include "session/leases.h"

#define RESUME_RETRY_NS (5 * NS_PER_S)
#define MAX_PAUSES 16

int require_not_ended(Session *session, Error *error)
{
    ASSERT_LOCKED(&session->lock);
    if (!session->ended && !session->stopping)
        return 0;
    return error_set(error, -ESHUTDOWN, "session '%s' has stopped", session->record.name ?: "live");
}

static bool has_room(const Session *session)
{
    return !session->store || session->record.standing || !store_users_full(session->store);
}

int require_room(Session *session, Error *error)
{
    return has_room(session) ? require_not_ended(session, error) : error_set(error, ERROR_LIMIT, USERS_FULL_MESSAGE);
}

void ticker_wake(Session *session)
{
    eventfd_write(session->wake_fd, 1);
}

void ticker_describe(const Session *session, json_t *json)
{
    json_object_set_new(json, "ticks", json_integer(session->ticks));
    json_object_set_new(json, "late_ticks", json_integer(session->late_ticks));
    if (session->failed_runs > 0)
        json_object_set_new(json, "failed_runs", json_integer(session->failed_runs));
}

void ticker_set_phase(Session *session, const char *label)
{
    ASSERT_LOCKED(&session->lock);
    LOCK_SCOPE(&session->phase_lock);
    free(EXCHANGE(session->phase, xstrdup(label)));
}

/* The backend is chosen again whenever the counters open, as after a pause or for a command's run. */
static bool backend_has_changed(const Session *session)
{
    const json_t *details = session->record.details;
    if (!session->active || !collector_is_open(session->active))
        return false;
    SCOPED(json_decref) json_t *reason = json_text(collector_fallback_reason(session->active));
    return !text_equal(json_get_string(details, "backend"), collector_backend(session->active)) ||
           !text_equal(json_get_string(details, "fallback_reason"), json_string_value(reason));
}

void ticker_save(Session *session)
{
    ASSERT_LOCKED(&session->lock);
    if (!session->store)
        return;
    for (; session->notes_saved < session->notes.count; session->notes_saved++)
        log_warning("session '%s': %s", session->record.name, session->notes.items[session->notes_saved]);
    /* A new object each time, since the store may still be reading the last one. */
    json_t *details = json_deep_copy(session->record.details);
    json_object_set_new(details, "notes", json_from_strings(&session->notes));
    if (backend_has_changed(session)) {
        json_object_set_new(details, "backend", json_string(collector_backend(session->active)));
        json_object_set_new(details, "fallback_reason", json_text(collector_fallback_reason(session->active)));
    }
    ticker_describe(session, details);
    json_decref(EXCHANGE(session->record.details, details));
    store_save_session(session->store, &session->record);
}

void ticker_set_detail(Session *session, const char *key, json_t *value)
{
    ASSERT_LOCKED(&session->lock);
    json_t *details = json_deep_copy(session->record.details);
    json_object_set_new(details, key, value);
    json_decref(EXCHANGE(session->record.details, details));
    ticker_save(session);
}

void ticker_fail_run(Session *session, const char *what)
{
    session->failed_runs++;
    if (session->failed_runs > 1)
        return;
    SCOPED(free) char *failure = xasprintf("run %u %s", session->runs_ended + 1, what);
    ticker_set_detail(session, "failure", json_text(failure));
}

static void deliver_frame(Session *session, Frame *frame)
{
    ASSERT_LOCKED(&session->lock);
    if (session->store)
        store_add_frame(session->store, session->record.id, frame);
    for (size_t i = session->frame_queues.count; i-- > 0;) {
        FrameQueue **frame_queue = &session->frame_queues.items[i];
        bool has_reader = frame_queue_push(*frame_queue, frame);
        if (!has_reader) {
            frame_queue_unref(*frame_queue);
            ARRAY_REMOVE_AT(session->frame_queues, frame_queue);
        }
    }
    frame_unref(frame);
}

void ticker_publish_runs(Session *session)
{
    ASSERT_LOCKED(&session->lock);
    for (;;) {
        bool new_layout;
        Frame *frame = command_runs_take_frame(session->runs, &new_layout);
        if (!frame)
            return;
        if (new_layout)
            store_add_layout(session->store, session->record.id, frame->layout);
        deliver_frame(session, frame);
    }
}

static void store_oom_kills(Session *session)
{
    if (!session->active)
        return;
    SCOPED(timeline_entries_done) TimelineEntries kills = collector_take_oom_kills(session->active);
    for (size_t i = 0; session->store && i < kills.count; i++) {
        const TimelineEntry *kill = &kills.items[i];
        int64_t omitted = kill_quota_take(&session->kill_quota, json_get_string(kill->details, "cgroup"),
                                          json_get_string(kill->details, "command"), kill->monotonic_ns);
        if (omitted < 0)
            continue;
        SCOPED(free) char *text = NULL;
        if (omitted > 0) {
            text = xasprintf("%s (%" PRId64 " kills before it are not listed)", kill->text, omitted);
            json_object_set_new(kill->details, "omitted", json_integer(omitted));
        }
        Mark entry = {kill->wall_ns, kill->monotonic_ns, text ?: kill->text, MARK_OOM_KILL, .details = kill->details};
        store_add_timeline_entry(session->store, session->record.id, &entry);
    }
}

void ticker_publish(Session *session, Frame *frame)
{
    ASSERT_LOCKED(&session->lock);
    store_oom_kills(session);
    frame->phase = xstrdup(session->phase);
    if (session->runs) {
        command_runs_add_frame(session->runs, frame);
        ticker_publish_runs(session);
        return;
    }
    const FrameObserver *observer = &session->daemon->observer;
    if (observer->context && session->store)
        observer->on_frame(observer->context, &session->record, frame, session->late_ticks);
    deliver_frame(session, frame);
}

static void stop_counting(Session *session)
{
    const FrameObserver *observer = &session->daemon->observer;
    if (observer->context)
        observer->on_halt(observer->context, &session->record);
    leases_release(session->daemon, &session->spec);
    session->active = NULL;
    session->next_tick_ns = NEVER;
}

/* A standing session ticks when the wall clock is at a multiple of its interval, so that its minutes are whole and
 * machines line up. Other sessions count intervals from their own start, so that the first one is whole. */
void ticker_schedule(Session *session, int64_t grid_ns)
{
    ASSERT_LOCKED(&session->lock);
    int64_t interval = session->spec.interval_ns, now = clock_ns(CLOCK_MONOTONIC);
    int64_t since_tick = (session->record.standing ? clock_ns(CLOCK_REALTIME) : now - grid_ns) % interval;
    /* Missed ticks are skipped, and so is one that is less than a quarter of an interval away. */
    int64_t next = now - since_tick + (since_tick > interval * 3 / 4 ? 2 * interval : interval);
    session->next_tick_ns = session->active && !session->spec.unticked ? next : NEVER;
}

int ticker_open_profile(Session *session, pid_t command, Error *error)
{
    if (!session->spec.profile.enabled)
        return 0;
    assert(!session->profiler);
    SCOPED(pids_done) Pids processes = collector_processes(session->collector);
    ProfilerRequest request = {.spec = &session->spec.profile,
                               .targets = &session->spec.collect,
                               .processes = &processes,
                               .catalog = session->daemon->events,
                               .host = session->host,
                               .privileged = session->record.owner == 0,
                               .command = session->spec.collect.pids.count > 0 ? 0 : command};
    return profiler_open(&request, &session->notes, &session->profiler, error);
}

void ticker_start_profile(Session *session)
{
    ASSERT_LOCKED(&session->lock);
    if (session->profiler)
        profiler_start(session->profiler, session->store, session->record.id, session->record.standing);
}

void ticker_close_profile(Session *session)
{
    profiler_close(STEAL(session->profiler), &session->notes);
}

/* AddProfile needs these, since its samples arrive seconds after they were taken. */
static void record_pause(Session *session, bool begins)
{
    json_t *pauses = json_deep_copy(json_object_get(session->record.details, "pauses")) ?: json_array();
    if (begins)
        json_array_append_new(pauses, json_object());
    json_t *last = json_array_get(pauses, json_array_size(pauses) - 1);
    json_object_set_new(last, begins ? "started_ns" : "ended_ns", json_integer(clock_ns(CLOCK_REALTIME)));
    if (json_array_size(pauses) > MAX_PAUSES)
        json_array_remove(pauses, 0);
    ticker_set_detail(session, "pauses", pauses);
}

void ticker_pause(Session *session)
{
    ASSERT_LOCKED(&session->lock);
    if (!session->active)
        return;
    profiler_stop(session->profiler);
    record_pause(session, /* begins */ true);
    ticker_publish(session, collector_read_last(session->active));
    session->activity = ACTIVITY_PAUSED;
    collector_pause(session->active);
    ticker_close_profile(session);
    stop_counting(session);
    session->record.state = SESSION_PAUSED;
    ticker_save(session);
}

int ticker_resume(Session *session, Error *error)
{
    ASSERT_LOCKED(&session->lock);
    session->resume_ns = NEVER;
    if (session->record.state != SESSION_PAUSED)
        return 0;
    int r = ticker_open_profile(session, /* command */ 0, error);
    if (r == 0)
        r = collector_resume(session->collector, error);
    if (r < 0) {
        collector_pause(session->collector);
        ticker_close_profile(session);
        return r;
    }
    ticker_start_profile(session);
    record_pause(session, /* begins */ false);
    session->active = session->collector;
    ticker_schedule(session, clock_ns(CLOCK_MONOTONIC));
    leases_take(session->daemon, &session->spec, session->host, session->choice.plan, &session->notes);
    session->activity = ACTIVITY_RECORDING;
    session->record.state = SESSION_RUNNING;
    ticker_save(session);
    return 0;
}

void ticker_suspend_hardware(Session *session, int64_t until_ns)
{
    ASSERT_LOCKED(&session->lock);
    bool suspend = until_ns > clock_ns(CLOCK_MONOTONIC) && collector_uses_hardware(session->collector);
    session->suspended_until_ns = suspend ? until_ns : NEVER;
    if (suspend == session->suspended)
        return;
    session->suspended = suspend;
    if (session->active)
        ticker_publish(session, collector_read_last(session->active));
    Error error;
    if (collector_suspend_hardware(session->collector, suspend, &error) < 0)
        strings_add_unique(&session->notes, "%s", error.message);
    log_info("session '%s' %s its hardware counters", session->record.name, suspend ? "lends out" : "has back");
}

void ticker_release_resources(Session *session)
{
    ticker_close_profile(session);
    command_runs_free(STEAL(session->runs));
    collector_free(STEAL(session->collector));
    stop_counting(session);
    choice_done(&session->choice);
    session->choice = (Choice){0};
    host_free(STEAL(session->host));
}

/* Sleeps until the next deadline or wake-up, with the lock released. */
static void wait_for_work(Session *session)
{
    ASSERT_LOCKED(&session->lock);
    int64_t deadline =
        MIN(MIN(session->next_tick_ns, session->end_ns), MIN(session->resume_ns, session->suspended_until_ns));
    struct timespec timeout = timespec_from_ns(MAX(deadline - clock_ns(CLOCK_MONOTONIC), 0));
    struct pollfd watched[] = {
        {.fd = session->wake_fd, .events = POLLIN},
        {.fd = session->active ? collector_wake_fd(session->active) : -1, .events = POLLIN},
    };
    pthread_mutex_unlock(&session->lock);
    eventfd_t ignored;
    if (ppoll(watched, LENGTH_OF(watched), deadline == NEVER ? NULL : &timeout, NULL) > 0 && watched[0].revents)
        eventfd_read(session->wake_fd, &ignored);
    pthread_mutex_lock(&session->lock);
}

static const char *reason_to_end(const Session *session)
{
    if (collector_finished(session->active))
        return "its processes have exited";
    return has_room(session) ? NULL : USERS_FULL_MESSAGE;
}

static void tick(Session *session, int64_t now)
{
    ASSERT_LOCKED(&session->lock);
    assert(session->active);
    ticker_publish(session, collector_tick(session->active));
    session->activity = collector_is_open(session->active) ? ACTIVITY_RECORDING : ACTIVITY_REOPENING;
    session->ticks++;
    int64_t delay_ns = now - session->next_tick_ns;
    if (delay_ns > session->spec.interval_ns / 2) {
        session->late_ticks++;
        log_debug("session '%s' ticked %d ms late", session->record.name ?: "live", (int)(delay_ns / NS_PER_MS));
    }
    ticker_schedule(session, session->next_tick_ns);
    session->record.reason = xstrdup(reason_to_end(session));
}

static void end_timed_states(Session *session, int64_t now)
{
    ASSERT_LOCKED(&session->lock);
    Error error;
    if (now >= session->suspended_until_ns)
        ticker_suspend_hardware(session, 0);
    if (now < session->resume_ns)
        return;
    int r = ticker_resume(session, &error);
    if (r == 0)
        return;
    strings_add_unique(&session->notes, "it stays paused: %s", error.message);
    if (session->record.standing)
        session->resume_ns = now + RESUME_RETRY_NS;
}

/* Returns whether the time since the last tick still needs a reading. */
static bool run_until_end(Session *session)
{
    for (;;) {
        wait_for_work(session);
        int64_t now = clock_ns(CLOCK_MONOTONIC);
        if (session->stopping || now >= session->end_ns)
            return session->active;
        if (now >= session->next_tick_ns)
            tick(session, now);
        if (session->record.reason)
            return false;
        end_timed_states(session, now);
        /* The limit keeps callers from waiting long for the lock when the next tick is far off. */
        if (session->active)
            collector_maintain(session->active, MIN(MIN(session->next_tick_ns, session->end_ns), now + NS_PER_S));
        if (session->notes_saved < session->notes.count || backend_has_changed(session))
            ticker_save(session);
    }
}

void frame_make_partial(Frame *frame)
{
    ARRAY_FOREACH (sample, frame->samples)
        if (sample->column < COLUMN_CPUS_USED && sample->quality < QUALITY_PARTIAL)
            sample->quality = QUALITY_PARTIAL;
}

static Frame *read_at_end(Session *session)
{
    Frame *frame = collector_read_last(session->active);
    if (session->runs) {
        frame_make_partial(frame);
        ticker_fail_run(session, "was cut short");
    }
    return frame;
}

static SessionActivity activity_at_end(const Session *session)
{
    if (session->stopping)
        return ACTIVITY_STOPPED;
    return session->record.reason ? ACTIVITY_ENDED_ITSELF : ACTIVITY_COMPLETED;
}

void *ticker_run(void *argument)
{
    Session *session = argument;
    LOCK_SCOPE(&session->lock);
    bool unread = run_until_end(session);
    profiler_stop(session->profiler);
    if (unread)
        ticker_publish(session, read_at_end(session));
    session->activity = activity_at_end(session);
    session->record.state = SESSION_STOPPED;
    session->record.ended_ns = clock_ns(CLOCK_REALTIME);
    ticker_release_resources(session);
    ticker_save(session);
    if (session->store)
        log_info("session '%s' stopped%s%s", session->record.name, session->record.reason ? ": " : "",
                 session->record.reason ?: "");

    ARRAY_FOREACH (frame_queue, session->frame_queues) {
        frame_queue_end(*frame_queue);
        frame_queue_unref(*frame_queue);
    }
    session->frame_queues.count = 0;
    session->ended = true;
    pthread_cond_broadcast(&session->on_end);
    return NULL;
}

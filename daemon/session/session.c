#include "session/session.h"

#include <sys/eventfd.h>

#include "lib/clock.h"
#include "lib/duration.h"
#include "lib/log.h"
#include "lib/thread.h"
#include "session/admission.h"
#include "session/leases.h"
#include "session/ticker.h"

/* `show` and every query by a mark read all of a session's marks. */
#define MAX_MARKS 100000
#define MAX_MARK_BYTES (8 << 20)

static int open_counters(Session *session, Error *error)
{
    const DaemonContext *daemon = session->daemon;
    SessionSpec *spec = &session->spec;
    log_debug("planning session '%s' for uid %u", session->record.name ?: "live", session->record.owner);
    int r = admission_check_profile(spec, session->record.owner, session->store, error);
    if (r == 0)
        r = admission_check_processes(spec, session->record.owner, error);
    if (r == 0)
        r = admission_choose(daemon, spec, session->record.owner, &session->host, &session->choice, &session->notes,
                             error);
    if (r == 0)
        r = collector_new(&spec->collect, session->host, &session->choice, spec->interval_ns, &session->notes,
                          &session->collector, error);
    if (r == 0)
        r = admission_check_measurable(spec, &session->choice, collector_layout(session->collector), &session->notes,
                                       error);
    /* For a command this only finds out, before anything is stored, whether its runs can be sampled. */
    if (r == 0)
        r = ticker_open_profile(session, spec->collect.command ? getpid() : 0, error);
    if (spec->collect.command)
        ticker_close_profile(session);
    /* Again, since a pid may have passed to another process before its counters were open. */
    if (r < 0)
        return r;
    return admission_check_processes(spec, session->record.owner, error);
}

static Session *session_new(const DaemonContext *daemon, const SessionRequest *request)
{
    Session *session = xcalloc(1, sizeof(*session));
    session->references = 1;
    session->daemon = daemon;
    session->store = request->name ? daemon->store : NULL;
    session->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    pthread_mutex_init(&session->lock, NULL);
    pthread_mutex_init(&session->phase_lock, NULL);
    pthread_cond_init(&session->on_end, NULL);
    session->resume_ns = session->suspended_until_ns = NEVER;
    session->record = (SessionRecord){
        .id = request->earlier ? request->earlier->id : 0,
        .name = xstrdup(request->name),
        .owner = request->owner,
        .standing = request->standing,
        .state = SESSION_RUNNING,
    };
    return session;
}

static void begin_counting(Session *session, const SessionRequest *request)
{
    ASSERT_LOCKED(&session->lock);
    int64_t now = clock_ns(CLOCK_MONOTONIC);
    session->record.started_ns = request->earlier ? request->earlier->started_ns : clock_ns(CLOCK_REALTIME);
    session->end_ns = session->spec.duration_ns > 0 ? now + session->spec.duration_ns : NEVER;
    session->active = session->runs ? NULL : session->collector;
    ticker_schedule(session, now);

    leases_take(session->daemon, &session->spec, session->host, session->choice.plan, &session->notes);
    Layout *layout = collector_layout(session->collector);
    layout->machine = host_describe(session->host);
    session->record.details =
        json_pack("{so sI ss}", "spec", request->spec ? json_deep_copy(request->spec) : json_object(), "interval_ns",
                  (json_int_t)session->spec.interval_ns, "backend", collector_backend(session->collector));
    log_debug("session '%s' has %zu columns, an interval of %s and the %s backend", session->record.name ?: "live",
              layout->columns.count, duration_format(session->spec.interval_ns).text,
              collector_backend(session->collector));
    if (request->command)
        json_object_set_new(session->record.details, "command", json_from_strings(&request->command->words));
    if (request->command && request->command->pairing)
        json_object_set_new(session->record.details, "pairing", json_text(request->command->pairing));
    if (!session->store)
        return;
    log_info("session '%s' started", session->record.name);
    ticker_save(session);
    ticker_start_profile(session);
    if (!session->runs)
        store_add_layout(session->store, session->record.id, layout);
}

int session_start(const DaemonContext *daemon, const SessionRequest *request, Session **ret, Error *error)
{
    SCOPED(session_unref) Session *session = session_new(daemon, request);
    if (session->wake_fd < 0)
        return error_set(error, -EMFILE, "cannot start a session: pmud has no descriptor left");
    int r = session_spec_read(request->spec, &session->spec, error);
    if (r < 0)
        return r;
    session->spec.collect.allow_missing = request->standing;
    session->spec.collect.budgeted = request->standing;
    session->spec.collect.owner = request->owner;
    if (request->command)
        r = session_spec_for_command(&session->spec, request->spec, request->command, error);
    if (r == 0)
        r = open_counters(session, error);
    if (r < 0)
        return r;
    if (request->command)
        session->runs = command_runs_new(request->command, &session->spec.collect, session->host, &session->choice,
                                         session->collector, &session->notes);

    /* Start the thread first, blocked on the lock, so that nothing is stored or leased if it cannot start. */
    pthread_mutex_lock(&session->lock);
    r = thread_start(&session->thread, "ticker", ticker_run, session);
    session->has_thread = r == 0;
    if (session->has_thread)
        begin_counting(session, request);
    pthread_mutex_unlock(&session->lock);
    if (r < 0)
        return error_set(error, r, "cannot start a thread for the session: %s", strerror(-r));
    *ret = STEAL(session);
    return 0;
}

Session *session_ref(Session *session)
{
    session->references++;
    return session;
}

void session_unref(Session *session)
{
    if (!session || --session->references > 0)
        return;
    if (session->has_thread) {
        session_stop(session, NULL);
        pthread_join(session->thread, NULL);
    } else {
        ticker_release_resources(session);
    }
    close_scoped(&session->wake_fd);
    session_record_done(&session->record);
    session_spec_done(&session->spec);
    strings_done(&session->notes);
    free(session->frame_queues.items);
    free(session->phase);
    free(session);
}

void session_stop(Session *session, const char *reason)
{
    LOCK_SCOPE(&session->lock);
    if (!session->ended && !session->stopping) {
        session->stopping = true;
        session->record.reason = xstrdup(reason);
        ticker_wake(session);
    }
    while (!session->ended)
        pthread_cond_wait(&session->on_end, &session->lock);
}

int session_pause(Session *session, int64_t length_ns, Error *error)
{
    LOCK_SCOPE(&session->lock);
    int r = require_not_ended(session, error);
    if (r < 0)
        return r;
    if (session->runs)
        return error_set(error, ERROR_USAGE, "session '%s' measures a command, and cannot be paused",
                         session->record.name);
    session->resume_ns = length_ns > 0 ? clock_ns(CLOCK_MONOTONIC) + length_ns : NEVER;
    ticker_pause(session);
    ticker_wake(session);
    return 0;
}

int session_resume(Session *session, Error *error)
{
    LOCK_SCOPE(&session->lock);
    int r = require_room(session, error);
    if (r == 0)
        r = ticker_resume(session, error);
    ticker_wake(session);
    return r;
}

void session_suspend_hardware(Session *session, int64_t until_ns)
{
    LOCK_SCOPE(&session->lock);
    if (session->ended)
        return;
    ticker_suspend_hardware(session, until_ns);
    ticker_wake(session);
}

int session_set_phase(Session *session, const char *label, Error *error)
{
    LOCK_SCOPE(&session->lock);
    int r = require_room(session, error);
    if (r < 0)
        return r;
    if (session->active)
        ticker_publish(session, collector_read(session->active));
    ticker_set_phase(session, label);
    return 0;
}

int session_add_mark(Session *session, const char *text, Error *error)
{
    LOCK_SCOPE(&session->lock);
    int r = require_room(session, error);
    if (r < 0)
        return r;
    if (session->marks >= MAX_MARKS || session->mark_bytes + strlen(text) > MAX_MARK_BYTES)
        return error_set(error, ERROR_LIMIT, "a session takes %d marks, with %d MiB of text in all", MAX_MARKS,
                         MAX_MARK_BYTES >> 20);
    session->marks++;
    session->mark_bytes += strlen(text);
    store_add_mark(session->store, session->record.id, clock_ns(CLOCK_REALTIME), clock_ns(CLOCK_MONOTONIC), text);
    return 0;
}

int session_follow(Session *session, uid_t reader, FrameQueue **ret, Strings *notes, Error *error)
{
    LOCK_SCOPE(&session->lock);
    int r = require_not_ended(session, error);
    if (r < 0)
        return r;
    FrameQueue *frame_queue = frame_queue_new(collector_layout(session->collector), session->daemon->memory, reader);
    if (!frame_queue)
        return error_set(error, -errno, "cannot follow the session: %m");
    ARRAY_PUSH(session->frame_queues, frame_queue_ref(frame_queue));
    ARRAY_FOREACH (note, session->notes)
        strings_add(notes, *note);
    if (session->record.state == SESSION_PAUSED)
        strings_add_unique(notes, "session '%s' is paused; 'pmuctl resume' starts it again", session->record.name);
    *ret = frame_queue;
    return 0;
}

const SessionRecord *session_identity(const Session *session)
{
    return &session->record;
}

bool session_has_ended(const Session *session)
{
    return session->ended;
}

SessionActivity session_activity(const Session *session)
{
    return session->activity;
}

bool session_is_stuck(const Session *session, int64_t timeout_ns)
{
    /* A command's session opens and closes counters for its caller between ticks, which may take any time. */
    SessionActivity activity = session->activity;
    bool ticks = (activity == ACTIVITY_RECORDING || activity == ACTIVITY_REOPENING) && !session->spec.collect.command;
    return ticks && session->next_tick_ns < clock_ns(CLOCK_MONOTONIC) - timeout_ns;
}

json_t *session_record_describe(const SessionRecord *record)
{
    json_t *json =
        json_pack("{so ss so sI sb sI so}", "name", json_text(record->name), "state",
                  session_state_names[record->state], "reason", json_text(record->reason), "owner",
                  (json_int_t)record->owner, "standing", record->standing, "started_ns", (json_int_t)record->started_ns,
                  "ended_ns", record->ended_ns ? json_integer(record->ended_ns) : json_null());
    SCOPED(json_decref) json_t *details = json_deep_copy(record->details);
    json_object_update_missing(json, details);
    json_object_update_missing_new(json, json_pack("{s{} s[]}", "spec", "notes"));
    /* The counts of ticks are saved only with other changes, and are whole only once it has stopped. */
    if (record->state != SESSION_STOPPED) {
        json_object_del(json, "ticks");
        json_object_del(json, "late_ticks");
    }
    return json;
}

json_t *session_describe_as_saved(Session *session, const SessionRecord *saved)
{
    json_t *json = session_record_describe(saved);
    ticker_describe(session, json);
    LOCK_SCOPE(&session->phase_lock);
    json_object_set_new(json, "phase", json_text(session->phase));
    return json;
}

json_t *session_describe(Session *session)
{
    LOCK_SCOPE(&session->lock);
    json_t *json = session_describe_as_saved(session, &session->record);
    json_object_set_new(json, "notes", json_from_strings(&session->notes));
    return json;
}

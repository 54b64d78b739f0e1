#include "session/command.h"

#include "lib/clock.h"
#include "session/admission.h"
#include "session/ticker.h"

int session_begin_run(Session *session, pid_t pid, Error *error)
{
    LOCK_SCOPE(&session->lock);
    Collector *collector = NULL;
    int r = require_room(session, error);
    if (r == 0)
        r = admission_check_process(pid, session->record.owner, error);
    if (r == 0 && session->active)
        r = error_set(error, ERROR_USAGE, "a run is under way already");
    if (r < 0)
        return r;
    r = ticker_open_profile(session, pid, error);
    if (r == 0)
        r = command_runs_begin(session->runs, pid, &collector, error);
    if (r < 0) {
        ticker_close_profile(session);
        return r;
    }
    /* Again, since the pid may have passed to another process before its counters were open. */
    r = admission_check_process(pid, session->record.owner, error);
    if (r == 0)
        ticker_start_profile(session);
    session->stopping = r < 0;
    session->active = r < 0 ? NULL : collector;
    ticker_set_phase(session, NULL);
    ticker_schedule(session, clock_ns(CLOCK_MONOTONIC));
    ticker_wake(session);
    return r;
}

int session_end_run(Session *session, const CommandUsage *usage, int status, RunOutcome *ret, Error *error)
{
    LOCK_SCOPE(&session->lock);
    int r = require_not_ended(session, error);
    if (r < 0)
        return r;
    if (!session->active)
        return error_set(error, ERROR_USAGE, "no run is under way");
    if (status != 0)
        session->failed_runs++;
    CommandUsage labelled = *usage;
    const char *program = json_string_value(json_array_get(json_object_get(session->record.details, "command"), 0));
    labelled.label = program ? basename(program) : NULL;
    ticker_publish(session, collector_end_command(STEAL(session->active), &labelled));
    ticker_close_profile(session);
    session->next_tick_ns = NEVER;
    *ret = command_runs_end(session->runs);
    ticker_publish_runs(session);
    ticker_wake(session); /* It saves any new notes. */
    return 0;
}

int session_set_side_phase(Session *session, const char *label, pid_t pid, Error *error)
{
    LOCK_SCOPE(&session->lock);
    uid_t owner = session->record.owner;
    int r = require_not_ended(session, error);
    if (r < 0)
        return r;
    if (pid > 0) {
        r = require_room(session, error);
        if (r == 0)
            r = admission_check_process(pid, owner, error);
        if (r == 0)
            r = command_runs_begin_side_phase(session->runs, label, pid, error);
        /* Again, since the pid may have passed to another process before its counters were open. */
        if (r == 0)
            r = admission_check_process(pid, owner, error);
    }
    if (pid == 0 || r < 0)
        command_runs_end_side_phase(session->runs, label);
    ticker_publish_runs(session);
    return r;
}

bool session_uses_hardware(Session *session)
{
    LOCK_SCOPE(&session->lock);
    return session->collector && collector_uses_hardware(session->collector);
}

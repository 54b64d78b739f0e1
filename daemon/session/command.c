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

static bool has_lost_process(const Session *session)
{
    ARRAY_FOREACH (pid, session->spec.collect.pids) {
        SCOPED(close) int fd = task_stat_open(*pid);
        TaskStat stat;
        int r = fd < 0 ? fd : task_stat_read(fd, &stat);
        if (r == -ENOENT || r == -ESRCH || (r == 0 && stat.exited))
            return true;
    }
    return false;
}

int session_end_run(Session *session, const CommandUsage *usage, int status, const char *failure, RunOutcome *ret,
                    Error *error)
{
    LOCK_SCOPE(&session->lock);
    int r = require_not_ended(session, error);
    if (r < 0)
        return r;
    if (!session->active)
        return error_set(error, ERROR_USAGE, "no run is under way");
    bool several = command_runs_are_several(session->runs);
    const char *own_failure = !failure && has_lost_process(session) ? "outlasted a process that it counts" : NULL;
    failure = failure ?: own_failure;
    if (usage->outlived)
        ticker_set_detail(session, "outlived", json_true());
    if (failure)
        ticker_fail_run(session, failure);
    else if (status != json_get_integer(session->record.details, "exit_status"))
        ticker_set_detail(session, "exit_status", json_integer(status));
    session->runs_ended++;

    CommandUsage labelled = *usage;
    labelled.incomplete = failure && several;
    const char *program = json_string_value(json_array_get(json_object_get(session->record.details, "command"), 0));
    labelled.label = program ? basename(program) : NULL;
    Frame *frame = collector_end_command(STEAL(session->active), &labelled);
    if (labelled.incomplete)
        frame_make_partial(frame);
    ticker_publish(session, frame);
    ticker_close_profile(session);
    session->next_tick_ns = NEVER;
    *ret = command_runs_end(session->runs);
    ret->failure = own_failure;
    ticker_publish_runs(session);
    ticker_wake(session); /* It saves any new notes. */
    return 0;
}

void session_note_planned_end(Session *session)
{
    LOCK_SCOPE(&session->lock);
    if (!session->ended)
        ticker_set_detail(session, "at_planned_end", json_true());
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

/* A session's state, and the thread that drives it; private to this folder. Call these functions with the session's
 * lock, except for ticker_run(), ticker_describe(), and on a session that has no thread yet. */
#pragma once

#include "profile/profiler.h"
#include "session/kill_quota.h"
#include "session/runs.h"
#include "session/session.h"

#define NEVER INT64_MAX

struct Session {
    atomic_uint references;
    atomic_bool ended;
    const DaemonContext *daemon;
    Store *store; /* NULL if it is only watched. */
    pthread_t thread;
    bool has_thread;
    int wake_fd;

    /* Readable without `lock`, so that `status` need not wait while counters open or close. */
    _Atomic int64_t ticks, late_ticks, failed_runs;
    _Atomic SessionActivity activity;
    _Atomic int64_t next_tick_ns; /* Monotonic, or NEVER. */
    pthread_mutex_t phase_lock;   /* Changing the phase takes both locks. */
    char *phase;

    pthread_mutex_t lock; /* Guards all below. */
    pthread_cond_t on_end;
    SessionRecord record;
    SessionSpec spec;
    Host *host;
    Choice choice;
    Collector *collector;
    CommandRuns *runs;  /* NULL unless it measures a command. */
    Collector *active;  /* What is counting now. NULL while paused, and between the runs of a command. */
    Profiler *profiler; /* NULL unless it has a profile, and is counting. */
    Strings notes;
    size_t notes_saved;
    ARRAY(FrameQueue *) frame_queues;
    size_t marks, mark_bytes;
    unsigned runs_ended;
    KillQuota kill_quota;
    bool stopping;

    /* Monotonic, or NEVER. */
    int64_t end_ns;
    int64_t resume_ns;          /* The end of a timed pause. */
    int64_t suspended_until_ns; /* When it takes its hardware counters back. */
    bool suspended;
};

void *ticker_run(void *session);
/* Wakes the session's thread, to notice a change of state. */
void ticker_wake(Session *session);
/* Sets the next tick, on a grid through this monotonic time. */
void ticker_schedule(Session *session, int64_t grid_ns);

/* Labels the frame with the phase, takes it over, and hands it to the store and to those who follow. */
void ticker_publish(Session *session, Frame *frame);
/* Publishes the frames that the command's runs no longer hold back. */
void ticker_publish_runs(Session *session);
/* Logs any new notes, and queues the session's record for the store. */
void ticker_save(Session *session);
/* Takes the value over, and saves it with the session. */
void ticker_set_detail(Session *session, const char *key, json_t *value);
/* Counts the present run of a command as failed. `what` follows "run 3", as in "was killed by SIGSEGV". */
void ticker_fail_run(Session *session, const char *what);
/* For the last frame of a run that did not do its work, so that no mean of the repeats takes it for a whole one. */
void frame_make_partial(Frame *frame);
/* Adds its counts of ticks and runs to the varlink type Session. It needs no lock. */
void ticker_describe(const Session *session, json_t *json);
/* `label` may be NULL. */
void ticker_set_phase(Session *session, const char *label);

/* These do nothing for a session without a profile. `command` is a child that has yet to execute one, or 0. */
int ticker_open_profile(Session *session, pid_t command, Error *error);
void ticker_start_profile(Session *session);
void ticker_close_profile(Session *session);

void ticker_pause(Session *session);
int ticker_resume(Session *session, Error *error);
void ticker_suspend_hardware(Session *session, int64_t until_ns);
/* Closes its counters and its profile, and releases its tunables. */
void ticker_release_resources(Session *session);

int require_not_ended(Session *session, Error *error);
/* Also requires room in the store. Calls check this too, since a session with a long interval seldom does. */
int require_room(Session *session, Error *error);

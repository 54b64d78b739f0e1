/* One session while it runs. It ticks on a thread of its own, so no other session's work delays it.
 * Every function is safe from any thread. */
#pragma once

#include "session/context.h"
#include "session/frame_queue.h"
#include "session/spec.h"

#define USERS_FULL_MESSAGE                                                                                             \
    "sessions that users started fill half of the store; delete some, or raise max-size in pmud.conf"

typedef struct Session Session;

/* Whether a session is recording, and if not, why. */
typedef enum {
    ACTIVITY_RECORDING,
    ACTIVITY_REOPENING, /* It ticks, but could not open its counters again after a suspension. */
    ACTIVITY_PAUSED,
    ACTIVITY_STOPPED,
    ACTIVITY_COMPLETED,    /* Its duration is over. */
    ACTIVITY_ENDED_ITSELF, /* Its processes have exited, or its part of the store is full. */
} SessionActivity;

typedef struct {
    const char *name; /* NULL for a session that is only watched, and never stored. */
    uid_t owner;
    json_t *spec; /* The varlink type SessionSpec, or NULL. */
    bool standing;
    const SessionRecord *earlier;  /* The stored standing session that this one continues, or NULL. */
    const CommandRequest *command; /* Set if it measures the runs of a command. */
} SessionRequest;

/* Returns once it is counting. A failure leaves nothing behind. */
int session_start(const DaemonContext *daemon, const SessionRequest *request, Session **ret, Error *error);

Session *session_ref(Session *session);
/* The last reference stops the session. */
void session_unref(Session *session);
DEFINE_SCOPED(Session, session_unref)

/* Takes a last reading, and returns once counters and tunables are given up. `reason` may be NULL. */
void session_stop(Session *session, const char *reason);
/* It resumes by itself after `length_ns`, unless that is 0. */
int session_pause(Session *session, int64_t length_ns, Error *error);
int session_resume(Session *session, Error *error);
/* Gives up its hardware counters until this monotonic time, or takes them back if that has passed. */
void session_suspend_hardware(Session *session, int64_t until_ns);
/* `label` is NULL to leave the phase. */
int session_set_phase(Session *session, const char *label, Error *error);
int session_add_mark(Session *session, const char *text, Error *error);
int session_follow(Session *session, uid_t reader, FrameQueue **ret, Strings *notes, Error *error);

/* These never wait for the session's thread. Of the record, only id, name, owner and standing may be read. */
const SessionRecord *session_identity(const Session *session);
bool session_has_ended(const Session *session);
SessionActivity session_activity(const Session *session);
/* Whether it is recording, and its tick is overdue by this long. */
bool session_is_stuck(const Session *session, int64_t timeout_ns);

/* The varlink type Session. Only the first waits for the session's thread. */
json_t *session_describe(Session *session);
json_t *session_describe_as_saved(Session *session, const SessionRecord *saved);
json_t *session_record_describe(const SessionRecord *record);

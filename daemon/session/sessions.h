/* All of the daemon's sessions, running and stored. Every function is safe from any thread. */
#pragma once

#include "session/caller.h"
#include "session/session.h"

Sessions *sessions_new(const DaemonContext *daemon);
void sessions_free(Sessions *sessions);
/* Stops every session, and refuses new ones. */
void sessions_shut_down(Sessions *sessions);

/* Starts a stored session. With no name in the request it makes one up. */
int sessions_start(Sessions *sessions, const SessionRequest *request, Session **ret, Error *error);
/* The running or paused session of that name, with a reference, or NULL. */
Session *sessions_get(Sessions *sessions, const char *name);

/* Standing sessions do without their hardware counters while anyone reserves them, and for at least `length_ns`.
 * `reservations` is the change in how many do. */
void sessions_reserve_hardware(Sessions *sessions, int reservations, int64_t length_ns);

/* The error names the nearest one. */
int sessions_find(Sessions *sessions, const char *name, SessionRecord *ret, Error *error);
/* The same, for a caller who would change it, and so must be root or its owner. */
int sessions_find_own(Sessions *sessions, const Caller *caller, const char *name, SessionRecord *ret, Error *error);
/* The same, for a session that must not have ended. */
int sessions_get_own(Sessions *sessions, const Caller *caller, const char *name, Session **ret, Error *error);
int sessions_delete(Sessions *sessions, const SessionRecord *record, Error *error);

/* Adds a sentence for each session whose tick is overdue by this long. It waits for none of them. */
void sessions_list_stuck(Sessions *sessions, int64_t timeout_ns, Strings *problems);

/* The varlink type Session, as it is now. */
json_t *sessions_describe(Sessions *sessions, const SessionRecord *record);

/* Follows the named running session. With no name it starts one that is neither listed nor stored and that ends with
 * sessions_unfollow(). That counts `spec` (the varlink type SessionSpec) or else `fallback`; both may be NULL. */
int sessions_follow(Sessions *sessions, const Caller *caller, const char *name, json_t *spec, json_t *fallback,
                    FrameQueue **ret, Strings *notes, Error *error);
/* Takes over the caller's reference to the queue. */
void sessions_unfollow(Sessions *sessions, FrameQueue *frame_queue);

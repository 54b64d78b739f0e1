/* The sessions that pmud.conf declares. They go on under the same name across restarts and reloads, and one that cannot
 * start is tried again. Every function is safe from any thread. */
#pragma once

#include "session/sessions.h"

/* Finds a mistake in a standing session's spec without opening a counter or changing anything. */
int standing_check(const DaemonContext *daemon, const char *name, json_t *spec, Error *error);

Standing *standing_new(Sessions *sessions, Store *store);
/* Call it after sessions_shut_down(). */
void standing_free(Standing *standing);

/* Makes the running standing sessions those of `declared`, an object of specs by name. One that has not changed goes
 * on untouched, and one that cannot start costs only itself. */
void standing_apply(Standing *standing, json_t *declared);
/* Tries again to start those whose turn has come. */
void standing_retry(Standing *standing);
/* Starts a standing session that was stopped, as it was last declared. */
int standing_restart(Standing *standing, const SessionRecord *record, Session **ret, Error *error);

/* These never wait for a session to start or stop. */
bool standing_retry_is_due(Standing *standing);
/* Adds a sentence for each declared session that should be recording and is not. Returns how many are. */
size_t standing_list_problems(Standing *standing, Strings *problems);

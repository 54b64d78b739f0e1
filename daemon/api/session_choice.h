/* Which session a call means when it names none. */
#pragma once

#include "api/call.h"
#include "query/selection.h"

typedef enum {
    AMONG_ALL,        /* The caller's, and the standing ones. */
    AMONG_PROFILED,   /* Those of them with a profile that the caller may read. */
    AMONG_LIVE,       /* The caller's and `system`, if they have not ended. */
    AMONG_OWN_LIVE,   /* The same without `system`. */
    AMONG_OWN_PAUSED, /* For Resume. */
    AMONG_LATEST,     /* For Stop: a script must not stop another session because its own ran out first. */
} Among;

typedef struct {
    Among among;
    const Selection *selection; /* What it should have. May be NULL. */
    bool announce;              /* Say which it is even if it is the caller's latest. */
} SessionNeed;

/* The named session, or else the first that has all that is needed: the caller's latest, their others that have not
 * ended, `system`, the other standing ones, and then the caller's earlier ones. If none has all, it is the one with
 * the most. If none is among those that the need allows, it is the caller's latest, for the method to refuse.
 * Where there was a choice, a note says which. `notes` may be NULL. */
int call_find_session(Call *call, const char *name, SessionNeed need, SessionRecord *ret, Strings *notes, Error *error);
/* The same, for a session that must not have ended, and that the caller may change. */
int call_get_own_session(Call *call, const char *name, Among among, Session **ret, Strings *notes, Error *error);

/* For a method that takes only `session` and `select`, and answers for each cgroup. */
int call_select_by_cgroup(Call *call, Selection *ret_selection, SessionRecord *ret_session, Error *error);

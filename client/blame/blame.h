/* Who was slowed down, and whose use of the same resource rose with it. */
#pragma once

#include "client/rows.h"

#define BLAME_CAVEAT "This is correlation, not proof: a suspect's use rose when its victim slowed down."

/* Looks for rises that reach into this range. `session` may be NULL. The result has `victims` and `suspects`, ranked,
 * as docs/blame.md describes them; `notes`, which are sentences; and `judged`, which is false if too little is stored.
 * Fails with ERROR_UNMEASURABLE if the session has nothing that could show a victim. */
int blame_analyze(Client *client, const char *session, int64_t since_ns, int64_t until_ns, NoteList *daemon_notes,
                  json_t **ret, Error *error);

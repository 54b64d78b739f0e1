/* Who was slowed down, and by whom: measured for the CPU where the session has the account, and otherwise correlated.
 */
#pragma once

#include "client/blame/names.h"
#include "client/rows.h"

#define BLAME_CAVEAT "This is correlation, not proof: a suspect's use rose when its victim slowed down."

typedef struct {
    Client *client;
    const char *session; /* May be NULL. */
    int64_t since_ns, until_ns;
    json_t *cgroups; /* Patterns, as a Selection takes them, or NULL for all. */
    bool cpu_only;   /* It needs no other resource. */
    NoteList *daemon_notes;
    const CgroupNaming *naming; /* May be NULL. Other cgroups that the reader sees, which no name may be taken for. */
} BlameRequest;

/* The result has `victims` and `suspects`, ranked, as docs/reference/blame.md describes them; `notes`, which are
 * sentences; `judged`, which is false if too little is stored; and if it is true and there is no victim, `calm`, a
 * sentence that says what was checked. Fails with ERROR_UNMEASURABLE if the session has nothing that could show a
 * victim. */
int blame_analyze(const BlameRequest *request, json_t **ret, Error *error);

/* Whether a victim waited mostly behind those whom it held up itself. */
static inline bool victim_is_culprit(const json_t *victim)
{
    return json_get_bool(victim, "culprit");
}

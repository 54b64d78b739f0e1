#include "client/blame/blame.h"

#include "client/blame/correlated.h"
#include "client/session.h"

int blame_analyze(Client *client, const char *session, int64_t since_ns, int64_t until_ns, NoteList *daemon_notes,
                  json_t **ret, Error *error)
{
    SCOPED(json_decref) json_t *shown = NULL;
    int r = session_show(client, session, &shown, error);
    if (r < 0)
        return r;
    CorrelationRequest request = {client, shown, since_ns, until_ns, .daemon_notes = daemon_notes};
    return correlated_analyze(&request, ret, error);
}

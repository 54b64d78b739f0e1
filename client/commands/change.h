/* What the commands that change a session share. */
#pragma once

#include "client/client.h"

/* --session, for commands whose arguments are not a session's name. */
extern const Option session_option[];
/* Calls a method with one text, on the session of --session, else of $PMUD_SESSION, else of pmud's choice. */
int session_annotate(const Invocation *invocation, const char *method, const char *member, const char *text,
                     Error *error);

/* Calls a method that takes the session of the first argument, and with --json prints the session that it returns. */
int session_change(const Invocation *invocation, const char *method, Error *error);

/* Drives a session that measures a command. pmud never runs it: the caller does, and says when. */
#pragma once

#include "session/runs.h"
#include "session/session.h"

/* The process has yet to execute the command. */
int session_begin_run(Session *session, pid_t pid, Error *error);
/* `failure` is NULL if the run did its work, whatever its status. */
int session_end_run(Session *session, const CommandUsage *usage, int status, const char *failure, RunOutcome *ret,
                    Error *error);

void session_note_planned_end(Session *session);

/* With pid 0 it ends the phase. */
int session_set_side_phase(Session *session, const char *label, pid_t pid, Error *error);

bool session_uses_hardware(Session *session);

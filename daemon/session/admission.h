/* Whether a session may run, and what it will count. */
#pragma once

#include "session/context.h"
#include "session/spec.h"

/* Only root may attach to another user's process. One that does not exist is left to the collector. */
int admission_check_process(pid_t pid, uid_t owner, Error *error);
int admission_check_processes(const SessionSpec *spec, uid_t owner, Error *error);

/* Only root may profile CPUs or cgroups, and a profile needs a store. */
int admission_check_profile(const SessionSpec *spec, uid_t owner, const Store *store, Error *error);

/* Reads the machine, and plans the spec's events and metrics on it. The caller frees both, after a failure too. */
int admission_choose(const DaemonContext *daemon, const SessionSpec *spec, uid_t owner, Host **ret_host,
                     Choice *ret_choice, Strings *notes, Error *error);

/* Notes what is unsupported. ERROR_UNMEASURABLE if that is all that was asked for, or with strict, any of it. */
int admission_check_measurable(const SessionSpec *spec, const Choice *choice, const Layout *layout, Strings *notes,
                               Error *error);

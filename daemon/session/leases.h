/* Which tunables a session needs changed. */
#pragma once

#include "session/context.h"
#include "session/spec.h"

/* Whether the watchdog's counter can be had, if the session's events turn out to need it. */
bool leases_may_free_watchdog(const DaemonContext *daemon, const SessionSpec *spec);
/* Takes the leases, with the spec as their holder. One that is refused costs a note and nothing else. */
void leases_take(const DaemonContext *daemon, const SessionSpec *spec, const Host *host, const Plan *plan,
                 Strings *notes);
void leases_release(const DaemonContext *daemon, const SessionSpec *spec);

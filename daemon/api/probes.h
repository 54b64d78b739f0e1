/* /livez and /readyz, which tell a kubelet what the watchdog and the status line tell systemd. Anyone may ask, so the
 * answer is only a status. */
#pragma once

#include <event2/http.h>

#include "session/context.h"

/* The context must have its `health` before the first request. */
void probes_serve(struct evhttp *http, const DaemonContext *daemon);

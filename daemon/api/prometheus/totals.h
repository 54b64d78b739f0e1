/* Running totals of the running sessions, for Prometheus. */
#pragma once

#include "api/prometheus/scrapers.h"
#include "lib/buffer.h"
#include "session/context.h"

typedef struct Totals Totals;

Totals *totals_new(size_t max_series, bool with_commands);
void totals_free(Totals *totals);
/* Sessions give it their frames through this, from any thread. */
FrameObserver totals_observer(Totals *totals);

/* Appends them in Prometheus's text format. Call it from one thread at a time. It holds up no tick. */
void totals_write(Totals *totals, PageReader reader, Buffer *out);

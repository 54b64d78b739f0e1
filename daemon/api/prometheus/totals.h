/* Running totals of the running sessions, for Prometheus. Safe from any thread. */
#pragma once

#include "lib/buffer.h"
#include "session/context.h"

typedef struct Totals Totals;

Totals *totals_new(size_t max_series);
void totals_free(Totals *totals);
/* What sessions tell it through. */
FrameObserver totals_observer(Totals *totals);

/* Appends them in Prometheus's text format. */
void totals_write(Totals *totals, Buffer *out);

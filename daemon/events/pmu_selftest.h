/* Some virtual PMUs accept events that they do not really count. A short loop of known length shows which. */
#pragma once

#include "events/probe.h"

/* How the PMU gets this event wrong and what to do, or NULL if it is right or cannot be tested. Raw codes are taken on
 * trust, as a way to see for oneself. */
const char *pmu_selftest_event(const Prober *prober, const EventSpec *spec, const Definition *definition);

/* Some virtual PMUs accept events that they do not really count. A short loop of known length shows which. */
#pragma once

#include "events/probe.h"

/* Returns what the PMU gets wrong about this event, with the remedy; NULL if it passes or cannot be tested. Raw codes
 * are not tested, so users can still count them. */
const char *pmu_selftest_event(const Prober *prober, const EventSpec *spec, const Definition *definition);

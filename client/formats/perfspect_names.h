/* What PerfSpect calls processors and events.
 *
 * For example, cycles is cpu-cycles, slots is TOPDOWN.SLOTS, msr/mperf/ is ref-cycles, uncore_imc/cas_count_read/ is
 * UNC_M_CAS_COUNT.RD in cache lines, and Intel's names are in capitals. Before Ice Lake, PerfSpect's top-down also
 * wants the events for the other setting of SMT, so those rows are derived from the counted ones. */
#pragma once

#include "lib/json.h"

/* For a key such as GenuineIntel-6-6A-6; NULL if PerfSpect has no formulas for it. */
const char *perfspect_architecture(const char *cpuid);

/* For the varlink type Column; NULL if no formula of PerfSpect's could read it. It has other formulas for a
 * session without Intel's slots event. */
char *perfspect_event_name(const json_t *column, const char *architecture, bool has_slots);

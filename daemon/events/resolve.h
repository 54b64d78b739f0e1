/* From an event's text to its encodings. Nothing here opens an event. */
#pragma once

#include "events/catalog.h"

/* Returns -ENOENT for an unknown name, without the slow search for a suggestion that names.h adds. An event that this
 * machine lacks is no error: its definition is absent. The result points into the host. */
int event_resolve(EventCatalog *catalog, const Host *host, const EventSpec *spec, Definition *ret, Error *error);
/* With no catalog, it loads nothing, and knows only built-in names, sysfs and terms. */
int event_resolve_text(EventCatalog *catalog, const Host *host, const char *text, Definition *ret);

/* In x/terms/, x may be a PMU or an event. Returns a shallow copy of the spec, with x moved to `event` if it names no
 * PMU. */
EventSpec event_spec_disambiguate(const Host *host, const EventSpec *spec);

/* Parses a list, with each glob of tracepoints replaced by its matches. */
int event_list_expand(EventCatalog *catalog, const char *list, EventSpecs *specs, Error *error);

/* The vendor's table that describes this PMU: each of Arm's types of core has its own. */
const EventTable *pmu_table(EventCatalog *catalog, const Host *host, const Pmu *pmu);

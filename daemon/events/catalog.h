/* Every event name that this machine knows: built in, sysfs, tracepoints, libpfm4 and vendors' tables. */
#pragma once

#include "events/table.h"
#include "host/host.h"

/* Lives as long as the daemon, loads each source when it is first needed, and is safe from any thread. */
typedef struct EventCatalog EventCatalog;

/* `event_dir` is a pmu-events/arch tree, which need not exist. Call before any thread starts. */
EventCatalog *event_catalog_new(const char *event_dir);
void event_catalog_free(EventCatalog *catalog);
DEFINE_SCOPED(EventCatalog, event_catalog_free)

/* A new array of this CPU's table entries that have a MetricName and a MetricExpr. It reads the files each time. */
json_t *event_catalog_metrics(EventCatalog *catalog, const Host *host);
/* Never NULL, and lives as long as the catalog. Tables that were fetched since the last call are picked up. */
const EventTable *event_catalog_table(EventCatalog *catalog, const char *cpuid);
/* The descriptor from tracepoints_open(), which the catalog keeps, or a negative errno. */
int event_catalog_tracepoints(EventCatalog *catalog);

/* A cache of probes' results. A key that was never set gives 0, and setting 0 removes it. */
int64_t event_catalog_cache_get(EventCatalog *catalog, const char *key);
void event_catalog_cache_set(EventCatalog *catalog, const char *key, int64_t value);

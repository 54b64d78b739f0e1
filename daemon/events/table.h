/* One CPU model's events, from the kernel's pmu-events JSON. It never changes once loaded. */
#pragma once

#include "events/mapfile.h"
#include "events/sysfs.h"
#include "lib/map.h"

typedef struct TableEvent {
    char *name; /* In lower case. */
    char *pmu;  /* Without a box's number. NULL for the cores. */
    char *description;
    double latency;          /* The mean of its retirement latency in cycles, as its vendor measured it, or NaN. */
    NamedEvent event;        /* Its terms are NULL if it needs a register that the kernel has no term for. */
    struct TableEvent *next; /* The same name on another PMU. */
} TableEvent;

typedef struct {
    char *folder; /* NULL if there is no table for this CPU. */
    ARRAY(TableEvent) events;
    Map by_name;
    Strings problems; /* A sentence for each file that could not be used, or for why there is no table. */
} EventTable;

/* An array of the entries that define metrics, as the files have them. */
json_t *event_table_metrics(const char *event_dir, const char *cpuid);

EventTable *event_table_load(const char *event_dir, const char *cpuid);
void event_table_free(EventTable *table);

/* Ignores case. */
const TableEvent *event_table_find(const EventTable *table, const char *name);

/* Finds out what the kernel will count by asking it to. */
#pragma once

#include "events/catalog.h"

typedef struct {
    EventCatalog *catalog;
    const Host *host;
    bool as_task;  /* Core and software events are opened for this thread, which takes fewer rights than for a CPU. */
    bool uncached; /* Do not cache whether events open. */
    bool yielding; /* A group must fit beside all that count whole CPUs, as the kernel never gives a task's their turn.
                    */
} Prober;

typedef enum {
    RIGHTS_NONE,
    RIGHTS_USER_MODE,
    RIGHTS_ALL,
} Rights;

Rights probe_rights(const Prober *prober);
/* The cause and the remedy for a refusal. */
char *probe_why_denied(bool as_task);

/* 0 if the kernel accepts the event, else a negative errno. */
int probe_event(const Prober *prober, const Encoding *encoding);

/* Encodings of one PMU, the leader first. */
typedef ARRAY(struct perf_event_attr) Attrs;

typedef enum {
    FIT_REFUSED,    /* It would not fit even an idle PMU. */
    FIT_NEVER_RUNS, /* It opens, but the watchdog or others hold counters that it needs. */
    FIT_RUNS,
} Fit;

Fit probe_group(const Prober *prober, const Pmu *pmu, const Attrs *attrs);
/* Counts this thread's `work`. False if the group was not on the counters for all of it. */
bool probe_count(const Attrs *attrs, void (*work)(void), uint64_t *ret_counts);

/* What reading the counter adds to a system call, or -1 if it could not be timed. In a guest it can be a VM exit. */
int64_t probe_read_ns(const Prober *prober, const Encoding *encoding);

typedef struct {
    unsigned total, available; /* General counters: all, and those that nobody has pinned. 0 if none would open. */
    unsigned fixed;            /* Those beside them for cycles, instructions, ref-cycles and slots. */
} CounterNumbers;

CounterNumbers probe_counters(const Prober *prober, const Pmu *pmu);
bool nmi_watchdog_is_on(void);
/* A key for event_catalog_cache_set(). */
char *probe_cache_key(const char *what, const Pmu *pmu, const struct perf_event_attr *attrs, size_t count);

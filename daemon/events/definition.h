/* What an event's name stands for on this machine: an encoding for each PMU that has it. */
#pragma once

#include <linux/perf_event.h>

#include "host/host.h"
#include "proto/terms.h"

#define SLOTS_CONFIG 0x400

typedef enum {
    ROLE_PLAIN,
    ROLE_SLOTS,   /* Intel's slots counter, which must lead its group. */
    ROLE_TOPDOWN, /* A fraction of the slots, which can only be opened behind them. */
} Role;

typedef struct {
    Pmu pmu; /* Its name is borrowed from the Host. */
    struct perf_event_attr attr;
    Role role;
} Encoding;

typedef struct {
    ARRAY(Encoding) encodings; /* All of one family of PMUs. Empty only if `absent` is set. */
    char *absent;              /* Why this machine lacks it, and the remedy. */
    char *unit;                /* NULL for a plain count. */
    double scale;              /* 0 for none. */
    bool gauge;
    bool core_wide;   /* It counts both threads of a core. */
    bool some_cpus;   /* A cpu= term has narrowed its encodings' CPUs. */
    bool kernel_only; /* It never happens in user mode. */
    bool clock;       /* It runs in user and kernel mode alike, whatever is excluded. */
    bool privileged;  /* Root only: it takes an address or a path, or may be a kprobe or uprobe. */
    bool unprobed;    /* It is sure to open, and trying is slow. */
} Definition;

void definition_done(Definition *definition);
DEFINE_SCOPED_VALUE(Definition, definition_done)

/* Adds an encoding on the named PMU. If the kernel lists no such PMU, a placeholder that covers every CPU is used. */
void definition_add(Definition *definition, const Host *host, const char *pmu, struct perf_event_attr attr);
/* Applies a cpu= term. */
int definition_narrow(Definition *definition, const Host *host, const char *cpus, Error *error);
/* Does nothing if it is absent already. */
void definition_set_absent(Definition *definition, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Sets it absent because the kernel lists no PMU of this name. "cpu" stands for any core PMU. */
void definition_lacks_pmu(Definition *definition, const Host *host, const char *pmu);

/* A total order: 0 only for equal encodings. */
int attr_compare(const struct perf_event_attr *a, const struct perf_event_attr *b);
/* Whether both count the same thing in the same places. */
bool definitions_equal(const Definition *a, const Definition *b);
const Encoding *definition_on(const Definition *definition, const char *pmu);
const Encoding *definition_in_role(const Definition *definition, Role role);
double definition_scale(const Definition *definition);
/* The narrowest scope of the machine at which its counts are true. */
Scope definition_scope(const Definition *definition, const Topology *topology);

/* The cause and the remedy for a PMU that the kernel does not list, or NULL for a name that no kernel has. */
const char *why_no_pmu(const Host *host, const char *pmu);

/* What the names of events and metrics mean to pmuctl. Other files ask here, and never test how a name is spelt. */
#pragma once

#include "lib/json.h"

typedef enum {
    TRAIT_CLOCK = 1 << 0,       /* One of perf's clocks: a target's CPU time, with its children's. */
    TRAIT_CPU_TIME = 1 << 1,    /* A time that is summed over CPUs, so its rate is a number of CPUs. */
    TRAIT_CPU_USE = 1 << 2,     /* All the CPU that a target used, as a time or in CPUs. Own use can stand in for it. */
    TRAIT_UTILIZATION = 1 << 3, /* The same in percent of the machine. */
    TRAIT_OWN_USE = 1 << 4,     /* It leaves a cgroup's children out. */
    TRAIT_SHARE = 1 << 5,       /* A share of the elapsed time, so its rate is at most 100%. */
    TRAIT_PRESSURE = 1 << 6,
    TRAIT_THROTTLING = 1 << 7,
    TRAIT_NOT_PERF = 1 << 8, /* It is stored as a software event, but perf has no such event. */
    TRAIT_OF_RUN = 1 << 9,   /* pmuctl itself measures it of a command. */
    TRAIT_OF_EXIT = 1 << 10, /* It is known only once the command has exited. */
    TRAIT_CYCLES = 1 << 11,
    TRAIT_INSTRUCTIONS = 1 << 12,
    TRAIT_CACHE_MISSES = 1 << 13, /* Of the last level. */
    TRAIT_MINOR_FAULTS = 1 << 14,
    TRAIT_MAJOR_FAULTS = 1 << 15,
    TRAIT_ALL_FAULTS = 1 << 16,
    TRAIT_OOM_KILLS = 1 << 17, /* They are so rare that their number says more than their rate. */
    TRAIT_CGROUP_MEMORY = 1 << 18,
    TRAIT_RESIDENT = 1 << 19, /* The memory of a command or process. */
    TRAIT_STEAL = 1 << 20,
    TRAIT_INTERRUPTS = 1 << 21,
    TRAIT_AVAILABLE_MEMORY = 1 << 22,
    TRAIT_SWAP_USED = 1 << 23,
    TRAIT_SWAP_IN = 1 << 24,
    TRAIT_DEVICE_LOAD = 1 << 25, /* The sum of a device's columns that have it tells how busy it is. */
    TRAIT_VITAL = 1 << 26,       /* Only the machine has it, and the report charts it apart. */
    TRAIT_CPU_WAIT = 1 << 27,    /* Runnable without a CPU. It is summed over threads, so it can pass 100%. */
    TRAIT_ELAPSED = 1 << 28,     /* How long a command took. */
    TRAIT_METRIC = 1 << 29,      /* Set for the metrics that have a heading. */
    TRAIT_OF_DISK = 1 << 30,

    TRAITS_OWN_TIME = TRAIT_OWN_USE | TRAIT_CPU_TIME,
} ColumnTraits;

typedef struct {
    const char *name;
    ColumnTraits traits;
    const char *title;    /* In the report. NULL here and below if there is none. */
    const char *heading;  /* In top and the overview. */
    const char *shown_by; /* A column that makes this one redundant in top. */
    const char *resource; /* For the one column that best shows the pressure on a resource: cpu, memory or io. */
    const char *alias;    /* perf's other name for the event. */
} ColumnFacts;

/* Ends with an entry that has no name. The report shows those with a title first, in this order. Where several have
 * the same traits, the first is the best. */
extern const ColumnFacts column_facts[];

/* For a screen that has no room for all columns: those that come first, and those that come last. Both end with NULL.
 */
extern const char *const leading_columns[], *const minor_columns[];
/* These come before all others for commands and processes. */
extern const char *const leading_task_columns[];
/* What the default set brings in. The first is there on every machine, and tells that a session has the set. */
extern const char *const default_columns[];

typedef struct {
    const char *name;
    const char *label; /* Goes before its value. */
} SummaryColumn;

/* What one line says about the machine's load. Ends with an entry that has no name. */
extern const SummaryColumn summary_columns[];

/* The name of the best column that has these traits. There must be one. */
const char *column_with(ColumnTraits traits);
/* The name of the column that best shows the pressure on "cpu", "memory" or "io". */
const char *column_of_pressure(const char *resource);

/* By the exact name, since a heading must not hide a modifier. An unknown name gives the empty entry, never NULL. */
const ColumnFacts *column_facts_of(const char *name);
bool column_is_leading(const char *name);
bool column_is_minor(const char *name);
bool column_is_default(const char *name);
/* Whether it is one of pmud's own values, which a session records whatever its -e and -M say. */
bool column_is_always_recorded(const char *name);

/* Whether it has all of these traits. Modifiers make no difference: task-clock:u is a clock too. */
bool column_is(const char *name, ColumnTraits traits);
/* Whether `name` has these traits, and is a better choice than `best`, which may be NULL. */
bool column_is_better(const char *name, const char *best, ColumnTraits traits);
/* For the varlink type Layout: the supported column that best tells how much a target ran, or NULL. With `own`, it
 * prefers one that leaves a cgroup's children out. */
const char *layout_work_column(const json_t *layout, bool own);
/* For the reply of Show. A standing session may have had these only before its settings changed. */
bool session_ever_had(const json_t *shown, ColumnTraits traits);
bool session_ever_had_processes(const json_t *shown);

/* The modifiers, such as "" or ":u", if the column counts this event under either of its names. Otherwise NULL. */
const char *column_modifiers(const char *name, const char *event);
/* Whether it is `event` followed by :u, which is what a user without the right to count the kernel gets. */
bool column_is_user_mode_of(const char *name, const char *event);
/* cycles:u and cpu_core/cycles/ are parts of cycles. */
bool column_is_part_of(const char *name, const char *event);
/* The length of the name without the #2 of an event that is counted again in another group. */
size_t event_name_length(const char *name);

/* For the report's script: {traits, title, rank, resource}, with the traits as words. */
json_t *column_describe(const char *name);

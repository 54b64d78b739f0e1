/* Gathers the events that a session asks for, and makes a Plan of them. */
#pragma once

#include "events/plan.h"

typedef struct {
    bool machine;           /* CPUs are counted. Without it, uncore events are unsupported. */
    bool tasks_only;        /* Only processes are counted, so events are probed as a task's. */
    bool privileged;        /* The caller may use events that take an address or a path. */
    bool watchdog_free;     /* The NMI watchdog will be turned off if its counter is wanted. */
    bool reserves_hardware; /* Standing sessions will give their counters up. */
    bool times_reads;       /* Counters will be read at context switches, so find out whether that is slow. */
} PlannerOptions;

typedef struct Planner Planner;

Planner *planner_new(EventCatalog *catalog, const Host *host, PlannerOptions options);
void planner_free(Planner *planner);
DEFINE_SCOPED(Planner, planner_free)

/* Adds one -e argument in perf's syntax or libpfm4's. A name that nothing knows is ERROR_UNKNOWN_NAME with the
 * nearest one; a known event that this machine lacks is added as unsupported. Names of file values are not
 * events: they are appended to `files`. */
int planner_add_list(Planner *planner, const char *list, Strings *files, Error *error);

/* NULL if the event can be counted here, else why not, as text that the planner owns. Adds nothing. */
const char *planner_why_not(Planner *planner, const char *event);

/* Adds a metric's inputs. With `together`, those of one PMU share a group where they fit. Appends to `names` the
 * Event.name that stands for each input. */
int planner_add_inputs(Planner *planner, const Strings *inputs, bool together, Strings *names, Error *error);

/* The name of an event already added that counts the same as this one, or NULL. It loads and probes nothing, so a
 * name from a vendor's table is found only as it was typed. */
const char *planner_find(Planner *planner, const char *event);

/* Packs the events into as few groups as will run. Adds to `notes` what a user should know. */
int planner_finish(Planner *planner, Plan **ret, Strings *notes, Error *error);

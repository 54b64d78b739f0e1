/* What perf's and PerfSpect's formats need to know of a session before they ask for its values. */
#pragma once

#include "client/formats/format.h"

typedef struct {
    json_t *shown; /* The reply of Show, which owns the rest. */
    const char *name;
    const json_t *spec, *machine;
    const json_t *layouts;
    bool has_cpus, has_cgroups;
} Recorded;

int recorded_read(const Export *export, Recorded *ret, Error *error);
void recorded_done(Recorded *recorded);
DEFINE_SCOPED_VALUE(Recorded, recorded_done)

/* The scope that the user named, else cgroup if they chose cgroups or the session has nothing else, else system. */
int recorded_scope(const Recorded *recorded, const json_t *select, Scope *ret, Error *error);
/* Its events, each once, as an array of the varlink type Column: also those that only metrics read, and nothing that
 * was read from a file. */
json_t *recorded_events(const Recorded *recorded);
/* The varlink type Column, or NULL. */
const json_t *recorded_column(const Recorded *recorded, const char *name);
bool column_is_event(const json_t *column);

/* Has the query give each CPU and each uncore box by itself. */
void select_cpus_and_boxes(json_t *select);
/* The CPU that such a target is, or that reads it. */
int target_cpu(const char *target);

/* A metric as a session records it: bound to that session's columns and that machine's constants. */
#pragma once

#include "lib/strings.h"
#include "model/kinds.h"

typedef struct {
    char *name;
    char *description;
    char *unit;
    /* MetricExpr that gives the value in `unit`. Its inputs are column names, and these, which depend on the row:
     * duration_time (seconds), #num_cpus (CPUs summed; all that were counted for a cgroup or process) and
     * source_count(COLUMN) (CPUs or boxes summed). NULL if unsupported. */
    char *expression;
    char *unsupported; /* Why this machine cannot give it, and the remedy. */
    Strings sets;
    /* The narrowest scope of the machine at which it is true; if wider than SCOPE_CPU, it is unsupported for tasks.
     * SCOPE_CGROUP: true only for the kinds that run tasks. A device's scope: true only for that kind. */
    Scope scope;
    bool hidden; /* Not asked for, but its inputs were counted: shown only when a query names it. */
} Metric;

/* The kinds whose rows have the metric, be it as unsupported, if they have its inputs. */
KindSet metric_kinds(const Metric *metric);

typedef ARRAY(Metric) MetricList;

void metrics_done(MetricList *metrics);
DEFINE_SCOPED_VALUE(MetricList, metrics_done)

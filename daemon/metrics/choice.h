/* From a session's -e and -M to the events that it counts and the metrics that it records. */
#pragma once

#include "events/planner.h"
#include "metrics/catalog.h"
#include "model/metric.h"

/* With no events and no metrics, a default set that needs no multiplexing and leaves out what this machine lacks. */
typedef struct {
    const Strings *events;  /* Each an -e argument. */
    const Strings *metrics; /* Each an -M argument: names of metrics or sets, with commas between. */
    PlannerOptions options;
    bool no_cpus;   /* Only cgroups and processes are counted, so cpu-clock is their running time. */
    bool has_tasks; /* Cgroups or processes are counted, with or without CPUs. */
    bool no_files;  /* --no-psi: pressure and the cgroup files are read only where they are named. */
    bool cpu_time;  /* The targets' CPU time is recorded, whatever is asked for. */
} ChoiceRequest;

typedef struct {
    Plan *plan;
    MetricList metrics;
    Strings files; /* File values that were named, or that a metric reads. */
} Choice;

int choice_make(EventCatalog *events, const MetricCatalog *metrics, const Host *host, const ChoiceRequest *request,
                Choice *ret, Strings *notes, Error *error);
void choice_done(Choice *choice);
DEFINE_SCOPED_VALUE(Choice, choice_done)

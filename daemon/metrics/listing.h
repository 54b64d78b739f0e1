/* Which metrics this machine can give, and why not the others. */
#pragma once

#include "metrics/choice.h"

typedef struct {
    const char *pattern; /* A name, a set, a part of a name or a glob; NULL for all. */
    bool vendor;         /* The vendor's metrics. Without it, they are searched only if no other matches. */
    PlannerOptions options;
} MetricListRequest;

/* The reply of the varlink method Metrics. */
int list_metrics(EventCatalog *events, const MetricCatalog *catalog, const Host *host, const MetricListRequest *request,
                 json_t **ret, Error *error);

#include "model/metric.h"

KindSet metric_kinds(const Metric *metric)
{
    if (scope_divides_machine(metric->scope))
        return kinds_where(kind_has_events);
    return metric->scope == SCOPE_CGROUP ? kinds_where(kind_runs_tasks) : kinds_of_scope(metric->scope);
}

void metrics_done(MetricList *metrics)
{
    ARRAY_FOREACH (metric, *metrics) {
        free(metric->name);
        free(metric->description);
        free(metric->unit);
        free(metric->expression);
        free(metric->unsupported);
        strings_done(&metric->sets);
    }
    free(metrics->items);
    *metrics = (MetricList){0};
}

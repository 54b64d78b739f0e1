#include "model/metric.h"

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

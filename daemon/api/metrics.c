#include "api/call.h"
#include "metrics/listing.h"

static int run_metrics(Call *call, Error *error)
{
    const char *pattern = NULL;
    int vendor = false;
    int r = json_read(call->parameters, error, "{s?s, s?b !}", "pattern", &pattern, "vendor", &vendor);
    if (r < 0)
        return r;
    SCOPED(host_free) Host *host = NULL;
    r = host_read(call->daemon->cpuid, &host, error);
    if (r < 0)
        return r;
    MetricListRequest request = {.pattern = pattern, .vendor = vendor, .options.privileged = call->caller.uid == 0};
    json_t *reply;
    r = list_metrics(call->daemon->events, call->daemon->metrics, host, &request, &reply, error);
    if (r < 0)
        return r;
    return call_reply(call, reply);
}

static const Method method_metrics = {.name = "io.pmud.Metrics", .effort = EFFORT_ANSWER, .run = run_metrics};
REGISTER_METHOD(method_metrics);

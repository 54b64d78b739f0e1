#include "api/call.h"
#include "metrics/listing.h"

static int run_metrics(Call *call, Error *error)
{
    const char *pattern = json_get_string(call->parameters, "pattern");
    bool vendor = json_get_bool(call->parameters, "vendor");
    SCOPED(host_free) Host *host = NULL;
    int r = host_read(call->daemon->cpuid, &host, error);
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

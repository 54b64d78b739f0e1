#include "api/probes.h"

#include "api/health.h"

static void answer(struct evhttp_request *request, bool passes)
{
    evhttp_send_reply(request, passes ? HTTP_OK : HTTP_SERVUNAVAIL, passes ? "OK" : "Service Unavailable", NULL);
}

static void serve_liveness(struct evhttp_request *request, void *context)
{
    const DaemonContext *daemon = context;
    SCOPED(health_report_done) HealthReport report = health_check(daemon->health);
    answer(request, !report.stuck);
}

static void serve_readiness(struct evhttp_request *request, void *context)
{
    const DaemonContext *daemon = context;
    SCOPED(health_report_done) HealthReport report = health_check(daemon->health);
    answer(request, report.problems.count == 0);
}

void probes_serve(struct evhttp *http, const DaemonContext *daemon)
{
    evhttp_set_cb(http, "/livez", serve_liveness, (void *)daemon);
    evhttp_set_cb(http, "/readyz", serve_readiness, (void *)daemon);
}

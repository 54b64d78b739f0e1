/* io.pmud.Catalog and io.pmud.Samples. */
#include "api/reply_writer.h"
#include "views/views.h"

static int answer(Call *call, ViewMethod *method, Error *error)
{
    if (!call->more)
        return error_set(error, ERROR_USAGE, "this method sends several replies; call it with 'more'");
    ReplyWriter reply_writer = reply_writer_for(call);
    return method(call->daemon->store, call->parameters, &reply_writer, error);
}

static int run_catalog(Call *call, Error *error)
{
    return answer(call, views_catalog, error);
}

static int run_samples(Call *call, Error *error)
{
    return answer(call, views_samples, error);
}

static const Method method_catalog = {
    .name = "io.pmud.Catalog", .needs_store = true, .effort = EFFORT_ANSWER, .run = run_catalog};
static const Method method_samples = {
    .name = "io.pmud.Samples", .needs_store = true, .effort = EFFORT_ANSWER, .run = run_samples};
REGISTER_METHOD(method_catalog);
REGISTER_METHOD(method_samples);

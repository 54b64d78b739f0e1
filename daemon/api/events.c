/* The methods that list and encode events. */
#include <malloc.h>

#include "api/call.h"
#include "events/libpfm.h"
#include "events/listing.h"

/* Thousands of names take megabytes, which a daemon that runs for months should not keep. */
static void release_memory(void)
{
    libpfm_unload();
    malloc_trim(0);
}

static int list_events(Call *call, Error *error)
{
    const char *pattern = json_get_string(call->parameters, "pattern");
    SCOPED(host_free) Host *host = NULL;
    json_t *events = NULL;
    int r = host_read(call->daemon->cpuid, &host, error);
    if (r == 0)
        r = events_list(call->daemon->events, host, pattern, &events, error);
    if (r >= 0)
        r = call_reply(call, json_pack("{so}", "events", events));
    release_memory();
    return r;
}

static int encode(Call *call, Error *error)
{
    const char *list = json_get_string(call->parameters, "events");
    SCOPED(host_free) Host *host = NULL;
    json_t *reply = NULL;
    int r = host_read(call->daemon->cpuid, &host, error);
    if (r == 0)
        r = events_encode(call->daemon->events, host, list, &reply, error);
    if (r >= 0)
        r = call_reply(call, reply);
    release_memory();
    return r;
}

static const Method method_list_events = {.name = "io.pmud.ListEvents", .effort = EFFORT_ANSWER, .run = list_events};
static const Method method_encode = {.name = "io.pmud.Encode", .effort = EFFORT_ANSWER, .run = encode};
REGISTER_METHOD(method_list_events);
REGISTER_METHOD(method_encode);

/* One varlink call, and the methods that answer it. A method runs on its connection's thread and may block. */
#pragma once

#include "api/health.h"
#include "api/quotas.h"
#include "lib/buffer.h"
#include "lib/registry.h"
#include "metrics/choice.h"
#include "session/sessions.h"

/* What a connection owns. It is released when the connection closes, so a caller who is killed leaves nothing behind.
 */
typedef struct {
    Session *command;
    bool reserves_hardware;
} ConnectionState;

void connection_state_release(ConnectionState *connection_state, Sessions *sessions, const char *reason);

typedef struct {
    const DaemonContext *daemon;
    const Quotas *quotas;
    ConnectionState *connection_state;
    Caller caller;
    json_t *parameters; /* Of the types that the interface declares, with no null members. */
    bool more;          /* The caller takes several replies. */
    bool oneway;        /* The caller wants no reply. */
    bool working;       /* It holds a CPU slot, except after call_release_cpu(). */
    int socket;
    /* Of an EFFORT_ANSWER call: its fixed buffers and its largest reply, and why that charge could not grow. */
    MemoryCharge answer_charge;
    Error refusal;
} Call;

typedef enum {
    EFFORT_SLIGHT, /* Little work, though it may wait for a session or the disk. */
    EFFORT_APPEND, /* The same, but it adds to the store, and waits for that to keep up. */
    EFFORT_WORK,   /* It needs a CPU slot. */
    EFFORT_REPORT, /* The same, and it changes nothing, so it is skipped if the caller has gone. */
    EFFORT_ANSWER, /* The same, and it holds memory until the caller has read it all, which is charged to the budget. */
} MethodEffort;

typedef struct {
    const char *name; /* With its interface: io.pmud.Start. */
    bool needs_store;
    const char *only_root_may; /* If set, others are refused with "only root may" and this text. */
    MethodEffort effort;
    /* Sends one final reply, or returns an error for the server to send. */
    int (*run)(Call *call, Error *error);
} Method;

DECLARE_REGISTRY(Method, pmud_methods);
#define REGISTER_METHOD(method) REGISTER(pmud_methods, method)

/* Sends the final reply, and takes the parameters over. NULL is an empty object. */
int call_reply(Call *call, json_t *parameters);
/* Sends a JSON object that is already text. It waits while the caller does not read. It fails if the caller has gone,
 * or if the memory budget has no room for the reply. */
int call_reply_text(Call *call, const char *parameters, size_t length, bool continues);
/* Sends a part of the final reply's parameters, for one that is too long to build first. */
int call_reply_part(Call *call, const Buffer *part, bool first, bool last);
/* Call it now and then in long work that sends nothing. It yields the CPU slot, and returns whether the caller has hung
 * up. */
bool call_abandoned(const Call *call);
/* Put these around a wait, so that other calls can use the CPU slot meanwhile. The functions that reply already do. */
void call_release_cpu(const Call *call);
void call_acquire_cpu(const Call *call);
/* Answers a message with the method that it names. `call` has what the connection knows. Fails only if the reply cannot
 * be sent. */
int call_dispatch(Call call, json_t *message);
/* Sends one of org.varlink.service's errors, whose one parameter is `key`. */
int call_reply_standard_error(Call *call, const char *name, const char *key, const char *value);

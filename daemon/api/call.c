#include "api/call.h"

#include <malloc.h>
#include <poll.h>

#include "host/process.h"
#include "lib/log.h"
#include "lib/text.h"
#include "proto/interface.h"

#define FINAL_OPENING "{\"parameters\":"
/* What any answer holds: its thread's stack, its parsed call, a connection to the store and a block being decoded. */
#define ANSWER_BASE_BYTES (2 << 20)
/* A reply exists as its parts and as the joined text, in buffers that grow by doubling and never shrink. */
#define REPLY_COPIES 3
/* After a call that held this much, free memory goes back to the kernel. */
#define MIN_TRIM_BYTES (8 << 20)

void call_release_cpu(const Call *call)
{
    if (call->working)
        fair_semaphore_release(call->quotas->processors, call->caller.uid);
}

void call_acquire_cpu(const Call *call)
{
    if (call->working)
        fair_semaphore_acquire(call->quotas->processors, call->caller.uid);
}

typedef enum {
    ENDS_NOTHING,
    ENDS_REPLY,
    ENDS_CALL,
} Ending;

static int send_between(Call *call, const char *before, const char *text, size_t length, Ending ending)
{
    struct iovec parts[] = {
        {.iov_base = (char *)before, .iov_len = strlen(before)},
        {.iov_base = (char *)text, .iov_len = length},
        {.iov_base = "}", .iov_len = ending == ENDS_NOTHING ? 0 : sizeof("}")},
    };
    call_release_cpu(call);
    /* After the final reply, waiting for another CPU slot would only delay the connection's next call. */
    if (ending == ENDS_CALL)
        call->working = false;
    /* What a call logged comes before its result, as on the terminal that a private pmud shares with pmuctl. */
    if (ending == ENDS_CALL)
        log_flush();
    int r = 0;
    if (!call->oneway)
        r = varlink_write_parts(call->socket, parts, LENGTH_OF(parts));
    call_acquire_cpu(call);
    return r;
}

int call_reply_text(Call *call, const char *parameters, size_t length, bool continues)
{
    size_t held_bytes = ANSWER_BASE_BYTES + REPLY_COPIES * length;
    MemoryCharge *charge = &call->answer_charge;
    if (charge->bytes > 0 && held_bytes > charge->bytes) {
        int r = memory_charge_set(charge, held_bytes, &call->refusal);
        if (r < 0)
            return r;
    }
    return send_between(call, continues ? "{\"continues\":true,\"parameters\":" : FINAL_OPENING, parameters, length,
                        continues ? ENDS_REPLY : ENDS_CALL);
}

int call_reply_part(Call *call, const Buffer *part, bool first, bool last)
{
    return send_between(call, first ? FINAL_OPENING : "", part->items, part->count, last ? ENDS_CALL : ENDS_NOTHING);
}

int call_reply(Call *call, json_t *parameters)
{
    SCOPED(free) char *text = parameters ? json_dumps(parameters, JSON_COMPACT) : xstrdup("{}");
    json_decref(parameters);
    return text ? call_reply_text(call, text, strlen(text), /* continues */ false) : -EINVAL;
}

static bool has_hung_up(const Call *call)
{
    return poll(&(struct pollfd){.fd = call->socket}, 1, 0) > 0;
}

bool call_abandoned(const Call *call)
{
    call_release_cpu(call);
    call_acquire_cpu(call);
    return has_hung_up(call);
}

int call_reply_standard_error(Call *call, const char *name, const char *key, const char *value)
{
    if (call->oneway)
        return 0;
    return varlink_write(call->socket,
                         json_pack("{ss+ s{ss}}", "error", "org.varlink.service.", name, "parameters", key, value));
}

/* In varlink an optional member may be null or absent. Methods then see only one of the two. */
static void remove_nulls(json_t *container)
{
    const char *key;
    json_t *value;
    void *next;
    json_object_foreach_safe (container, next, key, value) {
        if (json_is_null(value))
            json_object_del(container, key);
        else
            remove_nulls(value);
    }
    for (size_t i = 0; i < json_array_size(container); i++)
        remove_nulls(json_array_get(container, i));
}

static int reply_not_found(Call *call, const char *name)
{
    const char *dot = strrchr(name, '.');
    SCOPED(free) char *interface = xstrndup(name, dot ? dot - name : 0);
    if (interface_description(interface))
        return call_reply_standard_error(call, "MethodNotFound", "method", name);
    return call_reply_standard_error(call, "InterfaceNotFound", "interface", interface);
}

static int run_on_cpu(const Method *method, Call *call, Error *error)
{
    call->working = method->effort >= EFFORT_WORK;
    call_acquire_cpu(call);
    int r;
    if (method->effort >= EFFORT_REPORT && has_hung_up(call))
        r = error_set(error, -EPIPE, "the caller has gone");
    else
        r = method->run(call, error);
    call_release_cpu(call);
    return r;
}

static int run_answer(const Method *method, Call *call, Error *error)
{
    int r = quotas_begin_answer(call->quotas, call->caller.uid, error);
    if (r < 0)
        return r;
    r = memory_charge_set(&call->answer_charge, ANSWER_BASE_BYTES, error);
    if (r == 0)
        r = run_on_cpu(method, call, error);
    /* Methods report any failure to send as a caller who has gone. If the budget refused the reply, say that instead.
     */
    if (r < 0 && call->refusal.code) {
        *error = call->refusal;
        r = error->code;
    }
    memory_charge_done(&call->answer_charge);
    fair_semaphore_release(call->quotas->answers, call->caller.uid);
    return r;
}

static int run_method(const Method *method, Call *call, Error *error)
{
    if (method->only_root_may && !user_has_our_rights(call->caller.uid))
        return error_set(error, ERROR_DENIED, "only root may %s", method->only_root_may);
    if (method->needs_store && !call->daemon->store)
        return error_set(error, ERROR_USAGE, "this private pmud has no store; give pmuctl --db FILE");
    if (method->effort == EFFORT_APPEND && call->daemon->store)
        store_wait_for_room(call->daemon->store);
    if (method->effort == EFFORT_ANSWER)
        return run_answer(method, call, error);
    return run_on_cpu(method, call, error);
}

static void on_memory_wait(void *call, bool waiting)
{
    if (waiting)
        call_release_cpu(call);
    else
        call_acquire_cpu(call);
}

/* Runs the method with an account for what it allocates. */
static int run_with_account(const Method *method, Call *call, Error *error)
{
    MemoryAccount account = {
        .budget = call->daemon->memory, .user = call->caller.uid, .on_wait = on_memory_wait, .context = call};
    memory_account_use(&account);
    int r = run_method(method, call, error);
    memory_account_use(NULL);
    assert(account.bytes == 0);
    if (account.peak_bytes >= MIN_TRIM_BYTES)
        malloc_trim(0);
    if (r < 0)
        log_debug("%s failed for uid %u, pid %d: %s", method->name, call->caller.uid, call->caller.pid, error->message);
    return r;
}

void connection_state_release(ConnectionState *connection_state, Sessions *sessions, const char *reason)
{
    if (connection_state->command)
        session_stop(connection_state->command, reason);
    session_unref(connection_state->command);
    if (connection_state->reserves_hardware)
        sessions_reserve_hardware(sessions, -1, 0);
    *connection_state = (ConnectionState){0};
}

int call_dispatch(Call call, json_t *message)
{
    remove_nulls(message);
    if (!json_object_get(message, "parameters"))
        json_object_set_new(message, "parameters", json_object());
    call.parameters = json_object_get(message, "parameters");
    call.more = json_get_bool(message, "more");
    call.oneway = json_get_bool(message, "oneway");
    const char *name = json_get_string(message, "method");
    if (!name || !json_is_object(call.parameters))
        return call_reply_standard_error(&call, "InvalidParameter", "parameter", name ? "parameters" : "method");

    REGISTRY_FOREACH (method, pmud_methods) {
        if (!text_equal((*method)->name, name))
            continue;
        SCOPED(free) char *invalid = interface_find_invalid_parameter(name, call.parameters);
        if (invalid)
            return call_reply_standard_error(&call, "InvalidParameter", "parameter", invalid);
        Error error = {0};
        int r = run_with_account(*method, &call, &error);
        if (r >= 0 || call.oneway)
            return 0;
        if (!error.message[0])
            error_write(&error, r, "%s failed: %s", name, strerror(-r));
        error.code = r;
        log_flush();
        return varlink_write(call.socket, varlink_error_reply(&error));
    }
    return reply_not_found(&call, name);
}

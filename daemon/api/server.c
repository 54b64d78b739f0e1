#include "api/server.h"

#include <malloc.h>
#include <sys/socket.h>

#include "api/listener.h"
#include "api/peer.h"
#include "lib/clock.h"
#include "lib/log.h"
#include "lib/thread.h"
#include "proto/varlink.h"

typedef struct {
    Server *server;
    Caller caller;
    int socket;
} Connection;

struct Server {
    const DaemonContext *daemon;
    Quotas quotas;
    bool admit_group;
    atomic_bool stopping; /* Pipelined calls are then not answered. */
    struct evconnlistener *listener;

    pthread_mutex_t lock; /* Guards the rest. */
    pthread_cond_t on_close;
    ARRAY(Connection *) connections;
};

/* Reads the calls of one connection. A large call needs a slot before its bytes are read, and a charge before they are
 * parsed. */
typedef struct {
    VarlinkReader varlink;
    MemoryCharge parsed;
    Error refusal; /* Why the charge failed. */
} CallReader;

static bool is_large(const CallReader *reader)
{
    return reader->varlink.limit > MAX_SMALL_CALL_BYTES;
}

static json_t *charge_and_parse(void *context, const char *text, json_error_t *cause)
{
    CallReader *reader = context;
    size_t length = strlen(text);
    size_t bytes = length > MAX_SMALL_CALL_BYTES ? length * PARSED_CALL_FACTOR : 0;
    cause->text[0] = '\0';
    if (memory_charge_set(&reader->parsed, bytes, &reader->refusal) < 0)
        return NULL;
    return json_loads(text, 0, cause);
}

static int read_call(const Call *call, CallReader *reader, json_t **ret, Error *error)
{
    int r = varlink_read(&reader->varlink, ret, error);
    if (r != ERROR_LIMIT || is_large(reader))
        return r;
    r = quotas_begin_large_call(call->quotas, call->caller.uid, error);
    if (r < 0)
        return r;
    reader->varlink.limit = VARLINK_MAX_CALL_BYTES;
    return varlink_read(&reader->varlink, ret, error);
}

static void end_large_call(const Call *call)
{
    malloc_trim(0);
    fair_semaphore_release(call->quotas->large_calls, call->caller.uid);
}

/* Returns whether the connection goes on. */
static bool answer_next(const Call *call, CallReader *reader)
{
    Error error;
    json_t *message = NULL;
    int r = read_call(call, reader, &message, &error);
    if (r < 0) {
        const Error *cause = reader->refusal.code ? &reader->refusal : &error;
        log_debug("hanging up on uid %u, pid %d: %s", call->caller.uid, call->caller.pid, cause->message);
        varlink_write(call->socket, varlink_error_reply(cause));
    }
    bool goes_on = false;
    if (r > 0)
        goes_on = call_dispatch(*call, message) >= 0;
    json_decref(message);
    memory_charge_done(&reader->parsed);
    return goes_on;
}

static void serve(const Connection *connection, ConnectionState *connection_state)
{
    const Server *server = connection->server;
    Call call = {.daemon = server->daemon,
                 .quotas = &server->quotas,
                 .connection_state = connection_state,
                 .caller = connection->caller,
                 .socket = connection->socket};
    MemoryAccount account = {.budget = server->daemon->memory, .user = connection->caller.uid};
    CallReader reader = {.parsed.account = &account};
    reader.varlink = (VarlinkReader){
        .socket = call.socket, .limit = MAX_SMALL_CALL_BYTES, .parse = charge_and_parse, .parse_context = &reader};
    while (answer_next(&call, &reader) && !server->stopping) {
        if (!is_large(&reader))
            continue;
        bool is_small_again = varlink_reader_shrink(&reader.varlink, MAX_SMALL_CALL_BYTES);
        if (is_small_again)
            end_large_call(&call);
    }
    varlink_reader_done(&reader.varlink);
    if (is_large(&reader))
        end_large_call(&call);
}

static void close_connection(Connection *connection)
{
    Server *server = connection->server;
    LOCK_SCOPE(&server->lock);
    ARRAY_REMOVE(server->connections, connection);
    close(connection->socket);
    free(connection);
    pthread_cond_signal(&server->on_close);
}

static void *run_connection(void *argument)
{
    Connection *connection = argument;
    ConnectionState connection_state = {0};
    serve(connection, &connection_state);
    connection_state_release(&connection_state, connection->server->daemon->sessions,
                             "whoever ran its command went away");
    close_connection(connection);
    return NULL;
}

static int add_connection(Server *server, int socket, Caller caller, Error *error)
{
    LOCK_SCOPE(&server->lock);
    size_t owned = 0;
    ARRAY_FOREACH (other, server->connections)
        owned += (*other)->caller.uid == caller.uid;
    if (owned >= MAX_CONNECTIONS_PER_USER)
        return error_set(error, ERROR_LIMIT, "a user may have %d connections at once", MAX_CONNECTIONS_PER_USER);
    if (server->connections.count >= MAX_CONNECTIONS && !caller_is_exempt_from_total(caller.uid, owned))
        return error_set(error, ERROR_LIMIT, "pmud serves %d connections at once", MAX_CONNECTIONS);

    SCOPED(free) Connection *connection = xcalloc(1, sizeof(*connection));
    *connection = (Connection){.server = server, .caller = caller, .socket = socket};
    pthread_t thread;
    int r = thread_start(&thread, "connection", run_connection, connection);
    if (r < 0)
        return error_set(error, ERROR_LIMIT, "cannot start a thread for the connection: %s", strerror(-r));
    pthread_detach(thread);
    ARRAY_PUSH(server->connections, STEAL(connection));
    return 0;
}

void server_take(Server *server, int socket)
{
    Caller caller = {.uid = (uid_t)-1};
    Error error;
    int r = peer_admit(socket, server->admit_group, &caller, &error);
    if (r == 0)
        r = add_connection(server, socket, caller, &error);
    if (r < 0) {
        log_debug("refused a connection of uid %u, pid %d: %s", caller.uid, caller.pid, error.message);
        varlink_write(socket, varlink_error_reply(&error)); /* A new socket has room, so this does not wait. */
        close(socket);
    }
}

static void on_connection(struct evconnlistener *listener, int socket, struct sockaddr *address, int length,
                          void *server)
{
    (void)address, (void)length;
    listener_yield(listener);
    server_take(server, socket);
}

Server *server_new(struct event_base *loop, int listener, const DaemonContext *daemon, bool admit_group)
{
    Server *server = xcalloc(1, sizeof(*server));
    server->daemon = daemon;
    server->quotas = quotas_new();
    server->admit_group = admit_group;
    pthread_mutex_init(&server->lock, NULL);
    pthread_cond_init(&server->on_close, NULL);
    evutil_make_socket_nonblocking(listener);
    server->listener = evconnlistener_new(
        loop, on_connection, server, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_LEAVE_SOCKETS_BLOCKING,
        /* it listens already */ 0, listener);
    listener_pause_on_errors(server->listener);
    return server;
}

/* Returns whether every connection ended in time. */
static bool shut_connections(Server *server, int how, int64_t timeout_ns)
{
    LOCK_SCOPE(&server->lock);
    ARRAY_FOREACH (connection, server->connections)
        shutdown((*connection)->socket, how);
    struct timespec deadline = timespec_from_ns(clock_ns(CLOCK_MONOTONIC) + timeout_ns);
    while (server->connections.count > 0)
        if (pthread_cond_clockwait(&server->on_close, &server->lock, CLOCK_MONOTONIC, &deadline) != 0)
            return false;
    return true;
}

void server_free(Server *server)
{
    if (!server)
        return;
    server->stopping = true;
    evconnlistener_free(server->listener);
    /* Replies that are under way get a moment to finish. */
    bool all_closed = shut_connections(server, SHUT_RD, NS_PER_S / 2);
    while (!all_closed)
        all_closed = shut_connections(server, SHUT_RDWR, NS_PER_S / 2);
    quotas_done(&server->quotas);
    free(server->connections.items);
    free(server);
}

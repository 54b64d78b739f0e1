#include "client/client.h"

#include "client/private.h"
#include "proto/interface.h"
#include "proto/terms.h"
#include "proto/varlink.h"

struct Client {
    const char *socket; /* NULL for the default. Only then may a private pmud replace the service. */
    const char *db;
    PrivateUse private_use;
    PrivateDaemon private;
    bool denied_by_service; /* The service refused this user, so a private pmud reads the user's own store. */
    VarlinkReader reader;
};

Client *client_new(const char *socket, const char *db, PrivateUse private_use)
{
    Client *client = xcalloc(1, sizeof(*client));
    *client = (Client){.socket = socket, .db = db, .private_use = private_use, .reader.socket = -1};
    return client;
}

static void disconnect(Client *client)
{
    close_scoped(&client->reader.socket);
    varlink_reader_done(&client->reader);
    client->reader.socket = -1;
}

void client_free(Client *client)
{
    if (!client)
        return;
    disconnect(client);
    private_stop(&client->private);
    free(client);
}

const char *client_socket(const Client *client)
{
    return client->private.socket ?: client->socket ?: DEFAULT_SOCKET;
}

static int connect_socket(Client *client, Error *error)
{
    int fd = varlink_connect(client_socket(client), error);
    client->reader = (VarlinkReader){.socket = MAX(fd, -1), .limit = VARLINK_MAX_REPLY_BYTES};
    if (fd == -EACCES)
        return error_set(error, fd, "permission denied on %s: pmud serves root and members of the group '%s'",
                         client_socket(client), ACCESS_GROUP);
    if (fd == -ENOENT || fd == -ECONNREFUSED)
        return error_set(error, fd, "no pmud is listening on %s; start it with 'systemctl start pmud'",
                         client_socket(client));
    return MIN(fd, 0);
}

static int connection_lost(Client *client, Error *error)
{
    int status = private_stop(&client->private);
    /* A private pmud that fails has said why on our standard error. */
    if (status == EXIT_FAILED || status == EXIT_USAGE)
        return error_set(error, status == EXIT_USAGE ? ERROR_USAGE : -EIO, "%s", "");
    return -ECONNRESET;
}

static StoreUse choose_store_use(const Client *client)
{
    if (client->private_use == PRIVATE_SCRATCH)
        return STORE_SCRATCH;
    if (client->private_use == PRIVATE_RECORDS)
        return client->db ? STORE_TO_WRITE : STORE_TO_WRITE_OR_SCRATCH;
    return client->private_use == PRIVATE_WRITES ? STORE_TO_WRITE : STORE_TO_READ;
}

static int connect_private(Client *client, const char *db, Error *error)
{
    StoreUse use = choose_store_use(client);
    bool uses_db = client->private_use != PRIVATE_NO_STORE && client->private_use != PRIVATE_SCRATCH;
    int r = private_start(uses_db ? db : NULL, use, &client->private, error);
    if (r == 0)
        r = connect_socket(client, error);
    /* It may have failed before we got to connect. */
    if (r == -ECONNREFUSED)
        return connection_lost(client, error);
    return r;
}

static int connect_somewhere(Client *client, Error *error)
{
    if (client->private.pid)
        return connect_socket(client, error);
    if (client->db && client->private_use == PRIVATE_NEVER)
        return error_set(error, ERROR_USAGE,
                         "this command needs the pmud service: with --db, pmud ends when pmuctl does");
    if (client->db)
        return connect_private(client, client->db, error);

    int r = connect_socket(client, error);
    if (r == 0 || client->socket || client->private_use == PRIVATE_NEVER)
        return r;
    SCOPED(free) char *own_db = private_default_db();
    if (client->private_use == PRIVATE_READS || client->private_use == PRIVATE_WRITES) {
        if (!own_db || access(own_db, F_OK) < 0)
            return r;
        client->denied_by_service = r == -EACCES;
    }
    return connect_private(client, own_db, error);
}

int client_connect(Client *client, PrivateUse private_use, Error *error)
{
    client->private_use = private_use;
    int r = connect_somewhere(client, error);
    if (r < 0)
        return r;
    return client->reader.socket;
}

static int send_call(Client *client, const char *method, json_t *parameters, bool more, Error *error)
{
    SCOPED(json_decref)
    json_t *call = json_pack("{ss+ so sb}", "method", VARLINK_INTERFACE ".", method, "parameters",
                             parameters ?: json_object(), "more", more);
    int r = 0;
    if (client->reader.socket < 0)
        r = connect_somewhere(client, error);
    /* If the write fails, the reason is in the reply: pmud answers a caller whom it refuses, and hangs up. */
    if (r == 0)
        varlink_write(client->reader.socket, STEAL(call));
    return r;
}

/* Returns 1 if more replies follow. */
static int receive_reply(Client *client, const char *method, json_t **ret, Error *error)
{
    int r = interface_receive(&client->reader, method, ret, error);
    if (r == -ECONNRESET || r == -EBADMSG)
        disconnect(client);
    if (r == -ECONNRESET)
        return connection_lost(client, error);
    if (r != ERROR_UNKNOWN_NAME || !client->denied_by_service)
        return r;
    Error unknown = *error;
    return error_set(error, r, "%s (in your own store; the service's is for root and the group '%s')", unknown.message,
                     ACCESS_GROUP);
}

int client_call(Client *client, const char *method, json_t *parameters, json_t **ret, Error *error)
{
    SCOPED(json_decref) json_t *reply = NULL;
    int r = send_call(client, method, parameters, /* more */ false, error);
    if (r == 0)
        r = receive_reply(client, method, &reply, error);
    if (r > 0) {
        disconnect(client);
        return interface_malformed(error, "%s has more than one reply", method);
    }
    if (r == 0 && ret)
        *ret = STEAL(reply);
    return r;
}

int client_stream(Client *client, const char *method, json_t *parameters,
                  int (*on_reply)(void *context, json_t *reply, Error *error), void *context, Error *error)
{
    return client_stream_parsing(client, method, parameters, NULL, on_reply, context, error);
}

int client_stream_parsing(Client *client, const char *method, json_t *parameters, VarlinkParser *parse,
                          int (*on_reply)(void *context, json_t *reply, Error *error), void *context, Error *error)
{
    int r = send_call(client, method, parameters, /* more */ true, error);
    for (bool continues = true; r == 0 && continues;) {
        SCOPED(json_decref) json_t *reply = NULL;
        client->reader.parse = parse;
        client->reader.parse_context = context;
        r = receive_reply(client, method, &reply, error);
        client->reader.parse = NULL;
        if (r < 0)
            return r;
        continues = r;
        r = on_reply(context, reply, error);
        if (r != 0 && continues)
            disconnect(client); /* The only way in varlink to end a stream. The next call connects again. */
    }
    return r;
}

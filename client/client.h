/* Calls to pmud. The first one connects, and starts a private pmud if the command allows that. */
#pragma once

#include "client/command.h"
#include "proto/varlink.h"

/* `socket` and `db` are the global options. They may be NULL, and must outlast the client. */
Client *client_new(const char *socket, const char *db, PrivateUse private_use);
/* Ends a private pmud, and waits until it has closed its store and put the tunables back. */
void client_free(Client *client);
DEFINE_SCOPED(Client, client_free)

/* Connects before the first call, for a command whose needs depend on its arguments. Returns the socket, which stays
 * the client's. */
int client_connect(Client *client, PrivateUse private_use, Error *error);
/* Where the first call connected, as $PMUD_SOCKET takes it. */
const char *client_socket(const Client *client);

/* `method` is without its interface. Both take the parameters over; NULL is an empty object. An error from pmud
 * comes back with its code and sentence. */
int client_call(Client *client, const char *method, json_t *parameters, json_t **ret, Error *error);
/* Calls `on_reply` with each reply's parameters. A result other than 0 from it ends the call and is returned. */
int client_stream(Client *client, const char *method, json_t *parameters,
                  int (*on_reply)(void *context, json_t *reply, Error *error), void *context, Error *error);
/* The same, with a parser for these replies that gets the context too. */
int client_stream_parsing(Client *client, const char *method, json_t *parameters, VarlinkParser *parse,
                          int (*on_reply)(void *context, json_t *reply, Error *error), void *context, Error *error);

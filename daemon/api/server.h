/* Accepts connections on the event loop, and serves each on a thread of its own, so that a slow caller or a long
 * query holds up nobody else. */
#pragma once

#include <event2/event.h>

#include "api/call.h"

typedef struct Server Server;

/* Takes the listening socket over. */
Server *server_new(struct event_base *loop, int listener, const DaemonContext *daemon, bool admit_group);
/* Serves a connection that was accepted elsewhere, if its caller is admitted, and takes it over. */
void server_take(Server *server, int socket);
/* Hangs up on every caller, and waits for their threads. */
void server_free(Server *server);

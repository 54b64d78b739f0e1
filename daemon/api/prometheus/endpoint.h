/* Serves /metrics over HTTP, on the event loop. */
#pragma once

#include <event2/event.h>

#include "api/prometheus/totals.h"

typedef struct Endpoint Endpoint;

/* PORT, which means loopback, or ADDRESS:PORT with an IPv6 address in brackets. Nothing is looked up. */
int endpoint_parse_address(const char *text, struct sockaddr_storage *ret, Error *error);

/* Fails only for a malformed address, which must outlive it. It serves nothing until endpoint_listen() succeeds. */
int endpoint_new(struct event_base *loop, const char *address, Totals *totals, const DaemonContext *daemon,
                 Endpoint **ret, Error *error);
/* Binds the address, unless it is bound. Call it again after a failure: the address may be yet to come up, or in use.
 */
int endpoint_listen(Endpoint *endpoint, Error *error);
void endpoint_free(Endpoint *endpoint);

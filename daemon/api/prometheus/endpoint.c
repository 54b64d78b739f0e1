#include "api/prometheus/endpoint.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/http.h>

#include "api/listener.h"
#include "api/prometheus/exposition.h"
#include "host/process.h"
#include "lib/clock.h"
#include "lib/number.h"
#include "lib/text.h"
#include "store/health.h"

#define MAX_CONNECTIONS 32
#define MAX_REQUEST_BYTES 8192
/* Above the longest usual scrape interval, so that a scraper's connection stays open. */
#define IDLE_SECONDS 120

struct Endpoint {
    struct event_base *loop;
    struct sockaddr_storage address;
    const char *address_text;
    struct evhttp *http;
    struct evconnlistener *listener; /* It belongs to `http`. NULL until the address can be bound. */
    Totals *totals;
    Store *store;
    int64_t started_ns; /* Wall time. */
    size_t last_size;
    ARRAY(struct evhttp_connection *) connections; /* Oldest first. */
    struct bufferevent *newest;                    /* Of one that is not among them yet, with a reference of ours. */
    struct event *adoption;
};

int endpoint_parse_address(const char *text, struct sockaddr_storage *ret, Error *error)
{
    const char *colon = strrchr(text, ':');
    SCOPED(free) char *host = colon ? xstrndup(text, colon - text) : xstrdup("localhost");
    const char *address = text_equal(host, "localhost") ? "127.0.0.1" : *host ? host : "0.0.0.0";
    int64_t port = 0;
    int r = number_parse(colon ? colon + 1 : text, 1, UINT16_MAX, &port, NULL);
    SCOPED(free) char *whole = xasprintf("%s:%d", address, (int)port);
    if (r < 0 || (strchr(address, ':') && address[0] != '[') ||
        evutil_parse_sockaddr_port(whole, (struct sockaddr *)ret, &(int){sizeof(*ret)}) < 0)
        return error_set(error, ERROR_USAGE, "cannot listen on '%s'; write a port, 0.0.0.0:9713 or [::1]:9713", text);
    return 0;
}

static void write_health(const Endpoint *endpoint, Buffer *out)
{
    ProcessCost cost = process_own_cost();
    StoreHealth store = store_health(endpoint->store);
    write_heading(out, "pmud_build_info", "gauge", "The version of pmud.");
    buffer_add(out, "pmud_build_info{version=\"" PACKAGE_VERSION "\"} 1\n");
    write_single(out, "pmud_store_bytes", "Size of the store and its WAL.", store.bytes);
    write_single(out, "pmud_store_max_bytes", "The cap on that size.", store.max_bytes);
    write_single(out, "pmud_store_dropped_intervals_total", "Intervals that could not be stored.",
                 store.dropped_frames);
    write_single(out, "pmud_store_failing", "1 while the store cannot be written; pmuctl status says why.",
                 store.problem);
    write_single(out, "process_cpu_seconds_total", "CPU time that pmud has used.", (double)cost.cpu_ns / NS_PER_S);
    write_single(out, "process_resident_memory_bytes", "Memory that pmud holds.", cost.resident_bytes);
    write_single(out, "process_open_fds", "Descriptors that pmud has open.", cost.descriptors);
    write_single(out, "process_start_time_seconds", "When pmud started.", (double)endpoint->started_ns / NS_PER_S);
}

static void free_page(const void *page, size_t size, void *unused)
{
    (void)size, (void)unused;
    free((void *)page);
}

static void serve_metrics(struct evhttp_request *request, void *context)
{
    Endpoint *endpoint = context;
    Buffer page = {0};
    ARRAY_RESERVE(page, endpoint->last_size + endpoint->last_size / 8);
    totals_write(endpoint->totals, &page);
    write_health(endpoint, &page);
    endpoint->last_size = page.count;
    evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type",
                      "text/plain; version=0.0.4; charset=utf-8");
    if (evhttp_request_get_command(request) == EVHTTP_REQ_HEAD ||
        evbuffer_add_reference(evhttp_request_get_output_buffer(request), page.items, page.count, free_page, NULL) < 0)
        buffer_done(&page);
    evhttp_send_reply(request, HTTP_OK, "OK", NULL);
}

static void serve_other(struct evhttp_request *request, void *context)
{
    (void)context;
    evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type", "text/plain");
    if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
        evbuffer_add_printf(evhttp_request_get_output_buffer(request), "pmud serves only /metrics\n");
    evhttp_send_reply(request, HTTP_NOTFOUND, "Not Found", NULL);
}

static void forget_connection(struct evhttp_connection *closed, void *context)
{
    Endpoint *endpoint = context;
    ARRAY_REMOVE(endpoint->connections, closed);
}

/* libevent 2.1 has no limit on connections, and shows a new one only afterwards, as its callbacks' argument. At the
 * limit the oldest goes, so that those who only hold one open cannot keep a scraper out. */
static void adopt_newest(evutil_socket_t unused, short what, void *context)
{
    (void)unused, (void)what;
    Endpoint *endpoint = context;
    if (!endpoint->newest)
        return;
    void *connection;
    bufferevent_getcb(endpoint->newest, NULL, NULL, NULL, &connection);
    bufferevent_decref(STEAL(endpoint->newest));
    if (connection)
        evhttp_connection_set_closecb(*ARRAY_PUSH(endpoint->connections, connection), forget_connection, endpoint);
    if (endpoint->connections.count > MAX_CONNECTIONS)
        evhttp_connection_free(endpoint->connections.items[0]);
}

/* libevent goes on reading while it answers, and sets no limit on a chunk's heading. At a watermark it would spin. */
static void limit_input(struct evbuffer *input, const struct evbuffer_cb_info *change, void *connection)
{
    if (change->n_added > 0 && evbuffer_get_length(input) > 2 * MAX_REQUEST_BYTES)
        bufferevent_trigger_event(connection, BEV_EVENT_ERROR, BEV_TRIG_DEFER_CALLBACKS);
}

static struct bufferevent *new_connection(struct event_base *loop, void *context)
{
    Endpoint *endpoint = context;
    listener_yield(endpoint->listener);
    adopt_newest(-1, 0, endpoint);
    endpoint->newest = bufferevent_socket_new(loop, -1, BEV_OPT_CLOSE_ON_FREE);
    if (!endpoint->newest)
        return NULL;
    evbuffer_add_cb(bufferevent_get_input(endpoint->newest), limit_input, endpoint->newest);
    bufferevent_incref(endpoint->newest);
    event_active(endpoint->adoption, 0, 0);
    return endpoint->newest;
}

int endpoint_listen(Endpoint *endpoint, Error *error)
{
    if (endpoint->listener)
        return 0;
    endpoint->listener = evconnlistener_new_bind(
        endpoint->loop, NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE, SOMAXCONN,
        (struct sockaddr *)&endpoint->address, sizeof(endpoint->address));
    if (!endpoint->listener)
        return error_set(error, -errno, "cannot listen on %s: %m", endpoint->address_text);
    evhttp_bind_listener(endpoint->http, endpoint->listener);
    listener_pause_on_errors(endpoint->listener);
    return 0;
}

int endpoint_new(struct event_base *loop, const char *address, Totals *totals, Store *store, Endpoint **ret,
                 Error *error)
{
    struct sockaddr_storage parsed;
    int r = endpoint_parse_address(address, &parsed, error);
    if (r < 0)
        return r;

    Endpoint *endpoint = xcalloc(1, sizeof(*endpoint));
    *endpoint = (Endpoint){.loop = loop,
                           .address = parsed,
                           .address_text = address,
                           .http = evhttp_new(loop),
                           .totals = totals,
                           .store = store,
                           .started_ns = clock_ns(CLOCK_REALTIME)};
    endpoint->adoption = event_new(loop, -1, 0, adopt_newest, endpoint);
    evhttp_set_allowed_methods(endpoint->http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
    evhttp_set_max_headers_size(endpoint->http, MAX_REQUEST_BYTES);
    evhttp_set_max_body_size(endpoint->http, 0);
    evhttp_set_timeout(endpoint->http, IDLE_SECONDS);
    evhttp_set_bevcb(endpoint->http, new_connection, endpoint);
    evhttp_set_cb(endpoint->http, "/metrics", serve_metrics, endpoint);
    evhttp_set_gencb(endpoint->http, serve_other, NULL);
    *ret = endpoint;
    return 0;
}

void endpoint_free(Endpoint *endpoint)
{
    if (!endpoint)
        return;
    adopt_newest(-1, 0, endpoint);
    event_free(endpoint->adoption);
    evhttp_free(endpoint->http);
    free(endpoint->connections.items);
    free(endpoint);
}

#include "api/prometheus/endpoint.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <strings.h>

#include "api/listener.h"
#include "api/probes.h"
#include "api/prometheus/exposition.h"
#include "api/prometheus/gzip.h"
#include "host/process.h"
#include "lib/clock.h"
#include "lib/log.h"
#include "lib/number.h"
#include "lib/text.h"
#include "store/health.h"

#define MAX_CONNECTIONS 32
#define MAX_REQUEST_BYTES 8192
/* Above the longest usual scrape interval, so that a scraper's connection stays open. */
#define IDLE_SECONDS 120

/* Clients are not authenticated, so they share the memory budget as one user. */
#define SCRAPERS_UID ((uid_t)-1)

typedef struct {
    struct evhttp_connection *http;
    MemoryCharge page; /* The scrape that it has yet to read. */
} HttpClient;

struct Endpoint {
    struct event_base *loop;
    struct sockaddr_storage address;
    const char *address_text;
    struct evhttp *http;
    struct evconnlistener *listener; /* It belongs to `http`. NULL until the address can be bound. */
    Totals *totals;
    Scrapers scrapers;
    Store *store;
    int64_t started_ns; /* Wall time. */
    size_t last_size;
    MemoryAccount memory;
    ARRAY(HttpClient) clients;  /* Oldest first. */
    struct bufferevent *newest; /* Of a connection not yet in `clients`. We hold a reference. */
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

static HttpClient *find_client(const Endpoint *endpoint, const struct evhttp_connection *connection)
{
    ARRAY_FOREACH (client, endpoint->clients)
        if (client->http == connection)
            return client;
    return NULL;
}

static HttpClient *oldest_with_page(const Endpoint *endpoint)
{
    ARRAY_FOREACH (client, endpoint->clients)
        if (client->page.bytes > 0)
            return client;
    return NULL;
}

static void on_page_sent(struct evhttp_request *request, void *endpoint)
{
    HttpClient *client = find_client(endpoint, evhttp_request_get_connection(request));
    if (client)
        memory_charge_done(&client->page);
}

/* Makes room for a page by hanging up on those who have not read theirs, so that they cannot keep a scraper out. */
static int charge_page(Endpoint *endpoint, struct evhttp_request *request, size_t bytes)
{
    const struct evhttp_connection *connection = evhttp_request_get_connection(request);
    /* libevent reads a connection's next request only once the last reply is sent. */
    assert(find_client(endpoint, connection) && find_client(endpoint, connection)->page.bytes == 0);
    MemoryCharge charge = {.account = &endpoint->memory};
    int r = memory_charge_set(&charge, bytes, NULL);
    while (r < 0 && oldest_with_page(endpoint)) {
        log_debug("hanging up on a scraper that has not read its page, to free memory for another");
        evhttp_connection_free(oldest_with_page(endpoint)->http);
        r = memory_charge_set(&charge, bytes, NULL);
    }
    if (r < 0)
        return r;
    find_client(endpoint, connection)->page = charge;
    evhttp_request_set_on_complete_cb(request, on_page_sent, endpoint);
    return 0;
}

static void send_text(struct evhttp_request *request, int status, const char *reason, const char *text)
{
    evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type", "text/plain");
    if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
        evbuffer_add_printf(evhttp_request_get_output_buffer(request), "%s\n", text);
    evhttp_send_reply(request, status, reason, NULL);
}

/* Prometheus, and the agents that scrape as it does, send their timeout. A reply to HEAD has no samples. */
static PageReader identify_reader(Endpoint *endpoint, struct evhttp_request *request)
{
    const struct evkeyvalq *headers = evhttp_request_get_input_headers(request);
    struct evhttp_connection *connection = evhttp_request_get_connection(request);
    SCOPED(free) char *origin = NULL;
    if (evhttp_request_get_command(request) == EVHTTP_REQ_GET &&
        evhttp_find_header(headers, "X-Prometheus-Scrape-Timeout-Seconds")) {
        char *address = NULL;
        evhttp_connection_get_peer(connection, (void *)&address, &(ev_uint16_t){0});
        origin = xasprintf("%s %s", address ?: "", evhttp_find_header(headers, "User-Agent") ?: "");
    }
    return scrapers_identify(&endpoint->scrapers, connection, origin, clock_ns(CLOCK_MONOTONIC));
}

/* The header may come in several lines, which are one list. */
static bool wants_gzip(struct evhttp_request *request)
{
    SCOPED(strings_done) Strings lines = {0};
    const struct evkeyvalq *headers = evhttp_request_get_input_headers(request);
    for (const struct evkeyval *header = headers->tqh_first; header; header = header->next.tqe_next)
        if (strcasecmp(header->key, "Accept-Encoding") == 0)
            strings_add(&lines, header->value);
    SCOPED(free) char *list = strings_join(&lines, ",");
    return gzip_is_wanted(list);
}

static void serve_metrics(struct evhttp_request *request, void *context)
{
    Endpoint *endpoint = context;
    Buffer page = {0};
    ARRAY_RESERVE(page, endpoint->last_size + endpoint->last_size / 8);
    totals_write(endpoint->totals, identify_reader(endpoint, request), &page);
    write_health(endpoint, &page);
    endpoint->last_size = page.count;
    bool compressed = wants_gzip(request);
    if (compressed)
        compressed = gzip_compress(&page);
    int r = charge_page(endpoint, request, page.count);
    if (r < 0) {
        log_debug("refused a scrape of %zu KiB, for which the memory budget has no room", page.count >> 10);
        buffer_done(&page);
        send_text(request, HTTP_SERVUNAVAIL, "Service Unavailable",
                  "there is not enough memory free for this scrape; try again later, or lower max-series");
        return;
    }
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    evhttp_add_header(headers, "Content-Type", "text/plain; version=0.0.4; charset=utf-8");
    evhttp_add_header(headers, "Vary", "Accept-Encoding");
    if (compressed)
        evhttp_add_header(headers, "Content-Encoding", "gzip");
    if (evhttp_request_get_command(request) == EVHTTP_REQ_HEAD ||
        evbuffer_add_reference(evhttp_request_get_output_buffer(request), page.items, page.count, free_page, NULL) < 0)
        buffer_done(&page);
    evhttp_send_reply(request, HTTP_OK, "OK", NULL);
}

static void serve_other(struct evhttp_request *request, void *context)
{
    (void)context;
    send_text(request, HTTP_NOTFOUND, "Not Found", "pmud serves only /metrics, /livez and /readyz");
}

static void forget_connection(struct evhttp_connection *closed, void *context)
{
    Endpoint *endpoint = context;
    scrapers_disconnect(&endpoint->scrapers, closed);
    HttpClient *client = find_client(endpoint, closed);
    if (!client)
        return;
    memory_charge_done(&client->page);
    ARRAY_REMOVE_AT(endpoint->clients, client);
}

/* libevent 2.1 has no limit on connections, and no callback for a new one. It does make the connection the argument of
 * the bufferevent's callbacks, so this runs just after new_connection() and reads it from there. At the limit the
 * oldest connection is closed, so that idle ones cannot keep a scraper out. */
static void adopt_newest(evutil_socket_t unused, short what, void *context)
{
    (void)unused, (void)what;
    Endpoint *endpoint = context;
    if (!endpoint->newest)
        return;
    void *connection;
    bufferevent_getcb(endpoint->newest, NULL, NULL, NULL, &connection);
    bufferevent_decref(STEAL(endpoint->newest));
    if (connection) {
        ARRAY_PUSH(endpoint->clients, (HttpClient){.http = connection});
        evhttp_connection_set_closecb(connection, forget_connection, endpoint);
    }
    if (endpoint->clients.count > MAX_CONNECTIONS) {
        log_debug("closing the oldest of %d connections to /metrics, for a new one", MAX_CONNECTIONS);
        evhttp_connection_free(endpoint->clients.items[0].http);
    }
}

/* libevent goes on reading while it answers, and sets no limit on the header of a chunk, so a connection that sends too
 * much ahead is closed. A read watermark would not do: libevent spins when one is reached. */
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

int endpoint_new(struct event_base *loop, const char *address, Totals *totals, const DaemonContext *daemon,
                 Endpoint **ret, Error *error)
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
                           .store = daemon->store,
                           .memory = {.budget = daemon->memory, .user = SCRAPERS_UID, .never_waits = true},
                           .started_ns = clock_ns(CLOCK_REALTIME)};
    endpoint->adoption = event_new(loop, -1, 0, adopt_newest, endpoint);
    evhttp_set_allowed_methods(endpoint->http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
    evhttp_set_max_headers_size(endpoint->http, MAX_REQUEST_BYTES);
    evhttp_set_max_body_size(endpoint->http, 0);
    evhttp_set_timeout(endpoint->http, IDLE_SECONDS);
    evhttp_set_bevcb(endpoint->http, new_connection, endpoint);
    evhttp_set_cb(endpoint->http, "/metrics", serve_metrics, endpoint);
    probes_serve(endpoint->http, daemon);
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
    free(endpoint->clients.items);
    scrapers_done(&endpoint->scrapers);
    free(endpoint);
}

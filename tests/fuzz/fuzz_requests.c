/* All that one connection sends, through the framing and the real methods, on a simulated machine and a scratch store.
 * The caller is root, unless the input starts with a space.
 *
 * Each call must get one answer of the declared type, and no tunable or descriptor may be left behind. */
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include "api/call.h"
#include "host/process.h"
#include "host/sysroot.h"
#include "lib/buffer.h"
#include "proto/interface.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/machine.h"

#define STORE_PATH "scratch.db"
#define STRANGER 4242
/* Live never ends by itself, so its caller hangs up after this many replies, or this long without one. */
#define LIVE_REPLIES 3
#define LIVE_TIMEOUT_MS 30

static Machine machine;
static DaemonContext context;
static Quotas quotas;
static Buffer recorded_store;
static json_t *recorded_sessions, *first_tunables;

typedef struct {
    int socket;
    Caller caller;
    atomic_bool in_live;
    char **methods; /* Of each call that takes a reply. */
    atomic_size_t asked;
} Connection;

/* The linker puts this in the place of thread_hold(), which looks in the real /proc. */
int hold_made_up_thread(pid_t pid, pid_t thread, uid_t user) __asm__("__wrap_thread_hold");
int hold_made_up_thread(pid_t pid, pid_t thread, uid_t user)
{
    (void)user;
    SCOPED(free) char *path = sysroot_path("/proc/%d/task/%d", pid, thread);
    int hold = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return hold < 0 ? -ESRCH : hold;
}

static json_t *stored_sessions(void)
{
    SCOPED(session_records_done) SessionRecords records = {0};
    store_list_sessions(context.store, &records);
    json_t *list = json_array();
    ARRAY_FOREACH (record, records)
        json_array_append_new(list, json_pack("[Is]", (json_int_t)record->id, record->name));
    return list;
}

static void open_service(void)
{
    unlink(STORE_PATH "-wal");
    unlink(STORE_PATH "-shm");
    write_file(STORE_PATH, recorded_store.items, recorded_store.count);
    REQUIRE_OK(store_open(STORE_PATH, STORE_PRIVATE, RETENTION_DEFAULT, &context.store, &error));
    /* The leak checker runs between inputs, and should find the store's thread at rest. */
    REQUIRE_OK(store_settle(context.store, &error));
    context.sessions = sessions_new(&context);
    context.standing = standing_new(context.sessions, context.store);
}

/* So that each input meets the same store, and a failure can be had again from its input alone. */
static void restore_service(void)
{
    SCOPED(json_decref) json_t *sessions = stored_sessions();
    if (json_equal(sessions, recorded_sessions))
        return;
    sessions_shut_down(context.sessions);
    standing_free(context.standing);
    sessions_free(context.sessions);
    REQUIRE_OK(store_sync(context.store, &error));
    store_close(context.store);
    open_service();
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    machine = machine_open(SIMULATED_MACHINE);
    SCOPED(fclose) FILE *file = fopen("recorded.db", "re");
    REQUIRE(file);
    for (int byte; (byte = getc(file)) != EOF;)
        buffer_add_char(&recorded_store, byte);

    MetricCatalog *metrics = NULL;
    REQUIRE_OK(metric_catalog_load(NULL, &metrics, &error));
    context = (DaemonContext){
        .cpuid = machine.cpuid, .events = machine.events, .metrics = metrics, .tunables = tunables_new("run")};
    context.memory = quotas_new_memory_budget();
    quotas = quotas_new();
    open_service();
    recorded_sessions = stored_sessions();
    first_tunables = tunables_describe(&machine.host->pmus);
    return 0;
}

static void *serve(void *argument)
{
    Connection *connection = argument;
    ConnectionState connection_state = {0};
    Call call = {.daemon = &context,
                 .quotas = &quotas,
                 .connection_state = &connection_state,
                 .caller = connection->caller,
                 .socket = connection->socket};
    SCOPED(varlink_reader_done) VarlinkReader reader = {.socket = connection->socket, .limit = VARLINK_MAX_CALL_BYTES};
    for (;;) {
        SCOPED(json_decref) json_t *message = NULL;
        if (!ACCEPTED(varlink_read(&reader, &message, &error)) || !message)
            break;
        const char *method = json_get_string(message, "method") ?: "";
        connection->in_live = text_equal(method, VARLINK_INTERFACE ".Live");
        if (!json_get_bool(message, "oneway")) {
            connection->methods[connection->asked] = xstrdup(method);
            connection->asked++;
        }
        if (call_dispatch(call, message) < 0)
            break;
    }
    connection->in_live = false;
    connection_state_release(&connection_state, context.sessions, "its caller went away");
    shutdown(connection->socket, SHUT_WR);
    return NULL;
}

/* Returns whether more replies to the call follow. */
static bool read_reply(VarlinkReader *reader, const char *method)
{
    Error error;
    SCOPED(json_decref) json_t *reply = NULL;
    const char *declared = text_after(method, VARLINK_INTERFACE ".");
    if (!declared) {
        REQUIRE(varlink_read(reader, &reply, &error) > 0 && json_is_object(json_object_get(reply, "parameters")));
        return false;
    }
    int r = interface_receive(reader, declared, &reply, &error);
    /* The server makes up a sentence that starts with the method's name where the method gave none. */
    if (r == -EBADMSG || r == -ECONNRESET || (r == -EREMOTEIO && text_after(error.message, method)) ||
        (r == -EPROTO && !strstr(error.message, "org.varlink.service.")))
        fuzz_fail(__FILE__, __LINE__, error.message);
    return r > 0;
}

static bool has_more(VarlinkReader *reader)
{
    return reader->start < reader->end || recv(reader->socket, &(char){0}, 1, MSG_PEEK) > 0;
}

/* Each call must get one final reply, in turn, of the type that the interface declares. */
static void read_replies(int socket, const Connection *connection)
{
    SCOPED(varlink_reader_done) VarlinkReader reader = {.socket = socket, .limit = VARLINK_MAX_REPLY_BYTES};
    for (size_t answered = 0, live_replies = 0; live_replies < LIVE_REPLIES;) {
        while (reader.start == reader.end && poll(&(struct pollfd){socket, POLLIN, 0}, 1, LIVE_TIMEOUT_MS) <= 0)
            if (connection->in_live)
                return;
        bool more = has_more(&reader);
        REQUIRE(more == (answered < connection->asked));
        if (!more)
            return;
        bool continues = read_reply(&reader, connection->methods[answered]);
        answered += !continues;
        live_replies += continues && connection->in_live;
    }
}

static void converse(const uint8_t *data, size_t size)
{
    int sockets[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) == 0);
    SCOPED(close) int ours = sockets[0], theirs = sockets[1];
    REQUIRE(send(ours, data, size, MSG_DONTWAIT) == (ssize_t)size && shutdown(ours, SHUT_WR) == 0);
    SCOPED(free) char **methods = xcalloc(size, sizeof(*methods));
    Connection connection = {
        .socket = theirs, .methods = methods, .caller = {.uid = size > 0 && data[0] == ' ' ? STRANGER : 0, .pid = 1}};
    pthread_t server;
    REQUIRE(pthread_create(&server, NULL, serve, &connection) == 0);
    read_replies(ours, &connection);
    shutdown(ours, SHUT_RDWR);
    pthread_join(server, NULL);
    for (size_t i = 0; i < connection.asked; i++)
        free(methods[i]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    converse(data, size);
    restore_service();
    SCOPED(json_decref) json_t *tunables = tunables_describe(&machine.host->pmus);
    REQUIRE(json_equal(tunables, first_tunables));
    /* Room for what is opened once and kept. A leak passes any number. */
    REQUIRE(process_own_cost().descriptors < 64);
    return 0;
}

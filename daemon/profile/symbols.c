#include "profile/symbols.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stddef.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "lib/log.h"
#include "lib/program.h"
#include "lib/text.h"
#include "profile/debug_file.h"

#define PROGRAM "pmud-symbols"
#define TIMEOUT_S 30
#define MAX_NOTES 8
/* Far more than one walk of a stack sends. */
#define MAX_NOTICES (4 * UNWIND_MAX_DEPTH)

struct Symbols {
    Strings *notes;
    pid_t pid; /* 0 if it is not running. */
    int socket;
    bool unavailable;
    int timeout_s; /* Halved after each timeout, which bounds the cost of many slow files. */
    Map banned;    /* A set of the ids of files that crashed or hung it. */
    Binary *kernel;
    SymbolsRequest request;
    Notice notice;
};

/* One request, and the files that it may lead to. */
typedef struct {
    size_t size;
    const Mapping *mappings;
    size_t mapping_count;
    const Binary *in_use;
} Exchange;

Symbols *symbols_new(Strings *notes)
{
    Symbols *symbols = xcalloc(1, sizeof(*symbols));
    symbols->notes = notes;
    symbols->socket = -1;
    symbols->timeout_s = TIMEOUT_S;
    symbols->kernel = binary_for_kernel();
    return symbols;
}

bool symbols_is_available(const Symbols *symbols)
{
    return !symbols->unavailable;
}

Binary *symbols_kernel(const Symbols *symbols)
{
    return symbols->kernel;
}

static void stop(Symbols *symbols)
{
    if (symbols->pid == 0)
        return;
    close(STEAL_FD(symbols->socket));
    kill(symbols->pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(EXCHANGE(symbols->pid, 0), NULL, 0));
}

void symbols_free(Symbols *symbols)
{
    if (!symbols)
        return;
    stop(symbols);
    map_done(&symbols->banned);
    binary_unref(symbols->kernel);
    free(symbols);
}

/* With no environment, libdw asks no server for debug information. */
static int spawn(char *program, int socket, pid_t *ret)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, socket, SYMBOLS_SOCKET_FD);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDWR, 0);
    posix_spawn_file_actions_adddup2(&actions, STDIN_FILENO, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, STDIN_FILENO, STDERR_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&actions, SYMBOLS_SOCKET_FD + 1);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    /* systemd signals the whole unit to stop it, and the last samples still need their names. */
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGTERM);
    sigaddset(&blocked, SIGINT);
    sigaddset(&blocked, SIGHUP);
    posix_spawnattr_setsigmask(&attributes, &blocked);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
    int r = -posix_spawn(ret, program, &actions, &attributes, (char *const[]){program, NULL}, (char *const[]){NULL});
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return r;
}

static ssize_t receive(Symbols *symbols)
{
    ssize_t size = TEMP_FAILURE_RETRY(recv(symbols->socket, &symbols->notice, sizeof(symbols->notice), 0));
    if (size < 0 && errno == EAGAIN)
        return -ETIMEDOUT;
    return size < (ssize_t)offsetof(Notice, text) ? -EPIPE : size - (ssize_t)offsetof(Notice, text);
}

static bool start(Symbols *symbols)
{
    if (symbols->pid != 0 || symbols->unavailable)
        return !symbols->unavailable;
    SCOPED(free) char *program = program_find(PROGRAM, "../libexec/pmud", PKGLIBEXECDIR);
    int ends[2];
    int r = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends);
    if (r < 0)
        r = -errno;
    if (r == 0) {
        SCOPED(close) int ours = ends[0], theirs = ends[1];
        setsockopt(ours, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = symbols->timeout_s},
                   sizeof(struct timeval));
        setsockopt(ours, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_sec = symbols->timeout_s},
                   sizeof(struct timeval));
        r = spawn(program, theirs, &symbols->pid);
        symbols->socket = r == 0 ? STEAL_FD(ours) : -1;
    }
    if (r == 0 && receive(symbols) == 0)
        return true;
    strings_add_unique(symbols->notes, "frames have no names, since %s cannot run: %s", program,
                       r < 0 ? strerror(-r) : "it lacks a library, or could not give up root's rights");
    stop(symbols);
    symbols->unavailable = true;
    return false;
}

static void note_problem(Symbols *symbols, const Binary *binary, const char *problem)
{
    SCOPED(free) char *path = text_printable(binary->path), *cause = text_printable(problem);
    if (symbols->notes->count < MAX_NOTES)
        strings_add_unique(symbols->notes, "the frames of %s have no names: %.200s", path, cause);
}

/* `size` is that of the notice's text. */
static int open_needed(const Notice *notice, size_t size, const Binary *binary)
{
    if (notice->type == NOTICE_NEEDING)
        return binary_open(binary);
    SCOPED(free) char *path = xstrndup(notice->text, size);
    return debug_file_open(binary, path);
}

static bool hand_over(Symbols *symbols, const Binary *binary, size_t notice_size)
{
    Handover handover = {.kind = binary->kind};
    snprintf(handover.path, sizeof(handover.path), "%s", binary->path);
    SCOPED(close) int fd = open_needed(&symbols->notice, notice_size, binary);
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(int))];
    } control = {.bytes = {0}};
    control.header =
        (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
    struct msghdr message = {.msg_iov = &(struct iovec){&handover, sizeof(handover)},
                             .msg_iovlen = 1,
                             .msg_control = fd < 0 ? NULL : &control,
                             .msg_controllen = fd < 0 ? 0 : sizeof(control)};
    return sendmsg(symbols->socket, &message, MSG_NOSIGNAL) >= 0;
}

static const Binary *find_file(const Exchange *exchange, uint64_t id)
{
    for (size_t i = 0; i < exchange->mapping_count; i++)
        if (exchange->mappings[i].binary->id == id)
            return exchange->mappings[i].binary;
    return NULL;
}

/* Returns the size of the answer, or a negative errno. */
static ssize_t converse(Symbols *symbols, Exchange *exchange)
{
    if (send(symbols->socket, &symbols->request, exchange->size, MSG_NOSIGNAL) < 0)
        return -EPIPE;
    for (size_t i = 0; i < MAX_NOTICES; i++) {
        ssize_t size = receive(symbols);
        if (size < 0 || symbols->notice.type == NOTICE_DONE)
            return size;
        const Binary *binary = find_file(exchange, symbols->notice.file);
        exchange->in_use = binary ?: exchange->in_use;
        if (!binary || (symbols->notice.type != NOTICE_USING && !hand_over(symbols, binary, size)))
            break;
    }
    return -EPIPE;
}

/* It tries twice before it blames a file, since the process may have been killed for some other reason. */
static ssize_t ask(Symbols *symbols, Exchange *exchange)
{
    ssize_t size = -EPIPE;
    for (int attempt = 0; size == -EPIPE && attempt < 2; attempt++) {
        if (!start(symbols))
            return -ENOENT;
        size = converse(symbols, exchange);
        if (size < 0)
            stop(symbols);
    }
    if (size == -ETIMEDOUT)
        symbols->timeout_s = MAX(symbols->timeout_s / 2, 1);
    if (size < 0 && exchange->in_use) {
        map_put(&symbols->banned, exchange->in_use->id, symbols);
        log_debug(PROGRAM " is not given %s again: %s", exchange->in_use->path, strerror(-size));
        note_problem(symbols, exchange->in_use,
                     size == -EPIPE ? "reading it crashed " PROGRAM : "it takes too long to read");
    }
    return size;
}

static bool is_readable(const Symbols *symbols, const Binary *binary)
{
    return (binary->fd >= 0 || binary->kind != FILE_ELF) && !map_get(&symbols->banned, binary->id);
}

static json_t *ask_for_name(Symbols *symbols, Binary *binary, uint64_t version, uint64_t place)
{
    if (binary->kind == FILE_ELF && binary->fd < 0)
        note_problem(symbols, binary, "it was gone, or not pmud's to read, when pmud came to open it");
    if (!is_readable(symbols, binary))
        return NULL;
    symbols->request.type = REQUEST_NAME;
    symbols->request.file = binary->id;
    symbols->request.version = version;
    symbols->request.place = place;
    ssize_t size =
        ask(symbols, &(Exchange){offsetof(SymbolsRequest, registers), &(Mapping){.binary = binary}, 1, binary});
    json_t *answer = size > 0 ? json_loadb(symbols->notice.text, size, 0, NULL) : NULL;
    if (json_get_string(answer, "problem"))
        note_problem(symbols, binary, json_get_string(answer, "problem"));
    return answer;
}

json_t *symbols_name(Symbols *symbols, Binary *binary, uint64_t place)
{
    return ask_for_name(symbols, binary, /* version */ 0, place);
}

char *symbols_name_generated(Symbols *symbols, Binary *binary, uint64_t version, uint64_t address)
{
    SCOPED(json_decref) json_t *answer = version > 0 ? ask_for_name(symbols, binary, version, address) : NULL;
    return xstrdup(json_string_value(json_array_get(json_array_get(json_object_get(answer, "frames"), 0), 0)));
}

/* Returns its size. */
static size_t prepare_unwinding(Symbols *symbols, const AddressSpace *address_space, const UserState *state,
                                CallChain chain)
{
    SymbolsRequest *request = &symbols->request;
    request->type = REQUEST_UNWIND;
    memcpy(request->registers, state->registers, sizeof(request->registers));
    request->mapping_count = MIN(address_space->mappings.count, UNWIND_MAX_MAPPINGS);
    request->chain_length = MIN(chain.length, UNWIND_MAX_DEPTH);
    request->chain_is_cut = chain.cut || chain.length > UNWIND_MAX_DEPTH;
    request->stack_size = MIN(state->stack_size, UNWIND_MAX_STACK_BYTES);
    char *end = (char *)request->words;
    for (size_t i = 0; i < request->mapping_count; i++) {
        const Mapping *mapping = &address_space->mappings.items[i];
        bool has_rules = mapping->binary->kind == FILE_ELF && is_readable(symbols, mapping->binary);
        UnwindMapping sent = {mapping->start, mapping->end, mapping->offset, has_rules ? mapping->binary->id : 0};
        end = mempcpy(end, &sent, sizeof(sent));
    }
    end = mempcpy(end, chain.addresses, request->chain_length * sizeof(uint64_t));
    end = mempcpy(end, state->stack, request->stack_size);
    return end - (char *)request;
}

void symbols_unwind(Symbols *symbols, const AddressSpace *address_space, const UserState *state, CallChain chain,
                    UnwoundStack *ret)
{
    size_t size = prepare_unwinding(symbols, address_space, state, chain);
    ssize_t got = ask(symbols, &(Exchange){size, address_space->mappings.items, symbols->request.mapping_count, NULL});
    ssize_t bytes = got - (ssize_t)offsetof(UnwoundStack, addresses);
    ret->depth = MIN(MAX(bytes, 0) / sizeof(uint64_t), UNWIND_MAX_DEPTH);
    ret->whole = symbols->notice.stack.whole;
    memcpy(ret->addresses, symbols->notice.stack.addresses, ret->depth * sizeof(uint64_t));
}

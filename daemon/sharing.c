#include "daemon/sharing.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "lib/clock.h"
#include "lib/log.h"
#include "proto/varlink.h"
#include "store/file_lock.h"

#define RETRY_MS 5
#define SILENT_WAIT_NS (3 * NS_PER_S)

typedef struct {
    StoreSharing *sharing;
    struct event *link;     /* The connection to the guest, which lasts as long as it does. */
    struct event *listener; /* NULL until it has been passed. */
} Guest;

struct StoreSharing {
    char *path;
    int lock_fd, control_fd;
    struct event *control;
    Server *server;
    ARRAY(Guest *) guests;
    bool lingers;
};

typedef union {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
} DescriptorMessage;

static bool shares_namespace(pid_t pid, const char *kind)
{
    SCOPED(free) char *own = xasprintf("/proc/self/ns/%s", kind), *other = xasprintf("/proc/%d/ns/%s", pid, kind);
    struct stat ours, theirs;
    return stat(own, &ours) < 0 || (stat(other, &theirs) == 0 && ours.st_ino == theirs.st_ino);
}

/* Callers name processes by number, and expect their own rights. */
static bool is_same_user(int socket)
{
    struct ucred peer;
    socklen_t size = sizeof(peer);
    int r = getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);
    return r == 0 && peer.uid == geteuid() && shares_namespace(peer.pid, "pid") && shares_namespace(peer.pid, "user");
}

/* The guest's side. */

/* Returns false if this pmud is to end. Otherwise `fd`, which may be -1, is readable or the time has passed. */
static bool wait_while_needed(int fd, int signal_fd, int timeout_ms)
{
    struct pollfd watched[] = {
        {.fd = STDIN_FILENO, .events = POLLIN}, {.fd = signal_fd, .events = POLLIN}, {.fd = fd, .events = POLLIN}};
    poll(watched, LENGTH_OF(watched), timeout_ms);
    return !watched[0].revents && !watched[1].revents;
}

static void send_descriptor(int socket, int fd)
{
    DescriptorMessage control = {
        .header = {.cmsg_len = CMSG_LEN(sizeof(fd)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
    struct iovec byte = {.iov_base = "", .iov_len = 1};
    struct msghdr message = {
        .msg_iov = &byte, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof(control)};
    sendmsg(socket, &message, MSG_NOSIGNAL);
}

/* Returns the connection to a host that has taken the listener, or -1. */
static int hand_over(int lock_fd, int listener, int signal_fd)
{
    char address[sizeof(((struct sockaddr_un *)NULL)->sun_path)] = "";
    ssize_t length = pread(lock_fd, address, sizeof(address) - 1, 0);
    if (length <= 0 || address[0] != '@')
        return -1;
    SCOPED(close) int link = varlink_connect(address, NULL);
    if (link < 0 || !is_same_user(link))
        return -1;
    send_descriptor(link, listener);
    if (!wait_while_needed(link, signal_fd, -1))
        return -1;
    char answer;
    length = recv(link, &answer, 1, MSG_DONTWAIT);
    return length == 1 ? STEAL_FD(link) : -1;
}

static int stay_as_guest(const char *db, int link, int signal_fd, Error *error)
{
    bool needed = wait_while_needed(link, signal_fd, -1);
    if (needed)
        return error_set(error, -ECONNRESET, "the pmud of another command, which was recording into %s, has ended", db);
    /* If this is the last guest, the host hangs up only when it has closed the store. */
    char ignored;
    shutdown(link, SHUT_WR);
    recv(link, &ignored, 1, 0);
    return 1;
}

/* The host's side. */

static StoreSharing *become_host(const char *path, int lock_fd)
{
    StoreSharing *sharing = xcalloc(1, sizeof(*sharing));
    SCOPED(free) char *address = NULL;
    *sharing =
        (StoreSharing){.path = xstrdup(path), .lock_fd = lock_fd, .control_fd = varlink_listen_anywhere(&address)};
    /* Without an address, as on a full disk, the others wait for their turn. */
    if (address && pwrite(lock_fd, address, strlen(address) + 1, 0) < 0)
        log_debug("cannot write %s: %m", path);
    return sharing;
}

int sharing_join(const char *db, int listener, int signal_fd, StoreSharing **ret, Error *error)
{
    SCOPED(free) char *real = realpath(db, NULL), *path = xasprintf("%s-private", real ?: db);
    int64_t announce_ns = clock_ns(CLOCK_MONOTONIC) + SILENT_WAIT_NS;
    do {
        SCOPED(close) int lock_fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NOCTTY, 0600);
        int r = lock_fd < 0 ? -1 : flock(lock_fd, LOCK_EX | LOCK_NB);
        if (r < 0 && errno != EWOULDBLOCK)
            return 0; /* Opening the store will tell what is wrong. */
        if (r == 0 && !file_has_moved(path, lock_fd)) {
            *ret = become_host(path, STEAL_FD(lock_fd));
            return 0;
        }
        SCOPED(close) int link = r < 0 ? hand_over(lock_fd, listener, signal_fd) : -1;
        if (link >= 0) {
            close(listener);
            return stay_as_guest(db, link, signal_fd, error);
        }
        if (clock_ns(CLOCK_MONOTONIC) > announce_ns) {
            log_error("waiting for %s, into which a pmud of another user or container is recording", db);
            announce_ns = INT64_MAX;
        }
    } while (wait_while_needed(-1, signal_fd, RETRY_MS));
    return 1;
}

static void close_event(struct event *event)
{
    if (!event)
        return;
    int fd = event_get_fd(event);
    event_free(event);
    close(fd);
}

static void guest_free(Guest *guest)
{
    close_event(guest->listener);
    close_event(guest->link);
    free(guest);
}

static void remove_guest(Guest *guest)
{
    StoreSharing *sharing = guest->sharing;
    if (sharing->lingers && sharing->guests.count == 1) {
        event_base_loopbreak(event_get_base(guest->link));
        return;
    }
    ARRAY_REMOVE(sharing->guests, guest);
    guest_free(guest);
}

static struct event *watch_socket(struct event_base *loop, int fd, event_callback_fn callback, void *argument)
{
    evutil_make_socket_nonblocking(fd);
    struct event *event = event_new(loop, fd, EV_READ | EV_PERSIST, callback, argument);
    event_add(event, NULL);
    return event;
}

static void on_caller(evutil_socket_t listener, short what, void *argument)
{
    (void)what;
    Guest *guest = argument;
    int socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (socket >= 0)
        server_take(guest->sharing->server, socket);
    else if (errno != EAGAIN && errno != ECONNABORTED)
        remove_guest(guest);
}

static int receive_descriptor(int socket)
{
    DescriptorMessage control = {0};
    char ignored;
    struct iovec byte = {.iov_base = &ignored, .iov_len = 1};
    struct msghdr message = {
        .msg_iov = &byte, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = CMSG_LEN(sizeof(int))};
    int fd = -1;
    ssize_t got = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
    if (got == 1 && control.header.cmsg_type == SCM_RIGHTS && control.header.cmsg_len == CMSG_LEN(sizeof(fd)))
        memcpy(&fd, CMSG_DATA(&control.header), sizeof(fd));
    return fd;
}

static void on_link(evutil_socket_t link, short what, void *argument)
{
    (void)what;
    Guest *guest = argument;
    int listener = guest->listener ? -1 : receive_descriptor(link);
    if (listener < 0) {
        remove_guest(guest);
        return;
    }
    guest->listener = watch_socket(event_get_base(guest->link), listener, on_caller, guest);
    send(link, "", 1, MSG_NOSIGNAL);
}

static void on_guest(evutil_socket_t control, short what, void *argument)
{
    (void)what;
    StoreSharing *sharing = argument;
    SCOPED(close) int link = accept4(control, NULL, NULL, SOCK_CLOEXEC);
    if (link < 0 || !is_same_user(link))
        return;
    Guest *guest = *ARRAY_PUSH(sharing->guests, (Guest *)xcalloc(1, sizeof(*guest)));
    guest->sharing = sharing;
    guest->link = watch_socket(event_get_base(sharing->control), STEAL_FD(link), on_link, guest);
}

void sharing_serve(StoreSharing *sharing, struct event_base *loop, Server *server)
{
    if (!sharing || sharing->control_fd < 0)
        return;
    sharing->server = server;
    sharing->control = watch_socket(loop, STEAL_FD(sharing->control_fd), on_guest, sharing);
}

bool sharing_linger(StoreSharing *sharing)
{
    if (!sharing || sharing->guests.count == 0)
        return false;
    sharing->lingers = true;
    /* The byte tells the caller not to wait for the exit, and whoever reads the caller's output must not wait either.
     */
    send(STDIN_FILENO, "", 1, MSG_NOSIGNAL);
    SCOPED(close) int nothing = open("/dev/null", O_WRONLY | O_CLOEXEC);
    dup2(nothing, STDERR_FILENO);
    return true;
}

void sharing_stop(StoreSharing *sharing)
{
    if (!sharing)
        return;
    close_event(STEAL(sharing->control));
    ARRAY_FOREACH (guest, sharing->guests)
        close_event(STEAL((*guest)->listener));
}

void sharing_free(StoreSharing *sharing)
{
    if (!sharing)
        return;
    unlink(sharing->path);
    close(sharing->lock_fd);
    close_scoped(&sharing->control_fd);
    ARRAY_FOREACH (guest, sharing->guests)
        guest_free(*guest);
    free(sharing->guests.items);
    free(sharing->path);
    free(sharing);
}

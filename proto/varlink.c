#include "proto/varlink.h"

#include <sys/socket.h>

#include "lib/text.h"

#define MIN_READ_BYTES 4096

static const struct {
    int code;
    const char *name;
} errors[] = {
    {ERROR_USAGE, VARLINK_INTERFACE ".BadUsage"},
    {ERROR_UNKNOWN_NAME, VARLINK_INTERFACE ".UnknownName"},
    {ERROR_UNMEASURABLE, VARLINK_INTERFACE ".Unmeasurable"},
    {ERROR_DENIED, VARLINK_INTERFACE ".PermissionDenied"},
    {ERROR_LIMIT, VARLINK_INTERFACE ".LimitExceeded"},
};

static void discard_taken(VarlinkReader *reader)
{
    if (reader->start == 0)
        return;
    memmove(reader->buffer, reader->buffer + reader->start, reader->end - reader->start);
    reader->end -= reader->start;
    reader->scanned -= reader->start;
    reader->start = 0;
}

/* Returns the number of bytes that came, or a negative errno. */
static ssize_t receive_more(VarlinkReader *reader)
{
    discard_taken(reader);
    if (reader->capacity - reader->end < MIN_READ_BYTES) {
        reader->capacity = MAX(2 * reader->capacity, MIN_READ_BYTES);
        reader->buffer = xreallocarray(reader->buffer, reader->capacity, 1);
    }
    ssize_t got =
        TEMP_FAILURE_RETRY(read(reader->socket, reader->buffer + reader->end, reader->capacity - reader->end));
    if (got < 0)
        return -errno;
    reader->end += got;
    return got;
}

/* Moves `scanned` to the NUL that ends the next message, or to the end of what has come. */
static bool find_terminator(VarlinkReader *reader)
{
    if (reader->scanned < reader->end)
        reader->scanned += strnlen(reader->buffer + reader->scanned, reader->end - reader->scanned);
    return reader->scanned < reader->end;
}

int varlink_read(VarlinkReader *reader, json_t **ret, Error *error)
{
    while (!find_terminator(reader) && reader->scanned - reader->start <= reader->limit) {
        ssize_t got = receive_more(reader);
        if (got < 0)
            return error_set(error, got, "the connection broke: %s", strerror(-got));
        if (got == 0)
            return reader->end == 0 ? 0 : error_set(error, -EPIPE, "the connection ended within a message");
    }
    size_t length = reader->scanned - reader->start;
    if (length > reader->limit)
        return error_set(error, ERROR_LIMIT, "the message is longer than the limit of %zu bytes", reader->limit);

    json_error_t cause;
    const char *text = reader->buffer + reader->start;
    SCOPED(json_decref)
    json_t *message = reader->parse ? reader->parse(reader->parse_context, text, &cause) : json_loads(text, 0, &cause);
    reader->start = ++reader->scanned;
    if (!json_is_object(message))
        return error_set(error, ERROR_USAGE, "the message is not a JSON object%s%s", message ? "" : ": ", cause.text);
    *ret = STEAL(message);
    return 1;
}

bool varlink_reader_shrink(VarlinkReader *reader, size_t limit)
{
    if (reader->end - reader->start > limit)
        return false;
    discard_taken(reader);
    reader->limit = reader->capacity = limit;
    reader->buffer = xreallocarray(reader->buffer, limit, 1);
    return true;
}

void varlink_reader_done(VarlinkReader *reader)
{
    free(STEAL(reader->buffer));
}

int varlink_write_parts(int socket, struct iovec *parts, size_t count)
{
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = count};
    while (message.msg_iovlen > 0) {
        ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL));
        if (sent < 0)
            return -errno;
        for (; message.msg_iovlen > 0 && (size_t)sent >= message.msg_iov->iov_len; message.msg_iovlen--)
            sent -= message.msg_iov++->iov_len;
        if (message.msg_iovlen > 0) {
            message.msg_iov->iov_base = (char *)message.msg_iov->iov_base + sent;
            message.msg_iov->iov_len -= sent;
        }
    }
    return 0;
}

int varlink_write(int socket, json_t *message)
{
    SCOPED(free) char *text = json_dumps(message, JSON_COMPACT);
    json_decref(message);
    if (!text)
        return -EINVAL;
    return varlink_write_parts(socket, &(struct iovec){.iov_base = text, .iov_len = strlen(text) + 1}, 1);
}

json_t *varlink_error_reply(const Error *error)
{
    const char *name = VARLINK_INTERFACE ".Failed";
    for (size_t i = 0; i < LENGTH_OF(errors); i++)
        if (errors[i].code == error->code)
            name = errors[i].name;
    return json_pack("{ss s{so}}", "error", name, "parameters", "message", json_text(error->message));
}

int varlink_error_code(const char *name)
{
    for (size_t i = 0; i < LENGTH_OF(errors); i++)
        if (text_equal(errors[i].name, name))
            return errors[i].code;
    return -EREMOTEIO;
}

int varlink_address(const char *path, struct sockaddr_un *ret, Error *error)
{
    *ret = (struct sockaddr_un){.sun_family = AF_UNIX};
    size_t length = strlen(path);
    if (length == 0 || length >= sizeof(ret->sun_path))
        return error_set(error, ERROR_USAGE, "the socket's path '%s' must have 1 to %zu bytes", path,
                         sizeof(ret->sun_path) - 1);
    memcpy(ret->sun_path, path, length);
    if (path[0] == '@')
        ret->sun_path[0] = '\0';
    return offsetof(struct sockaddr_un, sun_path) + length;
}

int varlink_connect(const char *path, Error *error)
{
    struct sockaddr_un address;
    int length = varlink_address(path, &address, error);
    if (length < 0)
        return length;
    SCOPED(close) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, length) < 0)
        return error_set(error, -errno, "cannot connect to %s: %m", path);
    return STEAL_FD(fd);
}

int varlink_listen_anywhere(char **ret_address)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    socklen_t size = sizeof(address);
    SCOPED(close) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(sa_family_t)) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, (struct sockaddr *)&address, &size) < 0)
        return -errno;
    *ret_address = xasprintf("@%s", address.sun_path + 1);
    return STEAL_FD(fd);
}

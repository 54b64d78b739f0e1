/* varlink on a stream socket: JSON objects, each ended by a NUL byte. */
#pragma once

#include <sys/uio.h>
#include <sys/un.h>

#include "lib/json.h"

#define VARLINK_INTERFACE "io.pmud"
#define VARLINK_MAX_CALL_BYTES (1 << 20)
#define VARLINK_MAX_REPLY_BYTES (256 << 20)

/* Takes the place of json_loads(), for a reader that can do with less than a whole tree. */
typedef json_t *VarlinkParser(void *context, const char *text, json_error_t *cause);

/* Set the socket and the limit, and leave the rest zero. */
typedef struct {
    int socket;
    size_t limit;
    VarlinkParser *parse; /* Optional. */
    void *parse_context;
    char *buffer;
    size_t start, scanned, end, capacity;
} VarlinkReader;

/* Waits for a message. Returns 1 with it, or 0 if the peer closed the socket between messages. After ERROR_LIMIT it may
 * be called again with a higher limit. */
int varlink_read(VarlinkReader *reader, json_t **ret, Error *error);
/* Lowers the limit and gives memory back, unless more than that has been sent ahead. Returns whether it did. */
bool varlink_reader_shrink(VarlinkReader *reader, size_t limit);
void varlink_reader_done(VarlinkReader *reader);
DEFINE_SCOPED_VALUE(VarlinkReader, varlink_reader_done)

/* Both wait until all is sent, and return 0 or a negative errno. The first takes the message over. */
int varlink_write(int socket, json_t *message);
int varlink_write_parts(int socket, struct iovec *parts, size_t count);

/* The error reply for a code of lib/error.h, and the code for an error's name. */
json_t *varlink_error_reply(const Error *error);
int varlink_error_code(const char *name);

/* Returns the address's length. A path that starts with @ is in the abstract namespace. */
int varlink_address(const char *path, struct sockaddr_un *ret, Error *error);
/* Returns a connected socket. */
int varlink_connect(const char *path, Error *error);
/* Returns a listening socket. The kernel picks a name in the abstract namespace, which leaves no file behind, so check
 * who connects. */
int varlink_listen_anywhere(char **ret_address);

/* Opens what the reader needs of a process, with the caller's rights. It parses only what the kernel writes. */
#pragma once

#include "client/pyreader/protocol.h"
#include "lib/error.h"
#include "lib/scoped.h"

typedef struct {
    ReaderOffer message;
    int fds[OFFER_DESCRIPTORS]; /* -1 while the message has no images. */
} OpenedOffer;

/* `proc` is a descriptor of /proc, and `name` the process's. `ret` is valid even after an error, which is only for a
 * process that looks like Python and may not be read. */
int offer_open(int proc, pid_t pid, const char *name, OpenedOffer *ret, Error *error);
/* False if the socket is full. */
bool offer_send(OpenedOffer *offer, int socket);
void offer_done(OpenedOffer *offer);
DEFINE_SCOPED_VALUE(OpenedOffer, offer_done)

/* Offers a family's processes to the reader as they begin and as they execute programs, and answers its questions. */
#pragma once

#include "client/pyprofiler/family.h"
#include "client/pyprofiler/unread.h"
#include "client/pyreader/protocol.h"

/* Open the family, set the sockets, and leave the rest zero. */
typedef struct {
    ProcessFamily family;
    ReaderSockets sockets;
    UnreadProcesses unread;
    int64_t last_birth_ns;
} ProcessFollower;

/* Looks for new processes, and at those whose turn it is. Returns when to call it next, in monotonic time. */
int64_t follower_check(ProcessFollower *follower);
/* Goes on with that until the socket of messages is shut down, or the reader has ended. */
void follower_run(ProcessFollower *follower);

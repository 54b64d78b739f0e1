/* Lets the private pmuds of one user record into one store at once. A store has one writer, so the first pmud is the
 * host, and each later one is a guest: it passes its listening socket to the host, which then answers its callers too.
 * The host stays until its own caller and the last guest have gone.
 *
 * They meet through the file STORE-private. The host has it locked from before it opens the store until after it has
 * closed it, and it holds the address on which the host takes guests. */
#pragma once

#include "api/server.h"

typedef struct StoreSharing StoreSharing;

/* Returns 0 if this pmud is to open the store. `*ret` is then set, unless the file cannot be made. Returns 1 when it
 * has been a guest for as long as it was needed: until standard input ended, or `signal_fd` was readable. It waits for
 * a host that cannot take guests, as one that is closing or in another container. It closes `listener` as a guest. */
int sharing_join(const char *db, int listener, int signal_fd, StoreSharing **ret, Error *error);

/* From then on the loop takes guests. */
void sharing_serve(StoreSharing *sharing, struct event_base *loop, Server *server);
/* Call it when the host's own caller has gone. If there are guests it returns true, and ends the loop after the last.
 */
bool sharing_linger(StoreSharing *sharing);
/* Call it when the loop has ended. */
void sharing_stop(StoreSharing *sharing);
/* Call it once the store is closed. All of these take NULL. */
void sharing_free(StoreSharing *sharing);

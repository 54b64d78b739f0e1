/* Those behind whom one cgroup waited in one episode. */
#pragma once

#include "lib/array.h"
#include "lib/map.h"
#include "query/waits/reader.h"

/* An episode's time is cut into bins, and so is a while before it. */
#define BINS_BEFORE 8
#define BINS 24

typedef struct {
    WaitCause cause;
    HolderRole role;
    char *key; /* It holds the next two, either of which may be empty. */
    const char *path, *command;
    char *label;
    bool counted;   /* The session counts its cgroup. */
    double seconds; /* In the episode. */
    float bins[BINS];
} WaitHolder;

/* All zero is empty. */
typedef struct {
    ARRAY(WaitHolder *) list;
    Map by_key;
} WaitHolders;

#define MAX_HOLDERS_OF_EPISODE 512

/* `cause` replaces the target's own. `bin_seconds` has the length of each bin so far. */
void wait_holders_add(WaitHolders *holders, const WaitTarget *target, WaitCause cause, size_t bin, double seconds,
                      const double *bin_seconds);
/* Joins short-lived cgroups under their parent, and keeps at most `most` holders, the largest first. */
void wait_holders_rank(WaitHolders *holders, const double *bin_seconds, size_t most);
void wait_holders_done(WaitHolders *holders);

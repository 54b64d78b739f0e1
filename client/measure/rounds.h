/* Runs commands in turns, each round in a new random order, until their comparison is settled or the time is over. */
#pragma once

#include "client/measure/change_limits.h"
#include "client/measure/runner.h"
#include "client/measure/side.h"

#define MAX_COMMANDS 26
/* It looks at the result only from this many on, so that what happens in some runs only has had a chance to. */
#define MIN_ROUNDS 10
#define MAX_ROUNDS 10000

typedef struct {
    const RunRequest *requests; /* They differ only in their commands, names and --prepare. */
    size_t count;
    const ChangeLimits *limits;
    bool is_fixed;       /* It does all the requests' repeats, and heeds neither the result nor the time. */
    int64_t budget_ns;   /* It begins no round that would end later, */
    unsigned min_rounds; /* once it has done this many. */
} RoundsRequest;

uint64_t random_number(void);

/* `ret` has room for a side for each command. Release those afterwards, also after a failure. A command that fails ends
 * the rounds, and its side says so. */
int rounds_run(Client *client, const RoundsRequest *request, Side *ret, Error *error);

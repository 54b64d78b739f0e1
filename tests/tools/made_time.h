/* A clock_ns() that stands still until it is moved, and numbers that repeat for a seed. */
#pragma once

#include <assert.h>

#include "lib/clock.h"

void time_set(int64_t wall_ns, int64_t monotonic_ns);
void time_pass(int64_t ns);
/* As when somebody sets the clock. */
void time_step_wall(int64_t ns);
/* The wall and boot clocks move, and the monotonic one does not. */
void time_suspend(int64_t ns);

/* SplitMix64 */
static inline uint64_t random_next(uint64_t *state)
{
    uint64_t z = *state += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return z ^ z >> 31;
}

static inline uint64_t random_below(uint64_t *state, uint64_t limit)
{
    assert(limit > 0);
    return random_next(state) % limit;
}

/* Divides one cgroup's waits for a CPU into episodes. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    int64_t since_ns, until_ns; /* Of the frames in it. */
    double seconds;             /* Their length. 0 if it has none, and then it counts for nothing. */
} WaitStep;

/* An episode that lost less is not worth a mention. */
#define MIN_EPISODE_SECONDS 0.25

/* `waited` has the seconds of each step. Gives each step the number of its episode, from 1, or 0 for none. Returns the
 * highest number. The steps of an episode need not be consecutive: a surge interrupts the chronic waiting around it. */
size_t episodes_find(const WaitStep *steps, const float *waited, size_t count, uint16_t *numbers);

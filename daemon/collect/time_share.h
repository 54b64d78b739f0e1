/* Times that are a share of the wall clock, such as stalls. */
#pragma once

#include <sys/param.h>

#include "collect/tally.h"

/* How long after its tick a file may be read, without its values being in doubt. */
#define MAX_READ_DELAY_US 250000

/* Takes an interval's part of `*owed_us`. A file is read a little after the tick, so it can show more time than the
 * interval had. That excess happened in the next interval, and is left for it. A larger one cannot be placed. */
static inline Tally time_share_take(uint64_t *owed_us, uint64_t interval_us)
{
    uint64_t taken_us = MIN(*owed_us, interval_us);
    *owed_us -= taken_us;
    bool missing = *owed_us > MAX_READ_DELAY_US;
    if (missing)
        *owed_us = 0;
    return (Tally){.count = taken_us, .value = taken_us, .measured = taken_us > 0, .missing = missing};
}

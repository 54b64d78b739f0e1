/* CPUs are read one after another, so a late reading covers more than its interval, and the next one less. What was
 * counted after the tick is estimated from the interval's rate and left for the next interval. Totals stay exact. */
#pragma once

#include "collect/tally.h"

/* For one counter of a whole CPU or box. All zero at first. */
typedef struct {
    int64_t lag_ns;        /* How much later than usual its last reading was. */
    uint64_t count, value; /* What was left for this interval. */
} ReadLag;

/* `delay_ns` is how long after the tick the reading had ended. With 0, nothing is left for the next interval. */
void read_lag_correct(ReadLag *lag, Tally *tally, int64_t interval_ns, int64_t delay_ns);

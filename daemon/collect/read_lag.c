#include "collect/read_lag.h"

/* A lag below this part of the interval is let be. */
#define NEGLIGIBLE_PARTS 1000

static uint64_t share_of(uint64_t count, uint64_t part_ns, uint64_t whole_ns)
{
    return (unsigned __int128)count * MIN(part_ns, whole_ns) / whole_ns;
}

void read_lag_correct(ReadLag *lag, Tally *tally, int64_t interval_ns, int64_t delay_ns)
{
    ReadLag last = EXCHANGE(*lag, (ReadLag){0});
    if (!tally->measured)
        return;
    /* The enabled time says when the counter was read. It is on another clock, so the delay bounds its drift. */
    int64_t lag_ns = last.lag_ns + (int64_t)tally->enabled_ns - interval_ns;
    lag->lag_ns = MAX(MIN(lag_ns, delay_ns), 0);
    if (lag->lag_ns > interval_ns / NEGLIGIBLE_PARTS && tally->enabled_ns > 0) {
        lag->count = share_of(tally->count, lag->lag_ns, tally->enabled_ns);
        lag->value = share_of(tally->value, lag->lag_ns, tally->enabled_ns);
    }
    tally->count = tally->count - lag->count + last.count;
    tally->value = tally->value - lag->value + last.value;
}

#include "session/kill_quota.h"

#include "lib/array.h"
#include "lib/clock.h"
#include "lib/name_hash.h"

typedef struct {
    int64_t *whole_ns;
    int64_t at_once, period_ns; /* After so many, one in each period. */
} KillRate;

int64_t kill_quota_take(KillQuota *quota, const char *cgroup, const char *command, int64_t now_ns)
{
    const KillRate rates[] = {
        {&quota->cgroups_ns[name_hash(cgroup) % KILL_QUOTA_SLOTS], 100, NS_PER_HOUR},
        {&quota->commands_ns[name_hash(command) % KILL_QUOTA_SLOTS], 200, 30 * NS_PER_MINUTE},
        {&quota->session_ns, 1000, 5 * NS_PER_MINUTE},
    };
    for (const KillRate *rate = rates; rate < rates + LENGTH_OF(rates); rate++) {
        if (*rate->whole_ns - now_ns > (rate->at_once - 1) * rate->period_ns) {
            quota->omitted++;
            return -1;
        }
    }
    for (const KillRate *rate = rates; rate < rates + LENGTH_OF(rates); rate++)
        *rate->whole_ns = MAX(*rate->whole_ns, now_ns) + rate->period_ns;
    return EXCHANGE(quota->omitted, 0);
}

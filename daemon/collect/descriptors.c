#include "collect/descriptors.h"

#include <limits.h>
#include <sys/resource.h>

#include "host/process.h"

/* Kept free for clients, the store and files that are open for a moment. */
#define MIN_SPARE 32
#define MAX_SPARE 4096

static size_t held_back(size_t limit, bool guest)
{
    return MIN(MAX(limit / 8, MIN_SPARE), MAX_SPARE) + (guest ? limit / 4 : 0);
}

int descriptors_require(const CollectSpec *spec, size_t count, Error *error)
{
    struct rlimit limits;
    if (getrlimit(RLIMIT_NOFILE, &limits) < 0)
        return 0;
    bool guest = !user_has_our_rights(spec->owner);
    size_t limit = limits.rlim_cur, in_use = process_own_descriptors(), taken = in_use + held_back(limit, guest);
    if (taken + count <= limit)
        return 0;
    size_t enough = limit;
    while (enough < in_use + count + held_back(enough, guest))
        enough = in_use + count + held_back(enough, guest);
    return error_set(error, ERROR_LIMIT,
                     "the session needs %zu file descriptors, and pmud has %zu left of its limit of %zu%s; raise the "
                     "limit (LimitNOFILE=, ulimit -n) to at least %zu, or count fewer events or targets",
                     count, limit - MIN(taken, limit), limit, guest ? ", as a quarter is kept for root" : "", enough);
}

int descriptors_max_kept(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    return (int)MIN(limit.rlim_cur / 2, INT_MAX);
}

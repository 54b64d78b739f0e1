/* The second pass over a range: behind whom each cgroup waited in each of its episodes. */
#pragma once

#include "lib/cpuset.h"
#include "query/waits/holders.h"
#include "query/waits/levels.h"

typedef struct WaitVictim WaitVictim;

/* A cgroup whose own quota throttled during an episode. */
typedef struct {
    char *path, *label;
    double seconds;
} ThrottlingQuota;

typedef struct {
    WaitVictim *victim;
    uint16_t number; /* Of its episode, or 0 for the whole range. */
    TimeRange range;
    int64_t before_ns;        /* The time before it begins here. */
    int64_t stalled_since_ns; /* If not 0, its pressure shows that its first wait began then. */
    int bin;                  /* Of the present frame, or -1. */

    double bin_seconds[BINS], bin_waits[BINS], bin_runs[BINS];
    double waited_seconds, cause_seconds[WAIT_CAUSE_COUNT];
    bool has_own_time, partial;
    CpuSet cpus;
    WaitHolders holders;
    ARRAY(ThrottlingQuota) quotas;
} WaitAccount;

struct WaitVictim {
    const WaitSeries *series;
    uint16_t *episodes; /* The number of each step's. */
    ARRAY(WaitAccount *) accounts;
    double stall_seconds, wait_seconds; /* Its cgroup's, in the present frame. */
};

typedef struct {
    const WaitLevels *levels;
    ARRAY(WaitAccount *) list; /* Those of whole ranges first, and then the episodes, each the longest wait first. */
    Map victims;               /* By path. */
    size_t omitted;            /* Episodes that there was no room for. */
    MemoryCharge charge;
} WaitAccounts;

/* With filtered levels, each series has an account of the whole range beside those of its episodes. */
int wait_accounts_read(History *history, const WaitLevels *levels, WaitAccounts *ret, Error *error);
void wait_accounts_done(WaitAccounts *accounts);
DEFINE_SCOPED_VALUE(WaitAccounts, wait_accounts_done)

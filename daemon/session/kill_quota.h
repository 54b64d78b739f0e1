/* Bounds how many OOM kills a session puts on its timeline, so that a crash loop cannot fill the store. A kill needs
 * room in three quotas: its cgroup's, its command's, since a container gets a new cgroup each time that it is started,
 * and the session's. The first two are far smaller than the last, so one loop does not hide other kills. */
#pragma once

#include <stdint.h>

#define KILL_QUOTA_SLOTS 256

/* Each time is when that quota will be whole again. Names share slots by their hashes. All zero is new. */
typedef struct {
    int64_t cgroups_ns[KILL_QUOTA_SLOTS], commands_ns[KILL_QUOTA_SLOTS], session_ns;
    int64_t omitted;
} KillQuota;

/* Negative if the kill gets no entry. Otherwise, how many got none since the last that did. The time is monotonic. */
int64_t kill_quota_take(KillQuota *quota, const char *cgroup, const char *command, int64_t now_ns);

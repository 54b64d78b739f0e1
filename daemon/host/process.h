/* Facts about processes, from /proc. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <unistd.h>

/* Root, or the user that pmud runs as: pmud can do nothing for them that they could not do themselves. */
static inline bool user_has_our_rights(uid_t user)
{
    return user == 0 || user == geteuid();
}

/* 1 if the process is wholly this user's, so that the kernel would let the user trace it; 0 if not; -ESRCH if it
 * does not exist. */
int process_belongs_to(pid_t pid, uid_t uid);

/* perf_event_open() takes a thread id, which may be reused at any moment. So call thread_hold() first, open the event,
 * and keep it only if thread_is_held() is still true. Unless `user` is root, the thread must belong to that user both
 * times. Returns a descriptor of the thread's /proc folder, or a negative errno: -ESRCH if there is no such thread for
 * this user. */
int thread_hold(pid_t pid, pid_t thread, uid_t user);
bool thread_is_held(int hold, uid_t user);

typedef struct {
    int64_t cpu_ns, resident_bytes, descriptors;
} ProcessCost;

ProcessCost process_own_cost(void);
size_t process_own_descriptors(void);

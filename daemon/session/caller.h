/* Who is asking. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

typedef struct {
    uid_t uid;
    pid_t pid;
} Caller;

/* Whether a global limit is waived for a user who holds this many. Root is exempt, and every user can always have four,
 * so a few users cannot lock the others out. */
static inline bool caller_is_exempt_from_total(uid_t user, size_t held)
{
    const size_t assured = 4;
    return user == 0 || held < assured;
}

/* The names of the targets of TARGET_WAIT. Such a target is either all that one cgroup's own tasks waited for a CPU,
 * with a column for each cause, or the part of that which they spent behind one holder. */
#pragma once

#include "lib/scoped.h"
#include "proto/terms.h"

/* The store keeps the words for these. */
typedef enum {
    HOLDER_LASTING,
    HOLDER_NEW,   /* Its cgroup was made within the last minute. */
    HOLDER_BELOW, /* It stands for small or short-lived cgroups below the one that is named. */
    HOLDER_ROLE_COUNT,
} HolderRole;

typedef struct {
    const char *victim;
    bool is_total; /* Then the next four are not set. */
    WaitCause cause;
    HolderRole role;
    const char *holder;  /* Empty for the kernel. */
    const char *command; /* Empty for several. */
    char *parsed;        /* Holds the strings of a name that was parsed. */
} WaitName;

char *wait_name_format(const WaitName *name);
/* False if it has a word that a later release added. */
bool wait_name_parse(const char *text, WaitName *ret);
void wait_name_done(WaitName *name);
DEFINE_SCOPED_VALUE(WaitName, wait_name_done)

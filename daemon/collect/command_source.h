/* One run of a measured command, from its exec to its exit. */
#pragma once

#include "collect/source.h"

/* The last columns of a command's layout. */
typedef enum {
    USAGE_WALL_CLOCK,
    USAGE_USER_TIME,
    USAGE_SYSTEM_TIME,
    USAGE_MAXRSS,
    USAGE_COUNT,
} UsageColumn;

/* What the command's parent learns when it has waited for it. */
typedef struct {
    int64_t wall_ns, user_ns, system_ns, maxrss_bytes;
    bool setuid;
    bool outlived;     /* Some of its children are still running. */
    bool incomplete;   /* It is one of several runs, and did not do their work. */
    const char *label; /* Optional. A command that was never read while it ran has no other. */
} CommandUsage;

/* Whether the plan's events are counted for the command itself, for want of another target. */
static inline bool spec_counts_command(const CollectSpec *spec)
{
    return spec->command && !spec_has_cpus(spec) && !spec_has_cgroups(spec) && spec->pids.count == 0;
}

/* `held` has yet to exec. Its target is named after `series`. */
int command_source_new(SourceContext *context, pid_t held, pid_t series, Source **ret, Error *error);
/* Makes the next read the last. The usage must live until then. */
void command_source_end(Source *source, const CommandUsage *usage);

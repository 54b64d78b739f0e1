/* The values that pmud measures without perf events, mostly from files in /proc and the cgroup tree. Users name them as
 * they do events. */
#pragma once

#include "model/kinds.h"

/* Columns come in this order. The store keeps only the names. */
typedef enum {
    VALUE_PSI_CPU_SOME,
    VALUE_PSI_CPU_FULL,
    VALUE_PSI_MEMORY_SOME,
    VALUE_PSI_MEMORY_FULL,
    VALUE_PSI_IO_SOME,
    VALUE_PSI_IO_FULL,
    VALUE_CPU_THROTTLED,
    VALUE_CPU_THROTTLED_OWN,
    VALUE_MEMORY_CURRENT,
    VALUE_IO_READ,
    VALUE_IO_WRITE,
    VALUE_CPU_OWN,
    VALUE_CPU_BUSY,
    VALUE_CPU_KERNEL,
    VALUE_CPU_STEAL,
    VALUE_CPU_IRQ,
    VALUE_DISK_READ,
    VALUE_DISK_WRITE,
    VALUE_DISK_OPS,
    VALUE_DISK_BUSY,
    VALUE_DISK_WAIT,
    VALUE_MEMORY_RSS,
    VALUE_PROCESS_EXECS,
    VALUE_PROCESS_FORKS,
    VALUE_OOM_KILLS,
    VALUE_SWAP_IN,
    VALUE_SWAP_OUT,
    VALUE_MEMORY_AVAILABLE,
    VALUE_SWAP_USED,
    VALUE_NET_RECEIVED,
    VALUE_NET_SENT,
    VALUE_NET_DROPPED,
    VALUE_CPU_WAIT,            /* The waits stay last: see columns_give_up_waits(). */
    VALUE_CPU_WAIT_NEIGHBOURS, /* From here, one for each WaitCause. */
    VALUE_CPU_WAIT_SELF,
    VALUE_CPU_WAIT_QUOTA,
    VALUE_CPU_WAIT_KERNEL,
    VALUE_CPU_WAIT_STEAL,
    VALUE_CPU_WAIT_UNATTRIBUTED,
    VALUE_CPU_WAITS_1MS,
    VALUE_CPU_WAITS_10MS,
    VALUE_CPU_WAITS_100MS,
    VALUE_COUNT,
} ValueId;

typedef struct {
    const char *name;
    const char *unit;
    KindSet kinds; /* Those that measure it. What CPUs have is summed into the machine's rows without its bit. */
    const char *description;
    bool gauge;          /* It is a level, where other values are counts that add up over time. */
    bool pressure;       /* It is a time of stalling, which is never summed across targets. */
    bool on_request;     /* A session has it only if the user or a metric names it. */
    bool with_processes; /* A session has it if it records processes, or names it. */
    bool with_cgroups;   /* Only a session that counts cgroups can have it, whatever its kinds. */
} ValueInfo;

extern const ValueInfo value_infos[VALUE_COUNT];

/* A ValueId, or -1. */
int value_find(const char *name);

static inline bool value_is_of(const ValueInfo *value, TargetKind kind)
{
    return (value->kinds & KIND_BIT(kind)) != 0;
}

static inline ValueId value_of_wait_cause(WaitCause cause)
{
    return VALUE_CPU_WAIT_NEIGHBOURS + cause;
}

/* The narrowest scope of the machine that has it, or if none has, the scope of the first kind that has. */
Scope value_scope(const ValueInfo *value);

/* What hook.bpf.c reads of the kernel's tasks and cgroups.
 *
 * Its programs get pointers whose types the verifier knows, so they read the kernel's fields with plain loads. That is
 * faster than bpf_probe_read_kernel(), which lockdown=confidentiality also forbids. The daemon supplies the fields'
 * offsets: CO-RE would have libbpf hold two copies of the kernel's BTF, more than all the daemon's memory. */
#pragma once

#include "hook_state.bpf.h"

#define FIELD(Type, object, offset) (*(Type *)((char *)(object) + settings.offsets.offset))
#define HAS_FIELD(offset) (settings.offsets.offset != NO_FIELD)

#define PF_KTHREAD 0x00200000
#define TASK_RUNNING 0

static __always_inline __u64 cgroup_id(void *cgroup)
{
    void *node = cgroup ? FIELD(void *, cgroup, cgroup_node) : NULL;
    return node ? FIELD(__u64, node, node_id) : HOOK_NOBODY;
}

static __always_inline __u64 css_set_cgroup_id(void *css_set)
{
    return css_set ? cgroup_id(FIELD(void *, css_set, css_set_cgroup)) : HOOK_NOBODY;
}

/* The kernel sets this bit for perf, and counts the migration when the task next gets a CPU. */
static __always_inline bool has_migrated(void *task)
{
    __u32 bit = settings.offsets.task_migrated_bit;
    return *((__u8 *)task + bit / 8) >> (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? 7 - bit % 8 : bit % 8) & 1;
}

static __always_inline __u32 task_uid(void *task)
{
    void *cred = FIELD(void *, task, task_cred);
    return cred ? FIELD(__u32, cred, cred_uid) : 0;
}

static __always_inline __u32 task_parent_pid(void *task)
{
    void *parent = FIELD(void *, task, task_parent);
    return parent ? FIELD(__u32, parent, task_tgid) : 0;
}

static __always_inline void read_task_io(void *task, __u64 *read_bytes, __u64 *written_bytes)
{
    if (!HAS_FIELD(io_read))
        return;
    char *io = (char *)task + settings.offsets.task_io;
    *read_bytes = FIELD(__u64, io, io_read);
    *written_bytes = FIELD(__u64, io, io_written);
}

/* A process has the name and the start of its first thread. */
static __always_inline void read_process(void *task, HookOwner *owner)
{
    void *leader = FIELD(void *, task, task_leader);
    if (!leader)
        return;
    owner->pid = FIELD(__u32, task, task_tgid);
    owner->start_ns = FIELD(__u64, leader, task_start);
    owner->name[0] = FIELD(__u64, leader, task_name);
    owner->name[1] = FIELD(__u64, (char *)leader + sizeof(__u64), task_name);
}

static __always_inline bool is_kernel_thread(void *task)
{
    return (FIELD(__u32, task, task_flags) & PF_KTHREAD) != 0;
}

static __always_inline bool is_runnable(void *task)
{
    return FIELD(__u32, task, task_state) == TASK_RUNNING;
}

#define SCHED_INFO(task, offset) FIELD(__u64, (char *)(task) + settings.offsets.task_sched_info, offset)

/* How often it has got a CPU. */
static __always_inline __u32 task_arrivals(void *task)
{
    return SCHED_INFO(task, info_arrivals);
}

/* The fair queue of the task's group on its CPU. Tasks of the other classes have one too. */
static __always_inline void *task_queue(void *task)
{
    return FIELD(void *, (char *)task + settings.offsets.task_entity, entity_queue);
}

static __always_inline __u32 task_queue_cpu(void *task)
{
    void *queue = task_queue(task), *rq = queue ? FIELD(void *, queue, queue_rq) : NULL;
    return rq ? FIELD(__u32, rq, rq_cpu) : settings.cpus;
}

/* Running totals, whose growth tells what delayed a task. */
typedef struct {
    __u64 now_ns; /* The run queue's clock, by which the kernel times waits too. */
    __u64 stolen_ns;
    /* For how long any quota has throttled the task's queue, and the time on the same clock. Before Linux 6.6 that is
     * the clock of load tracking, which runs slower when the CPU does. */
    __u64 throttled_ns, reference_ns;
    bool throttled;
} QueueClocks;

static __always_inline void read_throttling(void *queue, void *rq, QueueClocks *clocks)
{
    clocks->throttled = FIELD(__u32, queue, queue_throttles) != 0;
    if (HAS_FIELD(queue_throttled_ns)) {
        __u64 began_ns = clocks->throttled ? FIELD(__u64, queue, queue_throttled_at) : 0;
        clocks->reference_ns = clocks->now_ns;
        clocks->throttled_ns = FIELD(__u64, queue, queue_throttled_ns) + (began_ns ? clocks->now_ns - began_ns : 0);
        return;
    }
    clocks->reference_ns = FIELD(__u64, rq, rq_pelt_clock) - FIELD(__u64, rq, rq_lost_idle);
    clocks->throttled_ns = FIELD(__u64, queue, queue_pelt_throttled_ns);
    if (clocks->throttled)
        clocks->throttled_ns += clocks->reference_ns - FIELD(__u64, queue, queue_pelt_throttled_at);
}

static __always_inline bool read_queue_clocks(void *task, QueueClocks *clocks)
{
    void *queue = task_queue(task), *rq = queue ? FIELD(void *, queue, queue_rq) : NULL;
    if (!rq)
        return false;
    *clocks = (QueueClocks){.now_ns = FIELD(__u64, rq, rq_clock)};
    if (HAS_FIELD(rq_stolen))
        clocks->stolen_ns = FIELD(__u64, rq, rq_stolen);
    else if (HAS_FIELD(rq_stolen_at_tick))
        clocks->stolen_ns = FIELD(__u64, rq, rq_stolen_at_tick);
    if (HAS_FIELD(queue_throttles))
        read_throttling(queue, rq, clocks);
    return true;
}

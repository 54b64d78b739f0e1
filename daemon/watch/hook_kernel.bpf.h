/* What hook.bpf.c reads of the kernel's tasks and cgroups.
 *
 * Its programs get pointers whose types the verifier knows, so they read the kernel's fields with plain loads. That is
 * faster than bpf_probe_read_kernel(), which lockdown=confidentiality also forbids. The daemon supplies the fields'
 * offsets: CO-RE would have libbpf hold two copies of the kernel's BTF, more than all the daemon's memory. */
#pragma once

#include "hook_state.bpf.h"

#define FIELD(Type, object, offset) (*(Type *)((char *)(object) + settings.offsets.offset))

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
    if (settings.offsets.io_read == NO_FIELD)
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

/* The maps of hook.bpf.c, and what it keeps for each CPU. */
#pragma once

#include <linux/bpf.h>
#include <linux/errno.h>
#include <stdbool.h>

#include <bpf/bpf_helpers.h>

#include "hook_shared.h"

#define INDEX_BITS 12
#define INDEX_SIZE (1 << INDEX_BITS)
#define READINGS 256

_Static_assert(INDEX_SIZE >= 2 * HOOK_MAX_SLOTS, "the index must stay half empty");
_Static_assert(READINGS >= HOOK_MAX_COUNTER_WORDS, "every counter word needs a reading");

const volatile HookSettings settings = {0};

typedef struct CpuState {
    HookOwner owner; /* Everything since the last charge belongs to it. */
    __u64 since_ns;  /* The time of that charge. */
    /* What the owner has done since then. */
    __u64 read_bytes, written_bytes;
    __u32 switches, execs, forks, end;

    __u64 task;    /* The task that was last seen to get this CPU. */
    __u64 css_set; /* Its set of cgroups. */
    /* Its totals when it was last looked at. */
    __u64 major_faults, read_before, written_before;

    __u32 idle_switches; /* Since the table was last handed over. */
    __u32 cpu, table, used, flags;
    bool busy;            /* A charge is under way with interrupts on, and they must leave the table alone. */
    bool read_occasional; /* The next charge must read those counters too. */
    HookLayout layout;
    __u64 readings[READINGS];
    /* From an owner's hash to its slot. It is never cleared: an entry counts only if its slot points back at it. */
    __u16 index[INDEX_SIZE];
} CpuState;

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(CpuState));
} cpu_states SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(HookTotals));
} totals SEC(".maps");

/* The daemon sizes the next three. */
struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(int));
} counters SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(HookBlock));
} blocks SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} notices SEC(".maps");

/* By pid. The daemon looks here for a process that has gone before it could look in /proc. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 4096);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(HookExecutable));
} executables SEC(".maps");

/* The processes whose OOM kill has been reported. Each of their threads exits by itself. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 1024);
    __uint(key_size, sizeof(HookOwner));
    __uint(value_size, sizeof(__u32));
} oom_victims SEC(".maps");

static __always_inline void *only_entry(void *map)
{
    __u32 key = 0;
    return bpf_map_lookup_elem(map, &key);
}

static __always_inline CpuState *counting_state(void)
{
    CpuState *state = only_entry(&cpu_states);
    return state && state->layout.counting ? state : NULL;
}

static __always_inline void set_busy(CpuState *state, bool busy)
{
    asm volatile("" ::: "memory");
    state->busy = busy;
    asm volatile("" ::: "memory");
}

static __always_inline void notify(void *notice, __u64 size)
{
    HookTotals *all = only_entry(&totals);
    if (bpf_ringbuf_output(&notices, notice, size, 0) != 0 && all)
        __sync_fetch_and_add(&all->notices_lost, 1);
}

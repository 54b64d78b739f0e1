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
#define HISTORY_LEVELS 4
#define HISTORY_SLICES 128

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

_Static_assert(INDEX_SIZE >= 2 * HOOK_MAX_SLOTS, "the index must stay half empty");
_Static_assert(READINGS >= HOOK_MAX_COUNTER_WORDS, "every counter word needs a reading");

const volatile HookSettings settings = {0};

typedef struct CpuState {
    HookOwner owner; /* Everything since the last charge belongs to it. */
    __u64 since_ns;  /* The time of that charge. */
    /* What the owner has done since then. */
    __u64 wait_ns, read_bytes, written_bytes;
    __u32 switches, execs, forks, end;

    __u64 task;    /* The task that was last seen to get this CPU. */
    __u64 css_set; /* Its set of cgroups. */
    /* Its totals when it was last looked at. */
    __u64 major_faults, read_before, written_before;

    __u32 idle_switches;    /* Since the table was last handed over. */
    __u64 waited_before_ns; /* CpuHistory.waited_ns at that time. */
    __u32 cpu, table, used, waits_used, flags;
    bool busy;            /* A charge is under way with interrupts on, and they must leave the table alone. */
    bool read_occasional; /* The next charge must read those counters too. */
    HookLayout layout;
    __u64 readings[READINGS];
    /* From an owner's hash to its slot. It is never cleared: an entry counts only if its slot points back at it. */
    __u16 index[INDEX_SIZE];
    __u16 wait_index[INDEX_SIZE]; /* The same for the table of waits. */
} CpuState;

typedef struct {
    __u64 end_ns;
    HookHolder holder;
} CpuSlice;

/* hook_history.bpf.h describes it. */
typedef struct CpuHistory {
    __u64 waited_ns;    /* The running total of all waits on this CPU. */
    __u64 throttled_ns; /* When a task of a throttled queue last left it. */
    __u32 heads[HISTORY_LEVELS];
    CpuSlice slices[HISTORY_LEVELS][HISTORY_SLICES];
} CpuHistory;

/* When a task began to wait. A thread whose place another one has taken has no mark. */
typedef struct {
    __u64 since_ns; /* Of the present leg. */
    __u32 thread, arrivals;
    __u32 earlier_legs;      /* Their length, on other CPUs' queues. */
    __u32 throttled, stolen; /* These and the next are the QueueClocks at the start of the first leg. */
    union {
        __u32 reference;
        __u32 delay; /* In later legs: the kernel's total of the task's waits before this leg. */
    };
} WaitMark;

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

/* The daemon sizes the next six. */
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
} blocks SEC(".maps"), wait_blocks SEC(".maps");

/* By CPU. A task's migration is seen on whichever CPU moves it, so this is no per-CPU map. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(CpuHistory));
} histories SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(WaitMark));
} marks SEC(".maps");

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

/* What the BPF program and the daemon agree on. Every type has one layout on all 64-bit machines. */
#pragma once

#include <linux/types.h>

/* A slot holds what one cgroup did on one CPU since that CPU's table was last handed over. These are its words. */
enum {
    SLOT_CGROUP,
    SLOT_PLACE, /* Where the CPU's index has this slot. */
    SLOT_RUN_NS,
    SLOT_SWITCHES,
    SLOT_COUNTERS, /* From here on, the growth of the counters that the CPU's HookLayout lists. */
};

/* The owner of a CPU that idles. The kernel has the idle task in the root cgroup, but idle time is nobody's use. Its
 * slot has only switches. */
#define HOOK_NOBODY 0

#define HOOK_MAX_COUNTER_WORDS (256 - SLOT_COUNTERS)
#define HOOK_MAX_SLOTS 4096
#define HOOK_BLOCK_WORDS 512

/* Slots are a power of two long, so none spans two blocks. */
typedef struct HookBlock {
    __u64 words[HOOK_BLOCK_WORDS];
} HookBlock;

/* Each CPU fills one table while the daemon reads its other one. The tables of all CPUs are interleaved by block, so
 * that the daemon maps only as much memory as the fullest one uses. */
static inline __u32 hook_block_number(__u32 cpus, __u32 cpu, __u32 table, __u32 word)
{
    return (word / HOOK_BLOCK_WORDS * cpus + cpu) * 2 + table;
}

/* Which counters one CPU reads, and how its tables are divided. */
typedef struct {
    __u32 counter_words;
    __u32 slot_shift; /* A slot has 1 << slot_shift words. */
    __u32 slots;
    __u32 counting;
    /* Bitmaps over the counter words. A word that is in `counts` has a descriptor in the map `counters`. If it is in
     * `times` too, the two words after it are that counter's enabled and running times. */
    __u64 counts[4], times[4];
    /* Over the first 64 words: the counters that can grow only when a task has migrated or has had a major fault. */
    __u64 occasional;
} HookLayout;

/* The daemon runs this on a CPU. It charges the running task, and hands the CPU's table over. */
typedef struct {
    __u64 change_layout; /* Whether the next table has this layout. */
    HookLayout layout;
} HookCommand;

_Static_assert(sizeof(HookCommand) <= 96, "the kernel passes a raw tracepoint's program at most 12 words");

/* A command's result: how many slots are used, and these flags. */
enum {
    HOOK_RESULT_SLOTS = 0xffff,
    HOOK_RESULT_SECOND_TABLE = 1 << 16,
    HOOK_RESULT_OVERFLOWED = 1 << 17,
    HOOK_RESULT_READ_FAILED = 1 << 18,
    HOOK_RESULT_NEW_READ_FAILED = 1 << 19, /* In the first reading of the new layout. */
    HOOK_RESULT_BUSY = 1 << 20,            /* It interrupted a charge, and did nothing. */
};

/* Running totals, in memory that the daemon maps. */
typedef struct {
    __u64 notices_lost;
    __u64 hotplug_steps;
} HookTotals;

/* Where this kernel keeps what the program reads, in bytes from the start of each struct. */
typedef struct {
    __u32 task_pid, task_cgroups, task_major_faults, css_set_cgroup;
    __u32 task_migrated_bit; /* In bits. */
    __u32 cgroup_node, cgroup_root, cgroup_state, root_hierarchy;
    __u32 state_parent, state_cgroup;
    __u32 node_id, node_name;
} KernelOffsets;

/* Fixed before the program is loaded. The verifier sees constants, and so passes over calls that cannot be reached. */
typedef struct {
    KernelOffsets offsets;
    __u32 cpus;
    __u32 reads_times; /* The kernel allows bpf_perf_event_read_value(). */
    __u32 reads_names; /* It allows bpf_probe_read_kernel_str(). */
} HookSettings;

enum {
    HOOK_NOTICE_MADE,
    HOOK_NOTICE_REMOVED,
    HOOK_NOTICE_TABLE_FILLING,
    HOOK_NOTICE_WOKEN, /* A task of the cgroup woke while the CPU's table was in use. */
};

/* It ends after the name's NUL, or before the name if it has none. */
typedef struct {
    __u32 kind, cpu;
    __u64 cgroup, parent;
    char name[256];
} HookNotice;

/* What the BPF program and the daemon agree on. Every type has one layout on all 64-bit machines. */
#pragma once

#include <linux/types.h>

/* The cgroup of a CPU that idles. The kernel has the idle task in the root cgroup, but idle time is nobody's use. Its
 * slot has only switches, and the waits of all tasks on that CPU. */
#define HOOK_NOBODY 0

#define HOOK_NAME_BYTES 16

/* Whom a CPU's time is charged to. With a pid of 0 it is a cgroup as a whole, and the start and name are 0 too. */
typedef struct HookOwner {
    __u64 cgroup;
    __u64 start_ns; /* Since boot. It tells a process from an earlier one with its number. */
    __u64 name[HOOK_NAME_BYTES / 8];
    __u32 pid;
    /* These belong to a slot, which has no other room for them. */
    __u32 place : 12;    /* Where the CPU's index has the slot. */
    __u32 described : 1; /* Its `parent` and `uid` are set. */
    __u32 end : 19;      /* HOOK_END_*. */
} HookOwner;

/* How a process ended: 0 until it has, and then these flags beside the status that wait() gives. */
enum {
    HOOK_END_STATUS = 0xffff,
    HOOK_END_EXITED = 1 << 16,
    HOOK_END_OOM_KILLED = 1 << 17,
    HOOK_END_UNSEEN = 1 << 18, /* Only the daemon sets this: the process is gone, with an unknown status. */
};

/* What one owner did on one CPU since that CPU's table was last handed over. In the table, the growth of the counters
 * that the CPU's HookLayout lists comes after it. */
typedef struct {
    HookOwner owner;
    __u64 run_ns, wait_ns, switches, read_bytes, written_bytes;
    __u64 charged_ns; /* The monotonic time of the last charge. */
    __u32 execs, forks;
    __u32 parent, uid;
} HookSlot;

#define SLOT_COUNTERS (sizeof(HookSlot) / sizeof(__u64))
#define HOOK_MIN_SLOT_SHIFT 4
#define HOOK_MAX_COUNTER_WORDS (256 - SLOT_COUNTERS)
#define HOOK_MAX_SLOTS 2048
#define HOOK_BLOCK_WORDS 512

/* What a task waited for, or what else a HookWait counts. */
enum {
    HOOK_WAIT_UNKNOWN, /* Never in a table. */
    HOOK_WAIT_TASK,    /* Only this and the next have a cgroup and a name. */
    HOOK_WAIT_KERNEL_THREAD,
    HOOK_WAIT_IDLE, /* The CPU had yet to leave its idle task. */
    HOOK_WAIT_QUOTA,
    HOOK_WAIT_STEAL,
    /* These count waits, each in the last one that it fits. */
    HOOK_WAITS_OVER_1MS,
    HOOK_WAITS_OVER_10MS,
    HOOK_WAITS_OVER_100MS,
};

typedef struct HookHolder {
    __u64 kind;
    __u64 cgroup;
    __u64 name[HOOK_NAME_BYTES / 8];
} HookHolder;

/* For how long one cgroup's own tasks waited behind one holder. Each CPU has two tables of these, beside those of
 * slots. */
typedef struct {
    __u64 victim;
    HookHolder holder;
    __u64 amount; /* Nanoseconds, or a count. */
    __u64 place;  /* Where the CPU's index has it. */
} HookWait;

#define HOOK_WAIT_WORDS 8

_Static_assert(sizeof(HookWait) <= HOOK_WAIT_WORDS * sizeof(__u64), "a wait must fit its place");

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

enum {
    HOOK_COUNTS_NOTHING,
    HOOK_COUNTS_CGROUPS,
    HOOK_COUNTS_PROCESSES,
};

/* Which counters one CPU reads, and how its tables are divided. */
typedef struct {
    __u32 counter_words;
    __u32 slot_shift; /* A slot has 1 << slot_shift words. */
    __u32 slots;
    __u32 counting; /* HOOK_COUNTS_*. */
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

/* A command's result: how many slots and waits are used, and these flags. */
enum {
    HOOK_RESULT_SLOTS = 0xfff,
    HOOK_RESULT_WAITS_SHIFT = 12,
    HOOK_RESULT_WAITS = 0xfff << HOOK_RESULT_WAITS_SHIFT,
    HOOK_RESULT_SECOND_TABLE = 1 << 24,
    HOOK_RESULT_OVERFLOWED = 1 << 25,
    HOOK_RESULT_READ_FAILED = 1 << 26,
    HOOK_RESULT_NEW_READ_FAILED = 1 << 27, /* In the first reading of the new layout. */
    HOOK_RESULT_BUSY = 1 << 28,            /* It interrupted a charge, and did nothing. */
};

/* Running totals, in memory that the daemon maps. */
typedef struct {
    __u64 notices_lost;
    __u64 hotplug_steps;
} HookTotals;

#define NO_FIELD 0xffffffff

/* Where this kernel keeps what the program reads, in bytes from the start of each struct. */
typedef struct {
    __u32 task_pid, task_cgroups, task_major_faults, css_set_cgroup;
    __u32 task_migrated_bit; /* In bits. */
    __u32 task_tgid, task_leader, task_start, task_name, task_parent, task_cred, task_signal, task_exit_code;
    __u32 task_io, io_read, io_written; /* The last two are NO_FIELD if the kernel does not account tasks' I/O. */
    __u32 cred_uid, signal_live, signal_oom_mm, binprm_filename;
    __u32 cgroup_node, cgroup_root, cgroup_state, root_hierarchy;
    __u32 state_parent, state_cgroup;
    __u32 node_id, node_name;

    /* For waits. Any of these may be NO_FIELD. */
    __u32 task_state, task_flags, task_sched_info, info_arrivals, info_arrived, info_queued, info_delay;
    __u32 task_entity, entity_queue, queue_rq, rq_clock, rq_cpu;
    __u32 queue_throttles, queue_throttled_at, queue_throttled_ns;
    __u32 queue_pelt_throttled_at, queue_pelt_throttled_ns, rq_pelt_clock, rq_lost_idle;
    __u32 rq_stolen, rq_stolen_at_tick;
} KernelOffsets;

/* Fixed before the program is loaded. The verifier sees constants, and so passes over calls that cannot be reached. */
typedef struct {
    KernelOffsets offsets;
    __u32 cpus;
    __u32 reads_times; /* The kernel allows bpf_perf_event_read_value(). */
    __u32 reads_names; /* It allows bpf_probe_read_kernel_str(). */
    __u32 counts_waits;
    __u32 waits, marks; /* The sizes of a table of waits, and of the map `marks`, which is a power of two. */
} HookSettings;

enum {
    HOOK_NOTICE_MADE,
    HOOK_NOTICE_REMOVED,
    HOOK_NOTICE_TABLE_FILLING,
    HOOK_NOTICE_WOKEN, /* A task of the cgroup woke while the CPU's table was in use. */
    HOOK_NOTICE_OOM_KILL,
};

/* It ends after the name's NUL, or before the name if it has none. The name is of a new cgroup or of a killed process.
 */
typedef struct {
    __u32 kind, cpu;
    __u64 cgroup;
    __u64 parent;   /* Of a new cgroup. */
    __u32 pid, uid; /* Of a killed process. */
    char name[256];
} HookNotice;

/* The file that a process last executed, as it named that file. */
typedef struct {
    __u64 start_ns;
    char path[248];
} HookExecutable;

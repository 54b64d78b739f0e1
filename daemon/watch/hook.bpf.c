/* The scheduler hook. Whenever a CPU passes from one cgroup to another, it charges the cgroup that had the CPU with the
 * time, the context switches and the growth of the CPU's counters since the last such change.
 *
 * Programs in "typed/" sections get pointers whose types the verifier knows, so they read the kernel's fields with
 * plain loads. That is faster than bpf_probe_read_kernel(), which lockdown=confidentiality also forbids. The daemon
 * supplies the fields' offsets: CO-RE would have libbpf hold two copies of the kernel's BTF, more than all the daemon's
 * memory. */
#include <linux/bpf.h>
#include <linux/errno.h>
#include <stdbool.h>

#include <bpf/bpf_helpers.h>

#include "hook_shared.h"

#define INDEX_BITS 13
#define INDEX_SIZE (1 << INDEX_BITS)
#define INDEX_PROBES 8
#define MIN_ERROR ((__u64)-4095)
#define READINGS 256
#define UNKNOWN_FAULTS ((__u64)-1)

_Static_assert(INDEX_SIZE >= 2 * HOOK_MAX_SLOTS, "the index must stay half empty");
_Static_assert(READINGS >= HOOK_MAX_COUNTER_WORDS, "every counter word needs a reading");

/* The kernel lets only programs that say this read counters. */
char license_terms[] SEC("license") = "Dual MIT/GPL";

const volatile HookSettings settings = {0};

#define FIELD(Type, object, offset) (*(Type *)((char *)(object) + settings.offsets.offset))

typedef struct CpuState {
    __u64 owner;         /* The cgroup that everything since the last charge belongs to. */
    __u64 task;          /* The task that was last seen to get this CPU. */
    __u64 css_set;       /* Its set of cgroups, or 0 if that is not known. */
    __u64 since_ns;      /* The time of the last charge. */
    __u64 major_faults;  /* Those that `task` had had when it got this CPU. */
    __u32 switches;      /* Since the last charge. */
    __u32 idle_switches; /* Since the table was last handed over. */
    __u32 cpu, table, used, flags;
    bool busy;            /* A charge is under way with interrupts on, and they must leave the table alone. */
    bool read_occasional; /* The next charge must read those counters too. */
    HookLayout layout;
    __u64 readings[READINGS];
    /* From a cgroup's hash to its slot. It is never cleared: an entry counts only if its slot points back at it. */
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

static __always_inline __u64 cgroup_id(void *cgroup)
{
    void *node = cgroup ? FIELD(void *, cgroup, cgroup_node) : NULL;
    return node ? FIELD(__u64, node, node_id) : HOOK_NOBODY;
}

static __always_inline __u64 css_set_cgroup_id(void *css_set)
{
    return css_set ? cgroup_id(FIELD(void *, css_set, css_set_cgroup)) : HOOK_NOBODY;
}

static __always_inline __u64 current_owner(void)
{
    return (__u32)bpf_get_current_pid_tgid() == 0 ? HOOK_NOBODY : bpf_get_current_cgroup_id();
}

static __always_inline HookBlock *block_at(const CpuState *state, __u32 word)
{
    __u32 number = hook_block_number(settings.cpus, state->cpu, state->table, word);
    return bpf_map_lookup_elem(&blocks, &number);
}

static __always_inline __u64 *word_at(HookBlock *block, __u32 word)
{
    return &block->words[word % HOOK_BLOCK_WORDS];
}

/* The functions that are not static are global to the verifier too. It checks each of them once, and not for every way
 * of reaching it, but then takes any pointer that they are given for one that may be NULL. The structs that they
 * point to need tags, or Linux 6.1 takes them for the program's context. */

/* Returns the new slot's first word, or -1. */
__noinline int add_slot(CpuState *state, __u64 cgroup, __u32 place)
{
    if (!state)
        return -1;
    __u32 start = state->used << state->layout.slot_shift;
    HookBlock *block = state->used < state->layout.slots ? block_at(state, start) : NULL;
    if (!block) {
        state->flags |= HOOK_RESULT_OVERFLOWED;
        return -1;
    }
    for (__u32 word = 0; word < SLOT_COUNTERS + HOOK_MAX_COUNTER_WORDS; word++) {
        if (word >= SLOT_COUNTERS + state->layout.counter_words)
            break;
        *word_at(block, start + word) = 0;
    }
    *word_at(block, start + SLOT_CGROUP) = cgroup;
    *word_at(block, start + SLOT_PLACE) = place;
    state->index[place % INDEX_SIZE] = state->used;
    state->used++;
    if (state->used == state->layout.slots / 2) {
        __u32 notice[] = {HOOK_NOTICE_TABLE_FILLING, state->cpu};
        bpf_ringbuf_output(&notices, notice, sizeof(notice), 0);
    }
    return start;
}

static __always_inline __u32 first_place(__u64 cgroup)
{
    return cgroup * 0x9e3779b97f4a7c15ULL >> (64 - INDEX_BITS);
}

/* Returns the first word of the cgroup's slot, or -1. A cgroup that finds no room in the index gets a further slot. */
__noinline int search_slot(CpuState *state, __u64 cgroup)
{
    if (!state)
        return -1;
    __u32 place = 0;
    for (int probe = 0; probe < INDEX_PROBES; probe++) {
        place = (first_place(cgroup) + probe) % INDEX_SIZE;
        __u32 slot = state->index[place], start = slot << state->layout.slot_shift;
        HookBlock *block = slot < state->used ? block_at(state, start) : NULL;
        if (!block || *word_at(block, start + SLOT_PLACE) != place)
            break;
        if (*word_at(block, start + SLOT_CGROUP) == cgroup)
            return start;
    }
    return add_slot(state, cgroup, place);
}

/* The same. The usual case is inline, since a return is dear under the kernel's defences against speculation. */
static __always_inline int find_slot(CpuState *state, __u64 cgroup)
{
    __u32 slot = state->index[first_place(cgroup) % INDEX_SIZE], start = slot << state->layout.slot_shift;
    HookBlock *block = slot < state->used ? block_at(state, start) : NULL;
    return block && *word_at(block, start + SLOT_CGROUP) == cgroup ? (int)start : search_slot(state, cgroup);
}

static __always_inline bool has_bit(const __u64 *bitmap, __u32 bit)
{
    return bitmap[bit / 64 % 4] >> bit % 64 & 1;
}

static __always_inline void book(CpuState *state, HookBlock *block, __u32 start, __u32 word, __u64 reading)
{
    __u64 *last = &state->readings[word % READINGS];
    if (block)
        *word_at(block, start + SLOT_COUNTERS + word) += reading - *last;
    *last = reading;
}

/* Adds a counter's growth to the slot. With no block, the growth is dropped. */
__noinline int read_counter(CpuState *state, HookBlock *block, __u32 start, __u32 word)
{
    if (!state)
        return 0;
    __u64 key = (state->cpu * HOOK_MAX_COUNTER_WORDS + word) & BPF_F_INDEX_MASK;
    __u64 result;
    if (settings.reads_times && has_bit(state->layout.times, word)) {
        struct bpf_perf_event_value value;
        result = bpf_perf_event_read_value(&counters, key, &value, sizeof(value));
        if (result == 0) {
            book(state, block, start, word, value.counter);
            book(state, block, start, word + 1, value.enabled);
            book(state, block, start, word + 2, value.running);
        }
    } else {
        result = bpf_perf_event_read(&counters, key);
        if (result < MIN_ERROR)
            book(state, block, start, word, result);
    }
    /* A counter is missing if it was given up while this CPU was offline. */
    if (result >= MIN_ERROR && result != (__u64)-ENOENT)
        state->flags |= HOOK_RESULT_READ_FAILED;
    return 0;
}

__noinline int charge_owner(CpuState *state)
{
    if (!state)
        return 0;
    __u64 now_ns = bpf_ktime_get_ns();
    int start = state->owner == HOOK_NOBODY ? -1 : find_slot(state, state->owner);
    HookBlock *block = start < 0 ? NULL : block_at(state, start);
    if (block) {
        *word_at(block, start + SLOT_RUN_NS) += now_ns - state->since_ns;
        *word_at(block, start + SLOT_SWITCHES) += state->switches;
    }
    if (state->owner == HOOK_NOBODY)
        state->idle_switches += state->switches;
    state->since_ns = now_ns;
    state->switches = 0;
    __u64 skipped = state->read_occasional ? 0 : state->layout.occasional;
    for (__u32 word = 0; word < HOOK_MAX_COUNTER_WORDS; word++, skipped >>= 1) {
        if (word >= state->layout.counter_words)
            break;
        if (has_bit(state->layout.counts, word) && !(skipped & 1))
            read_counter(state, block, start, word);
    }
    state->read_occasional = false;
    return 0;
}

static __always_inline void change_owner(CpuState *state, __u64 cgroup)
{
    if (cgroup == state->owner)
        return;
    charge_owner(state);
    state->owner = cgroup;
}

/* Nothing is known of the task that left, or of the one that came. */
static __always_inline void note_unseen_arrival(CpuState *state, __u64 running)
{
    state->task = running;
    state->css_set = 0;
    state->major_faults = UNKNOWN_FAULTS;
    state->read_occasional = true;
}

/* If another task is running than the one that was last seen to arrive, the kernel skipped on_switch(). When that was
 * is not known, so the time goes to the running task. */
static __always_inline void check_task(CpuState *state, __u64 running)
{
    if (state->task == running)
        return;
    state->owner = current_owner();
    note_unseen_arrival(state, running);
}

/* The kernel sets this bit for perf, and counts the migration when the task next gets a CPU. */
static __always_inline bool has_migrated(void *task)
{
    __u32 bit = settings.offsets.task_migrated_bit;
    return *((__u8 *)task + bit / 8) >> (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? 7 - bit % 8 : bit % 8) & 1;
}

static __always_inline void switch_owner(CpuState *state, void *next)
{
    void *css_set = FIELD(__u32, next, task_pid) == 0 ? NULL : FIELD(void *, next, task_cgroups);
    if (css_set && (__u64)css_set == state->css_set)
        return;
    state->css_set = (__u64)css_set;
    change_owner(state, css_set_cgroup_id(css_set));
}

/* As perf does, it counts a switch for the task that leaves the CPU. */
SEC("typed/sched_switch")
int on_switch(__u64 *arguments)
{
    void *previous = (void *)arguments[1], *next = (void *)arguments[2];
    CpuState *state = counting_state();
    if (!state || !previous || !next)
        return 0;
    check_task(state, (__u64)previous);
    state->task = (__u64)next;
    state->switches++;
    state->read_occasional |= FIELD(__u64, previous, task_major_faults) != state->major_faults;
    switch_owner(state, next);
    state->major_faults = FIELD(__u64, next, task_major_faults);
    state->read_occasional |= has_migrated(next);
    return 0;
}

/* Some kernels skip on_switch() now and then. sched_exit_tp runs in the incoming task, so charge the previous cgroup
 * here. */
SEC("raw_tp")
int on_arrival(void *context __attribute__((unused)))
{
    CpuState *state = counting_state();
    __u64 running = bpf_get_current_task();
    if (!state || state->task == running)
        return 0;
    set_busy(state, true);
    note_unseen_arrival(state, running);
    state->switches++;
    change_owner(state, current_owner());
    set_busy(state, false);
    return 0;
}

/* Gives the task's cgroup a slot, so that the daemon reads its pressure even if the task never gets a CPU. */
static __always_inline int mark_runnable(void *task)
{
    CpuState *state = counting_state();
    void *css_set = task ? FIELD(void *, task, task_cgroups) : NULL;
    if (!state || (__u64)css_set == state->css_set)
        return 0;
    __u64 cgroup = css_set_cgroup_id(css_set);
    if (state->busy) {
        struct {
            __u32 kind, cpu;
            __u64 cgroup;
        } notice = {HOOK_NOTICE_WOKEN, state->cpu, cgroup};
        bpf_ringbuf_output(&notices, &notice, sizeof(notice), 0);
    } else {
        find_slot(state, cgroup);
    }
    return 0;
}

SEC("typed/sched_wakeup")
int on_wakeup(__u64 *arguments)
{
    return mark_runnable((void *)arguments[0]);
}

SEC("typed/sched_wakeup_new")
int on_first_wakeup(__u64 *arguments)
{
    return mark_runnable((void *)arguments[0]);
}

/* Moving a running task to another cgroup is no switch. What it did until then stays with its old cgroup. */
static __always_inline int check_cgroup(void)
{
    CpuState *state = counting_state();
    if (!state || state->busy)
        return 0;
    check_task(state, bpf_get_current_task());
    state->css_set = 0;
    __u64 owner = current_owner();
    state->read_occasional |= owner != state->owner;
    change_owner(state, owner);
    return 0;
}

/* This runs on the mover's CPU. */
SEC("typed/cgroup_attach_task")
int on_move(__u64 *arguments)
{
    check_cgroup();
    return mark_runnable((void *)arguments[2]);
}

/* The kernel interrupts the CPU on which a moved task is running. */
SEC("raw_tp")
int on_interrupt(void *context __attribute__((unused)))
{
    return check_cgroup();
}

static __always_inline void book_idle_switches(CpuState *state)
{
    int start = state->idle_switches > 0 ? search_slot(state, HOOK_NOBODY) : -1;
    HookBlock *block = start < 0 ? NULL : block_at(state, start);
    if (block)
        *word_at(block, start + SLOT_SWITCHES) += state->idle_switches;
    state->idle_switches = 0;
}

SEC("raw_tp")
int on_command(HookCommand *command)
{
    CpuState *state = only_entry(&cpu_states);
    if (!state)
        return HOOK_RESULT_READ_FAILED;
    if (state->busy)
        return HOOK_RESULT_BUSY;
    set_busy(state, true);
    state->cpu = bpf_get_smp_processor_id();
    check_task(state, bpf_get_current_task());
    state->read_occasional = true;
    if (state->layout.counting) {
        charge_owner(state);
        book_idle_switches(state);
    }
    int result = state->used | state->flags | (state->table ? HOOK_RESULT_SECOND_TABLE : 0);
    state->table = !state->table;
    state->used = 0;
    state->flags = 0;

    if (command->change_layout) {
        state->layout = command->layout;
        /* This takes the first reading of each counter. */
        state->owner = HOOK_NOBODY;
        state->read_occasional = true;
        charge_owner(state);
        if (state->flags & HOOK_RESULT_READ_FAILED)
            result |= HOOK_RESULT_NEW_READ_FAILED;
        state->flags = 0;
    }
    state->owner = current_owner();
    state->css_set = 0;
    set_busy(state, false);
    return result;
}

/* A CPU's counters stop for good when it goes offline, however briefly. */
SEC("raw_tp")
int on_hotplug(void *context __attribute__((unused)))
{
    HookTotals *all = only_entry(&totals);
    if (all)
        __sync_fetch_and_add(&all->hotplug_steps, 1);
    return 0;
}

static __always_inline int announce(__u32 kind, void *cgroup)
{
    void *root = cgroup ? FIELD(void *, cgroup, cgroup_root) : NULL;
    if (!root || FIELD(__u32, root, root_hierarchy) != 0)
        return 0; /* It is in a v1 hierarchy. */

    void *parent_state = FIELD(void *, (char *)cgroup + settings.offsets.cgroup_state, state_parent);
    void *parent = parent_state ? FIELD(void *, parent_state, state_cgroup) : NULL;
    HookNotice notice = {.kind = kind, .cgroup = cgroup_id(cgroup), .parent = cgroup_id(parent)};
    __u64 size = __builtin_offsetof(HookNotice, name);
    void *node = FIELD(void *, cgroup, cgroup_node);
    if (kind == HOOK_NOTICE_MADE && settings.reads_names && node) {
        long length = bpf_probe_read_kernel_str(notice.name, sizeof(notice.name), FIELD(void *, node, node_name));
        size += ((length - 1) & (sizeof(notice.name) - 1)) + 1;
    }
    notify(&notice, size);
    return 0;
}

SEC("typed/cgroup_mkdir")
int on_mkdir(__u64 *arguments)
{
    return announce(HOOK_NOTICE_MADE, (void *)arguments[0]);
}

SEC("typed/cgroup_rmdir")
int on_rmdir(__u64 *arguments)
{
    return announce(HOOK_NOTICE_REMOVED, (void *)arguments[0]);
}

/* A CPU's table of slots, and how its owner is charged.
 *
 * The functions that are not static are global to the verifier too. It checks each of them once, and not for every way
 * of reaching it, but then takes any pointer that they are given for one that may be NULL. The structs that they
 * point to need tags, or Linux 6.1 takes them for the program's context. */
#pragma once

#include "hook_state.bpf.h"

#define INDEX_PROBES 8
/* Loops over a slot's words take this many at a time. The verifier follows every round of a loop, for every program. */
#define STRIDE (1 << HOOK_MIN_SLOT_SHIFT)
#define MIN_ERROR ((__u64)-4095)

_Static_assert(sizeof(HookSlot) <= sizeof(__u64) << HOOK_MIN_SLOT_SHIFT, "the shortest slot must hold a HookSlot");

static __always_inline HookBlock *block_at(const CpuState *state, __u32 word)
{
    __u32 number = hook_block_number(settings.cpus, state->cpu, state->table, word);
    return bpf_map_lookup_elem(&blocks, &number);
}

static __always_inline __u64 *word_at(HookBlock *block, __u32 word)
{
    return &block->words[word % HOOK_BLOCK_WORDS];
}

/* The mask changes nothing. It shows the verifier that the slot lies within the block. */
static __always_inline HookSlot *slot_in(HookBlock *block, __u32 start)
{
    return (HookSlot *)&block->words[start & (HOOK_BLOCK_WORDS - (1 << HOOK_MIN_SLOT_SHIFT))];
}

static __always_inline HookSlot *slot_at(const CpuState *state, int start)
{
    HookBlock *block = start < 0 ? NULL : block_at(state, start);
    return block ? slot_in(block, start) : NULL;
}

static __always_inline bool is_same_owner(const HookOwner *a, const HookOwner *b)
{
    return ((a->cgroup ^ b->cgroup) | (a->pid ^ b->pid) | (a->start_ns ^ b->start_ns) | (a->name[0] ^ b->name[0]) |
            (a->name[1] ^ b->name[1])) == 0;
}

static __always_inline void announce_filling(const CpuState *state)
{
    __u32 notice[] = {HOOK_NOTICE_TABLE_FILLING, state->cpu};
    bpf_ringbuf_output(&notices, notice, sizeof(notice), 0);
}

/* Returns the new slot's first word, or -1. The last quarter of the table is kept for cgroups as a whole, so that no
 * flood of processes can cost a cgroup its counts. */
__noinline int add_slot(CpuState *state, const HookOwner *owner, __u32 place)
{
    if (!state || !owner || (owner->pid != 0 && state->used >= state->layout.slots / 4 * 3))
        return -1;
    __u32 start = state->used << state->layout.slot_shift;
    HookBlock *block = state->used < state->layout.slots ? block_at(state, start) : NULL;
    if (!block) {
        state->flags |= HOOK_RESULT_OVERFLOWED;
        return -1;
    }
    for (__u32 word = 0; word < SLOT_COUNTERS + HOOK_MAX_COUNTER_WORDS; word += STRIDE) {
        if (word >= SLOT_COUNTERS + state->layout.counter_words)
            break;
        __builtin_memset(slot_in(block, start + word), 0, STRIDE * sizeof(__u64));
    }
    HookSlot *slot = slot_in(block, start);
    slot->owner = *owner;
    slot->owner.place = place;
    state->index[place % INDEX_SIZE] = state->used;
    state->used++;
    if (state->used == state->layout.slots / 8 * 3)
        announce_filling(state);
    return start;
}

static __always_inline __u32 hash_place(__u64 key)
{
    return key * 0x9e3779b97f4a7c15ULL >> (64 - INDEX_BITS);
}

static __always_inline __u32 first_place(const HookOwner *owner)
{
    return hash_place(owner->cgroup + ((__u64)owner->pid << 20) + owner->name[0] * 31 + owner->name[1]);
}

static __always_inline int start_at_place(const CpuState *state, __u32 place)
{
    __u32 number = state->index[place % INDEX_SIZE];
    return number < state->used ? (int)(number << state->layout.slot_shift) : -1;
}

/* Returns the first word of the owner's slot, or -1. An owner that finds no room in the index gets a further slot. */
__noinline int search_slot(CpuState *state, const HookOwner *owner)
{
    if (!state || !owner)
        return -1;
    __u32 first = first_place(owner), place = first;
    for (int probe = 0; probe < INDEX_PROBES; probe++) {
        place = (first + probe) % INDEX_SIZE;
        int start = start_at_place(state, place);
        const HookSlot *slot = slot_at(state, start);
        if (!slot || slot->owner.place != place)
            break;
        if (is_same_owner(&slot->owner, owner))
            return start;
    }
    return add_slot(state, owner, place);
}

/* The same. The usual case is inline, since a return is dear under the kernel's defences against speculation. */
static __always_inline int find_slot(CpuState *state, const HookOwner *owner)
{
    int start = start_at_place(state, first_place(owner));
    const HookSlot *slot = slot_at(state, start);
    return slot && is_same_owner(&slot->owner, owner) ? start : search_slot(state, owner);
}

static __always_inline int find_cgroup_slot(CpuState *state, __u64 cgroup)
{
    HookOwner whole = {.cgroup = cgroup};
    return find_slot(state, &whole);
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

static __always_inline void read_stride(CpuState *state, HookBlock *block, __u32 start, __u32 first)
{
    __u64 due = state->layout.counts[first / 64 % 4];
    if (first < 64 && !state->read_occasional)
        due &= ~state->layout.occasional;
    due = due >> first % 64 & ((1 << STRIDE) - 1);
#pragma nounroll
    for (__u32 i = 0; i < STRIDE && due != 0; i++, due >>= 1)
        if (due & 1)
            read_counter(state, block, start, first + i);
}

__noinline int read_later_stride(CpuState *state, HookBlock *block, __u32 start, __u32 first)
{
    if (state)
        read_stride(state, block, start, first);
    return 0;
}

static __always_inline void move_to_slot(CpuState *state, HookSlot *slot, __u64 now_ns)
{
    slot->run_ns += now_ns - state->since_ns;
    slot->charged_ns = now_ns;
    slot->wait_ns += state->wait_ns;
    slot->switches += state->switches;
    slot->read_bytes += state->read_bytes;
    slot->written_bytes += state->written_bytes;
    slot->execs += state->execs;
    slot->forks += state->forks;
    slot->owner.end |= state->end;
}

/* Returns the first word of the slot that it charged, or -1. */
static __always_inline int charge_owner_inline(CpuState *state)
{
    __u64 now_ns = bpf_ktime_get_ns();
    int start = -1;
    if (state->owner.cgroup == HOOK_NOBODY)
        state->idle_switches += state->switches;
    else
        start = find_slot(state, &state->owner);
    if (start < 0 && state->owner.pid != 0)
        start = find_cgroup_slot(state, state->owner.cgroup);
    HookBlock *block = start < 0 ? NULL : block_at(state, start);
    if (block)
        move_to_slot(state, slot_in(block, start), now_ns);
    state->since_ns = now_ns;
    state->wait_ns = state->read_bytes = state->written_bytes = 0;
    state->switches = state->execs = state->forks = state->end = 0;

    read_stride(state, block, start, 0);
    for (__u32 word = STRIDE; word < HOOK_MAX_COUNTER_WORDS; word += STRIDE) {
        if (word >= state->layout.counter_words)
            break;
        read_later_stride(state, block, start, word);
    }
    state->read_occasional = false;
    return start;
}

/* The same for all but the switch itself, so that the verifier has less to follow. */
__noinline int charge_owner(CpuState *state)
{
    return state ? charge_owner_inline(state) : -1;
}

static __always_inline void book_cpu_totals(CpuState *state, const CpuHistory *history)
{
    __u64 waited_ns = history->waited_ns;
    HookSlot *slot = slot_at(state, find_cgroup_slot(state, HOOK_NOBODY));
    if (slot) {
        slot->switches += state->idle_switches;
        slot->wait_ns += waited_ns - state->waited_before_ns;
    }
    state->waited_before_ns = waited_ns;
    state->idle_switches = 0;
}

/* How long each task waits for a CPU, and behind whom.
 *
 * A task is marked when it becomes runnable, and its wait is booked when it gets a CPU. If it is moved to another CPU's
 * queue meanwhile, the leg that it spent on the old one is booked then. The kernel's own `last_queued` stands in for a
 * mark that is missing. It cannot replace the marks: a migration clears it before the hook runs, and from Linux 6.12 it
 * can include the sleep of a task whose dequeueing was delayed.
 *
 * The time for which a quota throttled the task's queue, and that which the hypervisor stole, come off a leg first.
 * The rest is taken to be its end, and is shared out among those who held the CPU then. The latest slices are walked
 * one by one. If there are too many, the earlier part is sampled at evenly spaced times. Both are limited in proportion
 * to the wait's length, so a CPU that switches quickly does not pay for it at every switch. What the hook books to
 * nobody, the daemon calls unattributed. */
#pragma once

#include "hook_history.bpf.h"
#include "hook_table.bpf.h"

#define MIN_WALKED_SLICES 4
#define MAX_WALKED_SLICES 64
#define NS_PER_WALKED_SLICE 250000
#define MAX_SAMPLES 16
#define NS_PER_SAMPLE 1000000
#define LONG_WAIT_NS 1000000
/* Marks keep their clocks in these units, modulo 2^32. */
#define MARK_SHIFT 10

_Static_assert(MAX_WALKED_SLICES < HISTORY_SLICES, "a walk needs the slice before its last one too");

/* The table of waits. */

static __always_inline HookWait *wait_at(const CpuState *state, __u32 number)
{
    __u32 word = number * HOOK_WAIT_WORDS;
    __u32 block_number = hook_block_number(settings.cpus, state->cpu, state->table, word);
    HookBlock *block = bpf_map_lookup_elem(&wait_blocks, &block_number);
    return block ? (HookWait *)&block->words[word & (HOOK_BLOCK_WORDS - HOOK_WAIT_WORDS)] : NULL;
}

static __always_inline HookWait *wait_at_place(const CpuState *state, __u32 place)
{
    __u32 number = state->wait_index[place % INDEX_SIZE];
    return number < state->waits_used ? wait_at(state, number) : NULL;
}

static __always_inline __u32 first_wait_place(__u64 victim, const HookHolder *holder)
{
    return hash_place((victim << 32) + (holder->cgroup << 4) + holder->kind + holder->name[0] * 31 + holder->name[1]);
}

static __always_inline bool is_wait_of(const HookWait *wait, __u64 victim, const HookHolder *holder)
{
    return ((wait->victim ^ victim) | (wait->holder.cgroup ^ holder->cgroup) | (wait->holder.kind ^ holder->kind) |
            (wait->holder.name[0] ^ holder->name[0]) | (wait->holder.name[1] ^ holder->name[1])) == 0;
}

/* The last eighth of the table is kept for the kinds that name no task, since there are few of those. */
__noinline int add_wait_entry(CpuState *state, __u64 victim, const HookHolder *holder, __u64 amount, __u32 place)
{
    if (!state || !holder || (holder->cgroup != HOOK_NOBODY && state->waits_used >= settings.waits / 8 * 7))
        return 0;
    HookWait *wait = state->waits_used < settings.waits ? wait_at(state, state->waits_used) : NULL;
    if (!wait) {
        state->flags |= HOOK_RESULT_OVERFLOWED;
        return 0;
    }
    *wait = (HookWait){.victim = victim, .holder = *holder, .amount = amount, .place = place};
    state->wait_index[place % INDEX_SIZE] = state->waits_used;
    state->waits_used++;
    if (state->waits_used == settings.waits / 8 * 5)
        announce_filling(state);
    return 0;
}

__noinline int add_to_wait(CpuState *state, __u64 victim, const HookHolder *holder, __u64 amount)
{
    if (!state || !holder || holder->kind == HOOK_WAIT_UNKNOWN || amount == 0)
        return 0;
    __u32 first = first_wait_place(victim, holder), place = first;
    for (int probe = 0; probe < INDEX_PROBES; probe++) {
        place = (first + probe) % INDEX_SIZE;
        HookWait *wait = wait_at_place(state, place);
        if (!wait || wait->place != place)
            break;
        if (is_wait_of(wait, victim, holder)) {
            wait->amount += amount;
            return 0;
        }
    }
    return add_wait_entry(state, victim, holder, amount, place);
}

static __always_inline void add_to_wait_of_kind(CpuState *state, __u64 victim, __u64 kind, __u64 amount)
{
    HookHolder nobody = {.kind = kind};
    add_to_wait(state, victim, &nobody, amount);
}

/* Sharing a leg out. */

/* The part of a leg that is yet to be booked. */
typedef struct WaitLeg {
    __u64 victim, since_ns, until_ns;
    __u64 throttled_ns, stolen_ns;
} WaitLeg;

__noinline int book_slice(CpuState *state, CpuHistory *history, WaitLeg *leg, __u32 number)
{
    if (!history || !leg)
        return 0;
    __u64 from_ns = MAX(slice_at(history, 0, number - 1)->end_ns, leg->since_ns);
    if (from_ns >= leg->until_ns)
        return 0;
    add_to_wait(state, leg->victim, &slice_at(history, 0, number)->holder, leg->until_ns - from_ns);
    leg->until_ns = from_ns;
    return 0;
}

__noinline int book_sample(CpuState *state, CpuHistory *history, __u64 victim, __u64 time_ns, __u64 weight_ns)
{
    const HookHolder *holder = history ? holder_at(history, time_ns) : NULL;
    return holder ? add_to_wait(state, victim, holder, weight_ns) : 0;
}

__noinline int sample_leg(CpuState *state, CpuHistory *history, const WaitLeg *leg)
{
    if (!leg)
        return 0;
    __u64 length_ns = leg->until_ns - leg->since_ns;
    __u64 count = MIN(length_ns / NS_PER_SAMPLE + 1, MAX_SAMPLES), each_ns = length_ns / count;
    /* A random offset, or the samples would favour some place in the scheduler's rotation. */
    __u64 time_ns = leg->since_ns + (each_ns * (bpf_get_prandom_u32() >> 16) >> 16);
#pragma nounroll
    for (__u32 i = 0; i < MAX_SAMPLES && time_ns < leg->since_ns + count * each_ns; i++, time_ns += each_ns)
        book_sample(state, history, leg->victim, time_ns, each_ns);
    return 0;
}

__noinline int walk_leg(CpuState *state, CpuHistory *history, WaitLeg *leg)
{
    if (!history || !leg)
        return 0;
    __u64 allowed_ns = leg->until_ns - leg->since_ns + MIN_WALKED_SLICES * NS_PER_WALKED_SLICE;
#pragma nounroll
    for (__u32 i = 0; i < MAX_WALKED_SLICES; i++) {
        if (leg->until_ns <= leg->since_ns)
            return 0;
        if ((__u64)i * NS_PER_WALKED_SLICE > allowed_ns)
            break;
        book_slice(state, history, leg, history->heads[0] - i);
    }
    return sample_leg(state, history, leg);
}

__noinline int book_leg(CpuState *state, CpuHistory *history, WaitLeg *leg)
{
    if (!leg)
        return 0;
    __u64 throttled_ns = MIN(leg->throttled_ns, leg->until_ns - leg->since_ns);
    leg->since_ns += throttled_ns;
    __u64 stolen_ns = MIN(leg->stolen_ns, leg->until_ns - leg->since_ns);
    leg->since_ns += stolen_ns;
    if (throttled_ns > 0)
        add_to_wait_of_kind(state, leg->victim, HOOK_WAIT_QUOTA, throttled_ns);
    if (stolen_ns > 0)
        add_to_wait_of_kind(state, leg->victim, HOOK_WAIT_STEAL, stolen_ns);
    return walk_leg(state, history, leg);
}

/* The usual leg lies within the present slice, and has an entry already. Returns whether this one was booked so. */
static __always_inline bool book_simple_leg(CpuState *state, CpuHistory *history, const WaitLeg *leg)
{
    if ((leg->throttled_ns | leg->stolen_ns) != 0 ||
        slice_at(history, 0, history->heads[0] - 1)->end_ns > leg->since_ns)
        return false;
    const HookHolder *holder = &present_slice(history)->holder;
    HookWait *wait = wait_at_place(state, first_wait_place(leg->victim, holder));
    if (!wait || !is_wait_of(wait, leg->victim, holder))
        return false;
    wait->amount += leg->until_ns - leg->since_ns;
    return true;
}

/* Marks. */

/* An odd factor keeps neighbouring numbers apart, both in the table and in cache lines. */
static __always_inline WaitMark *mark_place(__u32 thread)
{
    __u32 place = thread * 0x9e3779b1U & (settings.marks - 1);
    return bpf_map_lookup_elem(&marks, &place);
}

/* `arrivals` is how often the task had got a CPU when the wait began. */
static __always_inline WaitMark *find_mark(void *task, __u32 arrivals)
{
    __u32 thread = FIELD(__u32, task, task_pid);
    WaitMark *mark = mark_place(thread);
    return mark && mark->thread == thread && mark->arrivals == arrivals ? mark : NULL;
}

static __always_inline void mark_waiting(void *task, const QueueClocks *clocks)
{
    __u32 thread = FIELD(__u32, task, task_pid);
    WaitMark *mark = mark_place(thread);
    if (!mark)
        return;
    mark->since_ns = clocks->now_ns;
    mark->thread = thread;
    mark->arrivals = task_arrivals(task);
    mark->earlier_legs = 0;
    mark->throttled = clocks->throttled_ns >> MARK_SHIFT;
    mark->reference = clocks->reference_ns >> MARK_SHIFT;
    mark->stolen = clocks->stolen_ns >> MARK_SHIFT;
}

static __always_inline void measure_delays(const WaitMark *mark, const QueueClocks *clocks, WaitLeg *leg)
{
    __u64 throttled = (__u32)((clocks->throttled_ns >> MARK_SHIFT) - mark->throttled);
    if (throttled > 0) {
        __u64 elapsed = (__u32)((clocks->reference_ns >> MARK_SHIFT) - mark->reference);
        leg->throttled_ns = ((leg->until_ns - leg->since_ns) >> MARK_SHIFT) * throttled / MAX(elapsed, 1) << MARK_SHIFT;
    }
    leg->stolen_ns = (__u64)(__u32)((clocks->stolen_ns >> MARK_SHIFT) - mark->stolen) << MARK_SHIFT;
}

/* Books the leg that ends now, and returns its length. `mark` may be NULL, and `queued_ns` 0 if it is not known. */
static __always_inline __u64 end_leg(CpuState *state, CpuHistory *history, __u64 victim, const WaitMark *mark,
                                     __u64 queued_ns, const QueueClocks *clocks)
{
    bool moved = mark && mark->earlier_legs != 0;
    __u64 since_ns = mark && !(moved && queued_ns != 0) ? mark->since_ns : queued_ns;
    WaitLeg leg = {.victim = victim, .since_ns = MAX(since_ns, queued_ns), .until_ns = clocks->now_ns};
    if (since_ns == 0 || leg.since_ns >= leg.until_ns)
        return 0;
    history->waited_ns += leg.until_ns - since_ns;
    if (mark && !moved && queued_ns <= since_ns)
        measure_delays(mark, clocks, &leg);
    else if (history->throttled_ns >= leg.since_ns)
        return leg.until_ns - since_ns; /* It may have been throttled, and there is no telling for how long. */
    if (!book_simple_leg(state, history, &leg))
        book_leg(state, history, &leg);
    return clocks->now_ns - since_ns;
}

/* For the task that gets the CPU, which the state's owner must be by now. */
static __always_inline void end_wait(CpuState *state, CpuHistory *history, WaitMark *mark, __u64 queued_ns,
                                     const QueueClocks *clocks)
{
    __u64 wait_ns = end_leg(state, history, state->owner.cgroup, mark, queued_ns, clocks);
    state->wait_ns += wait_ns;
    if (mark) {
        wait_ns += (__u64)mark->earlier_legs << MARK_SHIFT;
        mark->thread = 0;
    }
    if (wait_ns > LONG_WAIT_NS)
        add_to_wait_of_kind(state, state->owner.cgroup,
                            HOOK_WAITS_OVER_1MS + (wait_ns > 10 * LONG_WAIT_NS) + (wait_ns > 100 * LONG_WAIT_NS), 1);
}

/* For a task that leaves a queue without having run. Returns the leg's length. */
static __always_inline __u64 end_earlier_leg(CpuState *state, __u64 victim, void *task)
{
    WaitMark *mark = find_mark(task, task_arrivals(task));
    QueueClocks clocks;
    CpuHistory *history = mark && read_queue_clocks(task, &clocks) ? history_of(task_queue_cpu(task)) : NULL;
    if (!history)
        return 0;
    /* The time that an earlier move took is no wait. The kernel has just added this leg to its total. */
    __u32 delay = SCHED_INFO(task, info_delay) >> MARK_SHIFT;
    __u64 queued_ns = mark->earlier_legs ? clocks.now_ns - ((__u64)(__u32)(delay - mark->delay) << MARK_SHIFT) : 0;
    __u64 wait_ns = end_leg(state, history, victim, mark, queued_ns, &clocks);
    mark->since_ns = clocks.now_ns;
    mark->delay = delay;
    mark->earlier_legs += (wait_ns >> MARK_SHIFT) + 1;
    return wait_ns;
}

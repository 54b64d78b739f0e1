/* Who has held a CPU lately.
 *
 * Level 0 of a history has the latest slices, a slice being one task's stay on the CPU. A CPU that switches often goes
 * through those in under a millisecond, and a wait can last seconds. So each further level has a grid of times, and
 * keeps only the slices that contain a point of it. It thus samples the CPU at a fixed rate, however often that
 * switches, and the last level reaches back at least half a minute.
 *
 * Times are those of the CPU's run queue, whose lock guards the history. */
#pragma once

#include "hook_kernel.bpf.h"

/* In bits of nanoseconds: a quarter of a millisecond, then 8 ms, then 268 ms. */
#define FIRST_GRID_SHIFT 18
#define GRID_SHIFT_STEP 5
#define STILL_RUNNING (~0ULL >> 1)

static __always_inline CpuHistory *history_of(__u32 cpu)
{
    return bpf_map_lookup_elem(&histories, &cpu);
}

/* Slices are numbered from the start of time, and the latest of a level has the number in `heads`. */
static __always_inline CpuSlice *slice_at(CpuHistory *history, __u32 level, __u32 number)
{
    return &history->slices[level % HISTORY_LEVELS][number % HISTORY_SLICES];
}

static __always_inline CpuSlice *present_slice(CpuHistory *history)
{
    return slice_at(history, 0, history->heads[0]);
}

static __always_inline void read_holder(void *task, const HookOwner *owner, HookHolder *holder)
{
    HookOwner process = {.name = {owner->name[0], owner->name[1]}};
    if (owner->cgroup != HOOK_NOBODY && owner->pid == 0)
        read_process(task, &process);
    holder->cgroup = owner->cgroup;
    holder->name[0] = process.name[0];
    holder->name[1] = process.name[1];
    if (owner->cgroup == HOOK_NOBODY)
        holder->kind = HOOK_WAIT_IDLE;
    else
        holder->kind = is_kernel_thread(task) ? HOOK_WAIT_KERNEL_THREAD : HOOK_WAIT_TASK;
}

/* In the further levels, a slice ends at the last point of the grid that it contains. */
static __always_inline void sample_slice(CpuHistory *history, const CpuSlice *slice, __u64 start_ns)
{
    for (__u32 level = 1; level < HISTORY_LEVELS; level++) {
        __u32 shift = FIRST_GRID_SHIFT + (level - 1) * GRID_SHIFT_STEP;
        if ((start_ns ^ slice->end_ns) >> shift == 0)
            return;
        CpuSlice *sample = slice_at(history, level, ++history->heads[level]);
        sample->holder = slice->holder;
        sample->end_ns = slice->end_ns >> shift << shift;
    }
}

static __always_inline void begin_slice(CpuHistory *history, __u64 now_ns, void *task, const HookOwner *owner)
{
    __u32 head = history->heads[0];
    CpuSlice *ended = slice_at(history, 0, head), *begun = slice_at(history, 0, head + 1);
    ended->end_ns = now_ns;
    sample_slice(history, ended, slice_at(history, 0, head - 1)->end_ns);
    begun->end_ns = STILL_RUNNING;
    read_holder(task, owner, &begun->holder);
    history->heads[0] = head + 1;
}

/* For a time in which the hook did not count. */
static __always_inline void interrupt_history(CpuHistory *history)
{
    *present_slice(history) = (CpuSlice){.end_ns = STILL_RUNNING, .holder.kind = HOOK_WAIT_UNKNOWN};
}

/* Finds the first slice of a level that ends after this time. The level's oldest must not. */
__noinline int search_history(CpuHistory *history, __u32 level, __u64 time_ns)
{
    if (!history)
        return 0;
    __u32 before = history->heads[level % HISTORY_LEVELS] + 1;
    for (__u32 step = HISTORY_SLICES / 2; step > 0; step /= 2) {
        /* Without a branch, so that the verifier has one path to follow. */
        __u64 is_later = (time_ns - slice_at(history, level, before + step)->end_ns) >> 63;
        before += step & (is_later - 1);
    }
    return (int)before + 1;
}

/* Who held the CPU at this time, or at the next point of the finest grid that reaches back to it. NULL if none does. */
static __always_inline const HookHolder *holder_at(CpuHistory *history, __u64 time_ns)
{
    const CpuSlice *earliest_later = NULL;
    for (__u32 level = 0; level < HISTORY_LEVELS; level++) {
        __u32 head = history->heads[level];
        const CpuSlice *oldest = slice_at(history, level, head + 1);
        if (oldest->end_ns > time_ns)
            earliest_later = oldest;
        else if (slice_at(history, level, head)->end_ns > time_ns)
            return &slice_at(history, level, search_history(history, level, time_ns))->holder;
        else
            return earliest_later ? &earliest_later->holder : NULL;
    }
    return NULL;
}

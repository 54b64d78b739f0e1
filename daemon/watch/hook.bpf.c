/* The scheduler hook. Whenever a CPU passes from one owner to another, it charges the one that had the CPU with the
 * time, the context switches and the growth of the CPU's counters since the last such change. An owner is a cgroup, or
 * if a session wants processes, one process under one name in one cgroup. It also books how long each task waited
 * for the CPU, and behind whom. */
#include "hook_wait.bpf.h"

#define SIGKILL_STATUS 9

/* The kernel lets only programs that say this read counters. */
char license_terms[] SEC("license") = "Dual MIT/GPL";

static __always_inline bool counts_processes(const CpuState *state)
{
    return state->layout.counting == HOOK_COUNTS_PROCESSES;
}

/* NULL for the idle task. */
static __always_inline void *css_set_of(void *task)
{
    return FIELD(__u32, task, task_pid) == 0 ? NULL : FIELD(void *, task, task_cgroups);
}

static __always_inline HookOwner owner_of(const CpuState *state, void *task, void *css_set)
{
    HookOwner owner = {.cgroup = css_set_cgroup_id(css_set)};
    if (owner.cgroup != HOOK_NOBODY && counts_processes(state))
        read_process(task, &owner);
    return owner;
}

/* Takes the first readings of a task that has the CPU from now on. */
static __always_inline void begin_task(CpuState *state, void *task, void *css_set)
{
    state->task = (__u64)task;
    state->css_set = (__u64)css_set;
    state->major_faults = FIELD(__u64, task, task_major_faults);
    if (counts_processes(state))
        read_task_io(task, &state->read_before, &state->written_before);
}

/* The same for one that is found running, with the owner that it has now. */
static __always_inline void adopt_task(CpuState *state, void *task)
{
    void *css_set = css_set_of(task);
    state->owner = owner_of(state, task, css_set);
    begin_task(state, task, css_set);
    state->read_occasional = true;
}

/* Brings the state up to date with the running task. If that is another one than was last seen to arrive, the kernel
 * skipped on_switch(). When that was is not known, so the time goes to the running task. */
static __always_inline void observe_task(CpuState *state, void *task)
{
    if (state->task != (__u64)task)
        adopt_task(state, task);
    state->read_occasional |= FIELD(__u64, task, task_major_faults) != state->major_faults;
    if (state->owner.pid == 0)
        return;
    /* on_rename() has charged what it did under an earlier name. */
    read_process(task, &state->owner);
    __u64 read_bytes = 0, written_bytes = 0;
    read_task_io(task, &read_bytes, &written_bytes);
    state->read_bytes += read_bytes - state->read_before;
    state->written_bytes += written_bytes - state->written_before;
    state->read_before = read_bytes;
    state->written_before = written_bytes;
}

static __always_inline void describe(HookSlot *slot, void *task)
{
    if (!slot || slot->owner.described)
        return;
    slot->owner.described = true;
    slot->parent = task_parent_pid(task);
    slot->uid = task_uid(task);
}

/* The task must have been observed. */
static __always_inline void charge_task(CpuState *state, void *task)
{
    int start = charge_owner(state);
    if (state->owner.pid != 0)
        describe(slot_at(state, start), task);
}

/* NULL if this kernel has no account of waits. */
static __always_inline CpuHistory *own_history(const CpuState *state)
{
    return settings.counts_waits ? history_of(state->cpu) : NULL;
}

static __always_inline void note_departure(CpuHistory *history, void *task)
{
    QueueClocks clocks;
    if (FIELD(__u32, task, task_pid) == 0 || !read_queue_clocks(task, &clocks))
        return;
    if (clocks.throttled)
        history->throttled_ns = clocks.now_ns;
    if (is_runnable(task))
        mark_waiting(task, &clocks);
}

/* The task is the state's owner by now. The kernel has yet to count its arrival, unless that is seen `late`. */
static __always_inline void note_arrival(CpuState *state, CpuHistory *history, void *task, bool late)
{
    QueueClocks clocks;
    if (!read_queue_clocks(task, &clocks))
        return;
    if (state->owner.cgroup != HOOK_NOBODY) {
        WaitMark *mark = find_mark(task, task_arrivals(task) - late);
        if (late && mark)
            clocks.now_ns = SCHED_INFO(task, info_arrived);
        end_wait(state, history, mark, SCHED_INFO(task, info_queued), &clocks);
    }
    begin_slice(history, clocks.now_ns, task, &state->owner);
}

/* For a running task that has a new name or cgroup. */
static __always_inline void update_holder(const CpuState *state, void *task)
{
    CpuHistory *history = own_history(state);
    HookOwner owner = {.cgroup = css_set_cgroup_id(css_set_of(task))};
    if (history)
        read_holder(task, &owner, &present_slice(history)->holder);
}

/* As perf does, it counts a switch for the task that leaves the CPU. */
SEC("typed/sched_switch")
int on_switch(__u64 *arguments)
{
    void *previous = (void *)arguments[1], *next = (void *)arguments[2];
    CpuState *state = counting_state();
    if (!state || !previous || !next)
        return 0;
    if (state->busy) {
        /* Some kernels can preempt on_rename(). */
        state->flags |= HOOK_RESULT_READ_FAILED;
        return 0;
    }
    observe_task(state, previous);
    state->switches++;
    void *css_set = css_set_of(next);
    HookOwner owner = owner_of(state, next, css_set);
    if (!is_same_owner(&owner, &state->owner)) {
        int start = charge_owner_inline(state);
        if (state->owner.pid != 0)
            describe(slot_at(state, start), previous);
        state->owner = owner;
    }
    begin_task(state, next, css_set);
    state->read_occasional |= has_migrated(next);
    CpuHistory *history = own_history(state);
    if (history) {
        note_arrival(state, history, next, /* late */ false);
        note_departure(history, previous);
    }
    return 0;
}

/* Some kernels skip on_switch() now and then. sched_exit_tp runs in the incoming task, so charge the previous owner
 * here. */
SEC("raw_tp")
int on_arrival(void *context __attribute__((unused)))
{
    CpuState *state = counting_state();
    void *running = bpf_get_current_task_btf();
    if (!state || state->task == (__u64)running || state->busy)
        return 0;
    set_busy(state, true);
    state->switches++;
    state->read_occasional = true;
    charge_owner(state);
    adopt_task(state, running);
    CpuHistory *history = own_history(state);
    if (history)
        note_arrival(state, history, running, /* late */ true);
    set_busy(state, false);
    return 0;
}

/* Begins the task's wait, unless it was woken before it had left its CPU. Gives its cgroup a slot, so that the daemon
 * reads its pressure even if the task never gets a CPU. */
static __always_inline void mark_runnable(CpuState *state, void *task)
{
    QueueClocks clocks;
    if (settings.counts_waits && SCHED_INFO(task, info_queued) != 0 && read_queue_clocks(task, &clocks))
        mark_waiting(task, &clocks);
    void *css_set = FIELD(void *, task, task_cgroups);
    if ((__u64)css_set == state->css_set)
        return;
    __u64 cgroup = css_set_cgroup_id(css_set);
    if (state->busy) {
        struct {
            __u32 kind, cpu;
            __u64 cgroup;
        } notice = {HOOK_NOTICE_WOKEN, state->cpu, cgroup};
        bpf_ringbuf_output(&notices, &notice, sizeof(notice), 0);
    } else {
        find_cgroup_slot(state, cgroup);
    }
}

SEC("typed/sched_wakeup")
int on_wakeup(__u64 *arguments)
{
    void *task = (void *)arguments[0];
    CpuState *state = counting_state();
    if (state && task)
        mark_runnable(state, task);
    return 0;
}

/* This runs in the parent. A new thread is no fork. */
SEC("typed/sched_wakeup_new")
int on_first_wakeup(__u64 *arguments)
{
    void *task = (void *)arguments[0];
    CpuState *state = counting_state();
    if (!state || !task)
        return 0;
    state->forks += FIELD(__u32, task, task_pid) == FIELD(__u32, task, task_tgid);
    mark_runnable(state, task);
    return 0;
}

/* A slot for a task that is not running here. */
static __always_inline HookSlot *slot_for_other(CpuState *state, void *task, const HookOwner *owner)
{
    int start = search_slot(state, owner);
    HookSlot *slot = slot_at(state, start < 0 ? find_cgroup_slot(state, owner->cgroup) : start);
    if (!slot || slot->owner.pid == 0)
        return slot;
    describe(slot, task);
    slot->charged_ns = bpf_ktime_get_ns();
    return slot;
}

/* This runs on whichever CPU moves the task, with the old run queue locked if the task was on it. */
SEC("typed/sched_migrate_task")
int on_migration(__u64 *arguments)
{
    void *task = (void *)arguments[0];
    CpuState *state = settings.counts_waits ? counting_state() : NULL;
    if (!state || !task || state->busy || !is_runnable(task))
        return 0;
    HookOwner owner = owner_of(state, task, FIELD(void *, task, task_cgroups));
    __u64 wait_ns = end_earlier_leg(state, owner.cgroup, task);
    HookSlot *slot = wait_ns > 0 ? slot_for_other(state, task, &owner) : NULL;
    if (slot)
        slot->wait_ns += wait_ns;
    return 0;
}

/* Moving a running task to another cgroup is no switch. What it did until then stays with its old cgroup. */
static __always_inline void check_cgroup(CpuState *state)
{
    void *running = bpf_get_current_task_btf();
    if (state->task == (__u64)running && state->css_set == (__u64)css_set_of(running))
        return;
    observe_task(state, running);
    state->read_occasional = true;
    charge_task(state, running);
    adopt_task(state, running);
    update_holder(state, running);
}

/* This runs on the mover's CPU. The moved process gets a slot, so that the daemon knows where it is while it sleeps. */
SEC("typed/cgroup_attach_task")
int on_move(__u64 *arguments)
{
    void *task = (void *)arguments[2];
    CpuState *state = counting_state();
    if (!state || !task || state->busy)
        return 0;
    check_cgroup(state);
    HookOwner owner = owner_of(state, task, FIELD(void *, task, task_cgroups));
    slot_for_other(state, task, &owner);
    return 0;
}

/* The kernel interrupts the CPU on which a moved task is running. */
SEC("raw_tp")
int on_interrupt(void *context __attribute__((unused)))
{
    CpuState *state = counting_state();
    if (state && !state->busy)
        check_cgroup(state);
    return 0;
}

/* This runs just before a name changes, as it does in every exec. */
SEC("raw_tp")
int on_rename(void *context __attribute__((unused)))
{
    CpuState *state = counting_state();
    if (!state || !counts_processes(state) || state->busy)
        return 0;
    set_busy(state, true);
    void *running = bpf_get_current_task_btf();
    observe_task(state, running);
    charge_task(state, running);
    set_busy(state, false);
    return 0;
}

SEC("typed/sched_process_exec")
int on_exec(__u64 *arguments)
{
    void *task = (void *)arguments[0], *binprm = (void *)arguments[2];
    CpuState *state = counting_state();
    if (!state || !task || !binprm)
        return 0;
    /* In one instruction, since an interrupt may charge the owner. */
    __sync_fetch_and_add(&state->execs, 1);
    update_holder(state, task);
    if (!counts_processes(state) || !settings.reads_names)
        return 0;
    __u32 pid = FIELD(__u32, task, task_tgid);
    HookExecutable executable = {.start_ns = FIELD(__u64, task, task_start)};
    bpf_probe_read_kernel_str(executable.path, sizeof(executable.path), FIELD(void *, binprm, binprm_filename));
    bpf_map_update_elem(&executables, &pid, &executable, BPF_ANY);
    return 0;
}

static __always_inline void report_oom_kill(void *task)
{
    HookOwner victim = {.cgroup = css_set_cgroup_id(FIELD(void *, task, task_cgroups))};
    read_process(task, &victim);
    __u32 unused = 0;
    if (bpf_map_update_elem(&oom_victims, &victim, &unused, BPF_NOEXIST) == -EEXIST)
        return;
    HookNotice notice = {
        .kind = HOOK_NOTICE_OOM_KILL, .cgroup = victim.cgroup, .pid = victim.pid, .uid = task_uid(task)};
    __builtin_memcpy(notice.name, victim.name, HOOK_NAME_BYTES);
    notify(&notice, __builtin_offsetof(HookNotice, name) + HOOK_NAME_BYTES);
}

/* This runs in each thread that exits. The kernel also marks a process that was dying anyway as the OOM killer's. */
SEC("raw_tp")
int on_exit(void *context __attribute__((unused)))
{
    CpuState *state = counting_state();
    void *task = bpf_get_current_task_btf(), *signal = FIELD(void *, task, task_signal);
    if (!state || !signal)
        return 0;
    __u32 end = HOOK_END_EXITED | (FIELD(__u32, task, task_exit_code) & HOOK_END_STATUS);
    if ((end & HOOK_END_STATUS) == SIGKILL_STATUS && FIELD(void *, signal, signal_oom_mm)) {
        end |= HOOK_END_OOM_KILLED;
        report_oom_kill(task);
    }
    if (FIELD(__u32, signal, signal_live) == 0)
        state->end = end;
    return 0;
}

SEC("raw_tp")
int on_command(HookCommand *command)
{
    CpuState *state = only_entry(&cpu_states);
    CpuHistory *history = history_of(bpf_get_smp_processor_id());
    if (!state || !history)
        return HOOK_RESULT_READ_FAILED;
    if (state->busy)
        return HOOK_RESULT_BUSY;
    set_busy(state, true);
    state->cpu = bpf_get_smp_processor_id();
    void *running = bpf_get_current_task_btf();
    if (state->layout.counting) {
        observe_task(state, running);
        state->read_occasional = true;
        charge_task(state, running);
        book_cpu_totals(state, history);
    } else {
        interrupt_history(history);
        state->waited_before_ns = history->waited_ns;
    }
    int result = state->used | state->waits_used << HOOK_RESULT_WAITS_SHIFT | state->flags |
                 (state->table ? HOOK_RESULT_SECOND_TABLE : 0);
    state->table = !state->table;
    state->used = state->waits_used = 0;
    state->flags = 0;

    if (command->change_layout) {
        state->layout = command->layout;
        /* This takes the first reading of each counter. */
        state->owner = (HookOwner){.cgroup = HOOK_NOBODY};
        state->read_occasional = true;
        charge_owner(state);
        if (state->flags & HOOK_RESULT_READ_FAILED)
            result |= HOOK_RESULT_NEW_READ_FAILED;
        state->flags = 0;
    }
    adopt_task(state, running);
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

#include "watch/kernel_offsets.h"

#include <pthread.h>

#include "lib/array.h"
#include "lib/text.h"
#include "watch/btf.h"

/* The tracepoints of the programs in "typed/" sections. The kernel knows each by the BTF id of a typedef. */
static struct {
    const char *name;
    uint32_t id;
} typed_tracepoints[] = {
    {.name = "btf_trace_sched_switch"},       {.name = "btf_trace_sched_wakeup"},
    {.name = "btf_trace_sched_wakeup_new"},   {.name = "btf_trace_cgroup_attach_task"},
    {.name = "btf_trace_cgroup_mkdir"},       {.name = "btf_trace_cgroup_rmdir"},
    {.name = "btf_trace_sched_process_exec"}, {.name = "btf_trace_sched_migrate_task"},
};

int kernel_offsets_read(KernelOffsets *ret, Error *error)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static KernelOffsets offsets;
    static bool known;
    static const BtfLookup fields[] = {
        {"task_struct", "pid", .result = &offsets.task_pid},
        {"task_struct", "cgroups", .result = &offsets.task_cgroups},
        {"task_struct", "maj_flt", .result = &offsets.task_major_faults},
        {"task_struct", "sched_migrated", .result = &offsets.task_migrated_bit, .in_bits = true},
        {"task_struct", "tgid", .result = &offsets.task_tgid},
        {"task_struct", "group_leader", .result = &offsets.task_leader},
        {"task_struct", "start_boottime", .result = &offsets.task_start},
        {"task_struct", "comm", .result = &offsets.task_name},
        {"task_struct", "real_parent", .result = &offsets.task_parent},
        {"task_struct", "real_cred", .result = &offsets.task_cred},
        {"task_struct", "signal", .result = &offsets.task_signal},
        {"task_struct", "exit_code", .result = &offsets.task_exit_code},
        {"task_struct", "ioac", .result = &offsets.task_io},
        {"task_io_accounting", "read_bytes", .result = &offsets.io_read, .optional = true},
        {"task_io_accounting", "write_bytes", .result = &offsets.io_written, .optional = true},
        {"cred", "uid", .result = &offsets.cred_uid},
        {"signal_struct", "live", .result = &offsets.signal_live},
        {"signal_struct", "oom_mm", .result = &offsets.signal_oom_mm},
        {"linux_binprm", "filename", .result = &offsets.binprm_filename},
        {"css_set", "dfl_cgrp", .result = &offsets.css_set_cgroup},
        {"cgroup", "kn", .result = &offsets.cgroup_node},
        {"cgroup", "root", .result = &offsets.cgroup_root},
        {"cgroup", "self", .result = &offsets.cgroup_state},
        {"cgroup_root", "hierarchy_id", .result = &offsets.root_hierarchy},
        {"cgroup_subsys_state", "parent", .result = &offsets.state_parent},
        {"cgroup_subsys_state", "cgroup", .result = &offsets.state_cgroup},
        {"kernfs_node", "id", .result = &offsets.node_id},
        {"kernfs_node", "name", .result = &offsets.node_name},
        {"task_struct", "__state", .result = &offsets.task_state, .optional = true},
        {"task_struct", "flags", .result = &offsets.task_flags, .optional = true},
        {"task_struct", "sched_info", .result = &offsets.task_sched_info, .optional = true},
        {"sched_info", "pcount", .result = &offsets.info_arrivals, .optional = true},
        {"sched_info", "last_arrival", .result = &offsets.info_arrived, .optional = true},
        {"sched_info", "last_queued", .result = &offsets.info_queued, .optional = true},
        {"sched_info", "run_delay", .result = &offsets.info_delay, .optional = true},
        {"task_struct", "se", .result = &offsets.task_entity, .optional = true},
        {"sched_entity", "cfs_rq", .result = &offsets.entity_queue, .optional = true},
        {"cfs_rq", "rq", .result = &offsets.queue_rq, .optional = true},
        {"rq", "clock", .result = &offsets.rq_clock, .optional = true},
        {"rq", "cpu", .result = &offsets.rq_cpu, .optional = true},
        {"cfs_rq", "throttle_count", .result = &offsets.queue_throttles, .optional = true},
        {"cfs_rq", "throttled_clock_self", .result = &offsets.queue_throttled_at, .optional = true},
        {"cfs_rq", "throttled_clock_self_time", .result = &offsets.queue_throttled_ns, .optional = true},
        {"cfs_rq", "throttled_clock_pelt", .result = &offsets.queue_pelt_throttled_at, .optional = true},
        {"cfs_rq", "throttled_clock_pelt_time", .result = &offsets.queue_pelt_throttled_ns, .optional = true},
        {"rq", "clock_pelt", .result = &offsets.rq_pelt_clock, .optional = true},
        {"rq", "lost_idle_time", .result = &offsets.rq_lost_idle, .optional = true},
        {"rq", "prev_steal_time_rq", .result = &offsets.rq_stolen, .optional = true},
        {"rq", "prev_steal_time", .result = &offsets.rq_stolen_at_tick, .optional = true},
    };
    BtfLookup lookups[LENGTH_OF(fields) + LENGTH_OF(typed_tracepoints)];
    memcpy(lookups, fields, sizeof(fields));
    for (size_t i = 0; i < LENGTH_OF(typed_tracepoints); i++)
        lookups[LENGTH_OF(fields) + i] = (BtfLookup){typed_tracepoints[i].name, .result = &typed_tracepoints[i].id};

    LOCK_SCOPE(&lock);
    if (!known)
        memset(&offsets, NO_FIELD & 0xff, sizeof(offsets));
    int r = known ? 0 : btf_look_up("/sys/kernel/btf/vmlinux", lookups, LENGTH_OF(lookups), error);
    known = r == 0;
    *ret = offsets;
    return r;
}

uint32_t kernel_tracepoint_id(const char *name)
{
    for (size_t i = 0; i < LENGTH_OF(typed_tracepoints); i++)
        if (text_equal(text_after(typed_tracepoints[i].name, "btf_trace_"), name))
            return typed_tracepoints[i].id;
    return 0;
}

static bool has_all(const uint32_t *offsets, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (offsets[i] == NO_FIELD)
            return false;
    return true;
}

bool kernel_offsets_show_waits(const KernelOffsets *o)
{
    const uint32_t waits[] = {o->task_state,   o->task_flags,  o->task_sched_info, o->info_arrivals,
                              o->info_arrived, o->info_queued, o->task_entity,     o->entity_queue,
                              o->queue_rq,     o->rq_clock,    o->rq_cpu,          o->info_delay};
    const uint32_t own_clock[] = {o->queue_throttled_at, o->queue_throttled_ns};
    const uint32_t pelt_clock[] = {o->queue_pelt_throttled_at, o->queue_pelt_throttled_ns, o->rq_pelt_clock,
                                   o->rq_lost_idle};
    /* If quotas exist and cannot be timed, whoever held the CPU meanwhile would be blamed for them. */
    bool times_quotas = has_all(own_clock, LENGTH_OF(own_clock)) || has_all(pelt_clock, LENGTH_OF(pelt_clock));
    return has_all(waits, LENGTH_OF(waits)) && (o->queue_throttles == NO_FIELD || times_quotas);
}

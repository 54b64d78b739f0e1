#include "model/values.h"

#include <string.h>

#define MACHINE KIND_BIT(TARGET_MACHINE)
#define CPUS KIND_BIT(TARGET_CPU)
#define CGROUPS KIND_BIT(TARGET_CGROUP)
#define COMMANDS KIND_BIT(TARGET_COMMAND)
#define TASKS (COMMANDS | KIND_BIT(TARGET_PROCESS))
#define DISKS KIND_BIT(TARGET_DISK)
#define INTERFACES KIND_BIT(TARGET_INTERFACE)

const ValueInfo value_infos[VALUE_COUNT] = {
    [VALUE_PSI_CPU_SOME] = {"psi.cpu.some", "us", MACHINE | CGROUPS, "Time in which some task waited for a CPU",
                            .pressure = true},
    /* The kernel does not measure this one for the machine, and prints a constant 0. */
    [VALUE_PSI_CPU_FULL] = {"psi.cpu.full", "us", CGROUPS, "Time in which every runnable task waited for a CPU",
                            .pressure = true},
    [VALUE_PSI_MEMORY_SOME] = {"psi.memory.some", "us", MACHINE | CGROUPS, "Time in which some task waited for memory",
                               .pressure = true},
    [VALUE_PSI_MEMORY_FULL] = {"psi.memory.full", "us", MACHINE | CGROUPS,
                               "Time in which every busy task waited for memory", .pressure = true},
    [VALUE_PSI_IO_SOME] = {"psi.io.some", "us", MACHINE | CGROUPS, "Time in which some task waited for I/O",
                           .pressure = true},
    [VALUE_PSI_IO_FULL] = {"psi.io.full", "us", MACHINE | CGROUPS, "Time in which every busy task waited for I/O",
                           .pressure = true},
    [VALUE_CPU_THROTTLED] = {"cpu.throttled", "us", CGROUPS,
                             "Time in which a cgroup's or an ancestor's CPU quota held it back", .gauge = false},
    [VALUE_CPU_THROTTLED_OWN] = {"cpu.throttled_own", "us", CGROUPS,
                                 "Time in which a cgroup's own CPU quota held it back", .gauge = false},
    [VALUE_MEMORY_CURRENT] = {"memory.current", "B", CGROUPS, "Memory that a cgroup has in use", .gauge = true},
    [VALUE_IO_READ] = {"io.read", "B", CGROUPS | TASKS, "Bytes read from block devices", .gauge = false},
    [VALUE_IO_WRITE] = {"io.write", "B", CGROUPS | TASKS, "Bytes written to block devices", .gauge = false},
    [VALUE_CPU_OWN] = {"cpu.own", "ns", CGROUPS | TASKS, "CPU time of its own tasks, without those of child cgroups",
                       .gauge = false},
    [VALUE_CPU_BUSY] = {"cpu.busy", "us", CPUS, "Time in which a CPU was not idle", .on_request = true},
    [VALUE_CPU_KERNEL] = {"cpu.kernel", "us", CPUS, "Time that a CPU spent in the kernel", .on_request = true},
    [VALUE_CPU_STEAL] = {"cpu.steal", "us", CPUS, "Time in which a hypervisor kept a CPU waiting", .gauge = false},
    [VALUE_CPU_IRQ] = {"cpu.irq", "us", CPUS, "Time that a CPU spent in hard and soft interrupts", .gauge = false},
    [VALUE_DISK_READ] = {"disk.read", "B", DISKS, "Bytes read from a disk", .gauge = false},
    [VALUE_DISK_WRITE] = {"disk.write", "B", DISKS, "Bytes written to a disk", .gauge = false},
    [VALUE_DISK_OPS] = {"disk.ops", "", DISKS, "Reads and writes that a disk completed", .gauge = false},
    [VALUE_DISK_BUSY] = {"disk.busy", "us", DISKS, "Time in which a disk had a request under way", .gauge = false},
    [VALUE_DISK_WAIT] = {"disk.wait", "us", DISKS, "Time that a disk's reads and writes took, summed over them",
                         .gauge = false},
    [VALUE_MEMORY_RSS] = {"memory.rss", "B", TASKS, "Resident memory", .gauge = true, .with_processes = true},
    [VALUE_PROCESS_EXECS] = {"process.execs", "", CGROUPS | COMMANDS, "Programs executed", .with_processes = true},
    [VALUE_PROCESS_FORKS] = {"process.forks", "", CGROUPS | COMMANDS, "Processes made", .with_processes = true},
    [VALUE_OOM_KILLS] = {"oom.kills", "", MACHINE | CGROUPS, "Processes killed for lack of memory", .gauge = false},
    [VALUE_SWAP_IN] = {"swap.in", "B", MACHINE, "Bytes read back from swap", .gauge = false},
    [VALUE_SWAP_OUT] = {"swap.out", "B", MACHINE, "Bytes written to swap", .gauge = false},
    [VALUE_MEMORY_AVAILABLE] = {"memory.available", "B", MACHINE, "Memory that can be had without swapping",
                                .gauge = true},
    [VALUE_SWAP_USED] = {"swap.used", "B", MACHINE, "Swap space in use", .gauge = true},
    [VALUE_NET_RECEIVED] = {"net.received", "B", INTERFACES, "Bytes that an interface received", .gauge = false},
    [VALUE_NET_SENT] = {"net.sent", "B", INTERFACES, "Bytes that an interface sent", .gauge = false},
    [VALUE_NET_DROPPED] = {"net.dropped", "", INTERFACES, "Packets that an interface dropped", .gauge = false},
    [VALUE_CPU_WAIT] = {"cpu.wait", "us", CPUS | CGROUPS | TASKS, "Time runnable without a CPU, summed over threads",
                        .with_cgroups = true},
    [VALUE_CPU_WAIT_NEIGHBOURS] = {"cpu.wait_neighbours", "us", CGROUPS,
                                   "The part of cpu.wait behind other cgroups' tasks", .gauge = false},
    [VALUE_CPU_WAIT_SELF] = {"cpu.wait_self", "us", CGROUPS, "The part of cpu.wait behind tasks of the same cgroup",
                             .gauge = false},
    [VALUE_CPU_WAIT_QUOTA] = {"cpu.wait_quota", "us", CGROUPS, "The part of cpu.wait under a CPU quota",
                              .gauge = false},
    [VALUE_CPU_WAIT_KERNEL] = {"cpu.wait_kernel", "us", CGROUPS,
                               "The part of cpu.wait behind the kernel's threads, or for an idle CPU to wake",
                               .gauge = false},
    [VALUE_CPU_WAIT_STEAL] = {"cpu.wait_steal", "us", CGROUPS, "The part of cpu.wait while a hypervisor had the CPU",
                              .gauge = false},
    [VALUE_CPU_WAIT_UNATTRIBUTED] = {"cpu.wait_unattributed", "us", CGROUPS,
                                     "The part of cpu.wait whose cause is not known", .gauge = false},
    [VALUE_CPU_WAITS_1MS] = {"cpu.waits_over_1ms", "", CGROUPS, "Waits for a CPU of more than 1 ms", .gauge = false},
    [VALUE_CPU_WAITS_10MS] = {"cpu.waits_over_10ms", "", CGROUPS, "Waits for a CPU of more than 10 ms", .gauge = false},
    [VALUE_CPU_WAITS_100MS] = {"cpu.waits_over_100ms", "", CGROUPS, "Waits for a CPU of more than 100 ms",
                               .gauge = false},
};

int value_find(const char *name)
{
    for (int value = 0; value < VALUE_COUNT; value++)
        if (strcmp(name, value_infos[value].name) == 0)
            return value;
    return -1;
}

Scope value_scope(const ValueInfo *value)
{
    if (value_is_of(value, TARGET_CPU))
        return SCOPE_CPU;
    return kind_infos[kinds_first(value->kinds)].scope;
}

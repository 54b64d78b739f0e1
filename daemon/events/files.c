#include "events/files.h"

#include <string.h>

#include "host/sysroot.h"

#define PRESSURE(name, description, machine)                                                                           \
    {                                                                                                                  \
        name, "us", description, .pressure = true, .of_machine = machine                                               \
    }

const FileValueInfo file_values[FILE_VALUE_COUNT] = {
    [FILE_PSI_CPU_SOME] = PRESSURE("psi.cpu.some", "Time in which some task waited for a CPU", true),
    /* The kernel does not measure this one for the machine, and prints a constant 0. */
    [FILE_PSI_CPU_FULL] = PRESSURE("psi.cpu.full", "Time in which every runnable task waited for a CPU", false),
    [FILE_PSI_MEMORY_SOME] = PRESSURE("psi.memory.some", "Time in which some task waited for memory", true),
    [FILE_PSI_MEMORY_FULL] = PRESSURE("psi.memory.full", "Time in which every busy task waited for memory", true),
    [FILE_PSI_IO_SOME] = PRESSURE("psi.io.some", "Time in which some task waited for I/O", true),
    [FILE_PSI_IO_FULL] = PRESSURE("psi.io.full", "Time in which every busy task waited for I/O", true),
    [FILE_CPU_THROTTLED] = {"cpu.throttled", "us", "Time in which a cgroup's or an ancestor's CPU quota held it back",
                            .gauge = false},
    [FILE_CPU_THROTTLED_OWN] = {"cpu.throttled_own", "us", "Time in which a cgroup's own CPU quota held it back",
                                .gauge = false},
    [FILE_MEMORY_CURRENT] = {"memory.current", "B", "Memory that a cgroup has in use", .gauge = true},
    [FILE_IO_READ] = {"io.read", "B", "Bytes that a cgroup read from block devices", .gauge = false},
    [FILE_IO_WRITE] = {"io.write", "B", "Bytes that a cgroup wrote to block devices", .gauge = false},
    [FILE_CPU_OWN] = {"cpu.own", "ns", "CPU time of a cgroup's own tasks, without its children's", .gauge = false},
    [FILE_CPU_BUSY] = {"cpu.busy", "us", "Time in which a CPU was not idle", .of_cpus = true},
    [FILE_CPU_KERNEL] = {"cpu.kernel", "us", "Time that a CPU spent in the kernel", .of_cpus = true},
};

int file_value_find(const char *name)
{
    for (int value = 0; value < FILE_VALUE_COUNT; value++)
        if (strcmp(name, file_values[value].name) == 0)
            return value;
    return -1;
}

const char *pressure_why_absent(void)
{
    SCOPED(free) char *text = sysroot_read("/proc/pressure/cpu");
    return text ? NULL : "the kernel reports no pressure; boot with psi=1 on a kernel built with CONFIG_PSI";
}

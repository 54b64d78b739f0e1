libdaemon_a_SOURCES += \
	daemon/host/block.c daemon/host/block.h \
	daemon/host/cgroup.c daemon/host/cgroup.h \
	daemon/host/cgroup_names.c daemon/host/cgroup_names.h \
	daemon/host/container_names.c daemon/host/container_names.h \
	daemon/host/cpu_times.c daemon/host/cpu_times.h \
	daemon/host/host.c daemon/host/host.h \
	daemon/host/perf_calls.c daemon/host/perf_calls.h \
	daemon/host/pmu.c daemon/host/pmu.h \
	daemon/host/pressure.c daemon/host/pressure.h \
	daemon/host/process.c daemon/host/process.h \
	daemon/host/shortage.c daemon/host/shortage.h \
	daemon/host/sysroot.c daemon/host/sysroot.h \
	daemon/host/task.c daemon/host/task.h \
	daemon/host/topology.c daemon/host/topology.h \
	daemon/host/tsc.c daemon/host/tsc.h \
	daemon/host/tunables.c daemon/host/tunables.h \
	daemon/host/untrusted.c daemon/host/untrusted.h

libdaemon_a_SOURCES += \
	daemon/host/block.c daemon/host/block.h \
	daemon/host/cgroup.c daemon/host/cgroup.h \
	daemon/host/cgroup_namespace.c daemon/host/cgroup_namespace.h \
	daemon/host/container_names.c daemon/host/container_names.h \
	daemon/host/cpu_times.c daemon/host/cpu_times.h \
	daemon/host/former_names.c daemon/host/former_names.h \
	daemon/host/guest_names.c daemon/host/guest_names.h \
	daemon/host/host.c daemon/host/host.h \
	daemon/host/interface.c daemon/host/interface.h \
	daemon/host/kept_file.c daemon/host/kept_file.h \
	daemon/host/memory.c daemon/host/memory.h \
	daemon/host/perf_calls.c daemon/host/perf_calls.h \
	daemon/host/pmu.c daemon/host/pmu.h \
	daemon/host/pressure.c daemon/host/pressure.h \
	daemon/host/process.c daemon/host/process.h \
	daemon/host/runtime_file.c daemon/host/runtime_file.h \
	daemon/host/runtime_names.c daemon/host/runtime_names.h \
	daemon/host/shortage.c daemon/host/shortage.h \
	daemon/host/sysroot.c daemon/host/sysroot.h \
	daemon/host/task.c daemon/host/task.h \
	daemon/host/topology.c daemon/host/topology.h \
	daemon/host/tsc.c daemon/host/tsc.h \
	daemon/host/tunables.c daemon/host/tunables.h \
	daemon/host/untrusted.c daemon/host/untrusted.h

runtime_tree = tests/unit/runtime_tree.c tests/unit/runtime_tree.h
check_PROGRAMS += tests/unit/test_cgroup_names tests/unit/test_guest_names
tests_unit_test_cgroup_names_SOURCES = tests/unit/test_cgroup_names.c $(runtime_tree)
tests_unit_test_guest_names_SOURCES = tests/unit/test_guest_names.c $(runtime_tree)

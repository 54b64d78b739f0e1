libdaemon_a_SOURCES += \
	daemon/collect/cgroup/backend.h \
	daemon/collect/cgroup/bpf.c \
	daemon/collect/cgroup/busiest.c daemon/collect/cgroup/busiest.h \
	daemon/collect/cgroup/counted.c daemon/collect/cgroup/counted.h \
	daemon/collect/cgroup/file_node.c daemon/collect/cgroup/file_node.h \
	daemon/collect/cgroup/file_values.c daemon/collect/cgroup/file_values.h \
	daemon/collect/cgroup/files.c daemon/collect/cgroup/files.h \
	daemon/collect/cgroup/io_stat.c daemon/collect/cgroup/io_stat.h \
	daemon/collect/cgroup/own_time.c daemon/collect/cgroup/own_time.h \
	daemon/collect/cgroup/perf.c \
	daemon/collect/cgroup/read_budget.c daemon/collect/cgroup/read_budget.h \
	daemon/collect/cgroup/selection.c daemon/collect/cgroup/selection.h \
	daemon/collect/cgroup/source.c daemon/collect/cgroup/source.h \
	daemon/collect/cgroup/throttling.c daemon/collect/cgroup/throttling.h \
	daemon/collect/cgroup/waits.c daemon/collect/cgroup/waits.h

cgroup_rig = tests/unit/cgroup_rig.c tests/unit/cgroup_rig.h
fake_cgroups = tests/unit/fake_cgroups.c tests/unit/fake_cgroups.h
check_PROGRAMS += tests/unit/test_cgroup_source tests/unit/test_cgroup_bpf tests/unit/test_cgroup_files
tests_unit_test_cgroup_source_SOURCES = tests/unit/test_cgroup_source.c $(cgroup_rig) $(fake_cgroups)
tests_unit_test_cgroup_files_SOURCES = tests/unit/test_cgroup_files.c $(cgroup_rig) $(fake_cgroups)
tests_unit_test_cgroup_bpf_SOURCES = tests/unit/test_cgroup_bpf.c $(cgroup_rig)

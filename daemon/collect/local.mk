libdaemon_a_SOURCES += \
	daemon/collect/builder.c daemon/collect/builder.h \
	daemon/collect/tally.c daemon/collect/tally.h

libdaemon_a_SOURCES += \
	daemon/collect/collector.c daemon/collect/collector.h \
	daemon/collect/columns.c daemon/collect/columns.h \
	daemon/collect/command_source.c daemon/collect/command_source.h \
	daemon/collect/counters.c daemon/collect/counters.h \
	daemon/collect/cpu_source.c daemon/collect/cpu_source.h \
	daemon/collect/descriptors.c daemon/collect/descriptors.h \
	daemon/collect/suspension.c daemon/collect/suspension.h \
	daemon/collect/disk_source.c \
	daemon/collect/interface_source.c \
	daemon/collect/machine_sources.h \
	daemon/collect/memory_source.c \
	daemon/collect/open_group.c daemon/collect/open_group.h \
	daemon/collect/pressure_source.c daemon/collect/pressure_source.h \
	daemon/collect/process_source.c daemon/collect/process_source.h \
	daemon/collect/read_lag.c daemon/collect/read_lag.h \
	daemon/collect/source.c daemon/collect/source.h \
	daemon/collect/spec.h \
	daemon/collect/time_share.h

check_PROGRAMS += tests/unit/test_collector tests/unit/test_pressure

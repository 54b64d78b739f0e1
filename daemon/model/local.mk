libdaemon_a_SOURCES += \
	daemon/model/cgroup_names.c daemon/model/cgroup_names.h \
	daemon/model/cgroup_part.c daemon/model/cgroup_part.h \
	daemon/model/cgroup_pattern.c daemon/model/cgroup_pattern.h \
	daemon/model/frame.c daemon/model/frame.h \
	daemon/model/kinds.c daemon/model/kinds.h \
	daemon/model/layout.c daemon/model/layout.h \
	daemon/model/metric.c daemon/model/metric.h \
	daemon/model/relabel.c daemon/model/relabel.h \
	daemon/model/target.c daemon/model/target.h \
	daemon/model/values.c daemon/model/values.h \
	daemon/model/wait_name.c daemon/model/wait_name.h

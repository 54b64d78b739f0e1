libdaemon_a_SOURCES += \
	daemon/collect/task/activity.c daemon/collect/task/activity.h \
	daemon/collect/task/command_line.c daemon/collect/task/command_line.h \
	daemon/collect/task/living.c daemon/collect/task/living.h \
	daemon/collect/task/poll.c daemon/collect/task/poll.h \
	daemon/collect/task/quota.c daemon/collect/task/quota.h \
	daemon/collect/task/reporter.c daemon/collect/task/reporter.h \
	daemon/collect/task/series.c daemon/collect/task/series.h \
	daemon/collect/task/source.c daemon/collect/task/source.h

libdaemon_a_SOURCES += \
	daemon/views/catalog.c \
	daemon/views/processes.c daemon/views/processes.h \
	daemon/views/samples.c \
	daemon/views/targets.c \
	daemon/views/timeline.c daemon/views/timeline.h \
	daemon/views/views.h

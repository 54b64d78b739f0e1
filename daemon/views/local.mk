libdaemon_a_SOURCES += daemon/views/catalog.c daemon/views/samples.c daemon/views/targets.c daemon/views/views.h

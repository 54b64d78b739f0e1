libdaemon_a_SOURCES += \
	daemon/events/builtin.c daemon/events/builtin.h \
	daemon/events/candidate.c daemon/events/candidate.h \
	daemon/events/catalog.c daemon/events/catalog.h \
	daemon/events/doctor_checks.c daemon/events/doctor_checks.h \
	daemon/events/definition.c daemon/events/definition.h \
	daemon/events/holders.c daemon/events/holders.h \
	daemon/events/pmu_selftest.c daemon/events/pmu_selftest.h \
	daemon/events/libpfm.c daemon/events/libpfm.h \
	daemon/events/listing.c daemon/events/listing.h \
	daemon/events/mapfile.c daemon/events/mapfile.h \
	daemon/events/names.c daemon/events/names.h \
	daemon/events/packing.c daemon/events/packing.h \
	daemon/events/plan.c daemon/events/plan.h \
	daemon/events/planner.c daemon/events/planner.h \
	daemon/events/probe.c daemon/events/probe.h \
	daemon/events/resolve.c daemon/events/resolve.h \
	daemon/events/syntax.c daemon/events/syntax.h \
	daemon/events/sysfs.c daemon/events/sysfs.h \
	daemon/events/table.c daemon/events/table.h \
	daemon/events/tracepoints.c daemon/events/tracepoints.h
check_PROGRAMS += tests/unit/test_event_syntax

eventtoolsdir = $(sbindir)
eventtools_SCRIPTS = pmud-fetch-event-tables
CLEANFILES += pmud-fetch-event-tables

pmud-fetch-event-tables: scripts/fetch-event-tables Makefile
	$(AM_V_GEN)$(SED) 's|^config=/etc|config=$(sysconfdir)|' $(srcdir)/scripts/fetch-event-tables >$@ && chmod +x $@

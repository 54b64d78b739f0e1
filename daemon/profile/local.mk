libdaemon_a_SOURCES += \
	daemon/profile/answer.c daemon/profile/answer.h \
	daemon/profile/codec.h daemon/profile/decode.c daemon/profile/encode.c \
	daemon/profile/cpu_share.c daemon/profile/cpu_share.h \
	daemon/profile/debug_file.c daemon/profile/debug_file.h \
	daemon/profile/doctor_checks.c daemon/profile/doctor_checks.h \
	daemon/profile/late_names.c daemon/profile/late_names.h \
	daemon/profile/perf_map.c daemon/profile/perf_map.h \
	daemon/profile/proc_folder.c daemon/profile/proc_folder.h \
	daemon/profile/stack_namer.c daemon/profile/stack_namer.h \
	daemon/profile/filter.c daemon/profile/filter.h \
	daemon/profile/import.c daemon/profile/import.h \
	daemon/profile/binary.c daemon/profile/binary.h \
	daemon/profile/membership.c daemon/profile/membership.h \
	daemon/profile/symbolizer.c daemon/profile/symbolizer.h \
	daemon/profile/profiler.c daemon/profile/profiler.h \
	daemon/profile/ring.c daemon/profile/ring.h \
	daemon/profile/address_space.c daemon/profile/address_space.h \
	daemon/profile/symbols.c daemon/profile/symbols.h \
	daemon/profile/sample_events.c daemon/profile/sample_events.h daemon/profile/sample_events_state.h daemon/profile/drain.c \
	daemon/profile/tasks.c daemon/profile/tasks.h \
	daemon/profile/tracker.c daemon/profile/tracker.h \
	daemon/profile/model.h daemon/profile/raw_sample.h daemon/profile/spec.h \
	daemon/profile/reader.c daemon/profile/reader.h
AM_CPPFLAGS += -DPKGLIBEXECDIR='"$(pkglibexecdir)"' $(DW_CFLAGS) $(ZLIB_CFLAGS)

# The tests compile these themselves, in several ways.
EXTRA_DIST += tests/tools/hotspots.c tests/tools/stacks.c
check_PROGRAMS += tests/unit/test_binaries tests/unit/test_profile_store
tests_unit_test_profile_store_SOURCES = tests/unit/test_profile_store.c $(recording_sources)
tests_unit_test_binaries_SOURCES = tests/unit/test_binaries.c symbols/table.c

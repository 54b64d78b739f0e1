# See docs/internals/testing.md. The fuzzers need clang whatever CC is, so they have their own rules and folder.
fuzz_names = requests events metrics chunks values
fuzz_programs = $(fuzz_names:%=fuzz-build/%)

FUZZ = $(fuzz_names)
FUZZ_SECONDS = 600
FUZZ_CC = clang
FUZZ_CFLAGS = -O1 -gline-tables-only
fuzz_ldflags = $(AM_LDFLAGS)
fuzz_sanitizers = -fsanitize=address,undefined -fno-sanitize-recover=all
# Tracing each comparison would double the time to build and to run, and the dictionaries do its job.
fuzz_instrumentation = $(fuzz_sanitizers) -fsanitize=fuzzer-no-link -fno-sanitize-coverage=trace-cmp,stack-depth
fuzz-build/tests/sim/%.o: fuzz_instrumentation =

chunk_test_sources = tests/unit/chunks.c tests/unit/chunks.h tests/unit/wild_chunks.c tests/unit/wild_chunks.h \
	$(recording_sources)

fuzz_objects = $(patsubst %.c,fuzz-build/%.o,$(filter %.c,$(1)))
# The simulation comes first, to take the place of the perf calls and the clock. BPF would see the real machine.
fuzz_simulation = $(filter tests/sim/%,$(pmud_sim_SOURCES))
fuzz_library = tests/fuzz/fuzz.c tests/fuzz/machine.c tests/fuzz/plans.c daemon/watch/hook_absent.c \
	$(filter-out daemon/watch/hook% daemon/watch/btf%,$(libdaemon_a_SOURCES)) $(libcommon_a_SOURCES)
fuzz_api = $(filter daemon/api/%,$(pmud_SOURCES))

fuzz-build/requests: $(call fuzz_objects,tests/fuzz/request_mutator.c $(fuzz_simulation) $(fuzz_api))
fuzz-build/events fuzz-build/metrics: $(call fuzz_objects,$(fuzz_simulation))
fuzz-build/requests: fuzz_ldflags = $(pmud_sim_LDFLAGS) -Wl,--wrap=thread_hold
fuzz-build/events fuzz-build/metrics: fuzz_ldflags = $(pmud_sim_LDFLAGS)
fuzz-build/chunks: $(call fuzz_objects,$(chunk_test_sources))
fuzz-build/values: $(call fuzz_objects,daemon/settings.c $(fuzz_api))
fuzz-build/daemon/metrics/catalog.o: $(dist_shippedmetrics_DATA)
$(call fuzz_objects,proto/interface.c tests/fuzz/request_mutator.c): proto/io.pmud.varlink

fuzz-build/%.o: %.c
	$(AM_V_CC)$(MKDIR_P) $(@D) && $(FUZZ_CC) -std=gnu17 -I. $(AM_CPPFLAGS) $(CPPFLAGS) $(FUZZ_CFLAGS) \
		$(fuzz_instrumentation) -MMD -MP -c $< -o $@
-include $(wildcard fuzz-build/*/*.d fuzz-build/*/*/*.d fuzz-build/*/*/*/*.d)

fuzz-build/library.a: $(call fuzz_objects,$(fuzz_library))
	$(AM_V_AR)rm -f $@ && $(AR) $(ARFLAGS) $@ $^

$(fuzz_programs): fuzz-build/%: fuzz-build/tests/fuzz/fuzz_%.o fuzz-build/library.a
	$(AM_V_CCLD)$(FUZZ_CC) $(FUZZ_CFLAGS) $(fuzz_sanitizers) -fsanitize=fuzzer $(fuzz_ldflags) $(filter %.o,$^) \
		fuzz-build/library.a $(filter-out %.a,$(daemon_libs)) -lcmocka -o $@

.PHONY: fuzz-programs fuzz check-fuzz clean-fuzz
fuzz-programs: $(fuzz_programs) tests/tools/write_session

fuzz: fuzz-programs
	PYTHONPATH=$(srcdir)/tests $(PYTHON) -B -m fuzz.campaign $(FUZZ_SECONDS) $(FUZZ)

check-fuzz: fuzz-programs
	$(PYTHON) -B -m pytest $(srcdir)/tests/fuzz

clean-local: clean-fuzz
clean-fuzz:
	rm -rf fuzz-build

EXTRA_DIST += tests/fuzz/dictionaries tests/fuzz/regressions \
	$(patsubst $(srcdir)/%,%,$(wildcard $(srcdir)/tests/fuzz/*.py $(srcdir)/tests/fuzz/*.[ch]))

check_PROGRAMS += tests/tools/waiter tests/tools/workload tests/unit/test_lib tests/unit/test_varlink
tests_tools_waiter_LDADD =
tests_tools_workload_LDADD =

EXTRA_DIST += tests/tools/python_layout.c tests/conftest.py tests/support tests/system tests/unit/conftest.py

# Every unit test program gets cases.c, whatever libraries it names.
unit_programs = $(filter tests/unit/test_%,$(check_PROGRAMS))
check_LIBRARIES = libcases.a
libcases_a_SOURCES = tests/unit/cases.c
$(unit_programs): libcases.a
$(unit_programs): private LIBS += -Wl,--wrap=_cmocka_run_group_tests libcases.a -lcmocka

# pytest runs the unit test programs too, so that there is one summary. CI adds the slow tests.
PYTEST_FLAGS = -m 'not slow'
check-local:
	$(PYTHON) -B -m pytest $(PYTEST_FLAGS) $(srcdir)/tests/unit $(srcdir)/tests/system

# This checks only that the archive is complete: every test is built or imported, and a few that read its files are run.
AM_DISTCHECK_CONFIGURE_FLAGS = CFLAGS=-O0
# Named through a variable, since automake would otherwise leave its own recipe out.
archive_check = distcheck
$(archive_check): export PYTEST_ADDOPTS = -k 'test_store_formats or test_metric_files or test_usage'

dist-hook:
	find $(distdir) -name __pycache__ -prune -exec rm -r {} +

# One target a file, so that make runs clang-tidy on every core. scripts/lint names the files.
.PHONY: tidy
tidy: $(TIDY_FILES:%=tidy/%)
tidy/%.bpf.c:
	clang-tidy --quiet $(srcdir)/$*.bpf.c -- -target bpf -I$(srcdir) -I$(srcdir)/daemon \
		-idirafter /usr/include/$$($(CC) -print-multiarch) 2>/dev/null
tidy/%.c:
	clang-tidy --quiet $(srcdir)/$*.c -- -std=gnu17 -I. $(AM_CPPFLAGS) $(CPPFLAGS) 2>/dev/null

.PHONY: check-programs unit-programs system-programs
check-programs: unit-programs system-programs
unit-programs: $(unit_programs)
system-programs: all-am $(filter-out $(unit_programs),$(check_PROGRAMS))

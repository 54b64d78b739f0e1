# `make bench` runs every tests/bench/bench_NAME.py, and `make bench BENCH=NAME` one of them.
bench_programs = tests/bench/fleet tests/bench/floor tests/bench/pingpong tests/bench/storm
EXTRA_PROGRAMS = $(bench_programs)
CLEANFILES += $(bench_programs)
tests_bench_fleet_LDADD = libcommon.a
tests_bench_floor_LDADD = libcommon.a
tests_bench_pingpong_LDADD = libcommon.a
tests_bench_storm_LDADD = libcommon.a
EXTRA_DIST += tests/bench/join.h $(wildcard $(srcdir)/tests/bench/*.py)

.PHONY: bench
bench: all $(bench_programs) tests/tools/workload
	PYTHONPATH=$(srcdir)/tests $(PYTHON) -B -m bench $(BENCH)

libdaemon_a_SOURCES += \
	daemon/query/aggregator.c daemon/query/aggregator.h \
	daemon/query/cgroup_filter.c daemon/query/cgroup_filter.h \
	daemon/query/damage.c daemon/query/damage.h \
	daemon/query/distribution.c daemon/query/distribution.h \
	daemon/query/evaluator.c daemon/query/evaluator.h \
	daemon/query/grouping.c daemon/query/grouping.h \
	daemon/query/guess.c daemon/query/guess.h \
	daemon/query/history.c daemon/query/history.h \
	daemon/query/inspection.c daemon/query/inspection.h \
	daemon/query/leaders.c daemon/query/leaders.h \
	daemon/query/live.c daemon/query/live.h \
	daemon/query/match.c daemon/query/match.h \
	daemon/query/members.c daemon/query/members.h \
	daemon/query/query.c daemon/query/query.h \
	daemon/query/range.c daemon/query/range.h \
	daemon/query/ranking.c daemon/query/ranking.h \
	daemon/query/reply.c daemon/query/reply.h \
	daemon/query/rows.c daemon/query/rows.h \
	daemon/query/rows/charges.c daemon/query/rows/charges.h \
	daemon/query/rows/elapsed.c daemon/query/rows/elapsed.h \
	daemon/query/rows/gauges.c daemon/query/rows/gauges.h \
	daemon/query/rows/layouts.c daemon/query/rows/layouts.h \
	daemon/query/rows/membership.c daemon/query/rows/membership.h \
	daemon/query/rows/state.h \
	daemon/query/rows/table.c daemon/query/rows/table.h \
	daemon/query/selection.c daemon/query/selection.h \
	daemon/query/series.c daemon/query/series.h \
	daemon/query/summary.c daemon/query/summary.h \
	daemon/query/sums.h \
	daemon/query/waits/accounts.c daemon/query/waits/accounts.h \
	daemon/query/waits/answer.c daemon/query/waits/answer.h \
	daemon/query/waits/ending.c daemon/query/waits/ending.h \
	daemon/query/waits/episodes.c daemon/query/waits/episodes.h \
	daemon/query/waits/holders.c daemon/query/waits/holders.h \
	daemon/query/waits/levels.c daemon/query/waits/levels.h \
	daemon/query/waits/reader.c daemon/query/waits/reader.h

check_PROGRAMS += tests/tools/write_session tests/unit/test_query_parts
tests_unit_test_query_parts_SOURCES = tests/unit/test_query_parts.c client/number_arrays.c client/display/quantity.c \
	client/display/terminal.c

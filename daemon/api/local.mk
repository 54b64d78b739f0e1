totals_sources = \
	daemon/api/prometheus/cgroup_roles.c daemon/api/prometheus/cgroup_roles.h \
	daemon/api/prometheus/exposition.c daemon/api/prometheus/exposition.h \
	daemon/api/prometheus/page.c daemon/api/prometheus/page.h \
	daemon/api/prometheus/scrapers.c daemon/api/prometheus/scrapers.h \
	daemon/api/prometheus/session_totals.c daemon/api/prometheus/session_totals.h \
	daemon/api/prometheus/totals.c daemon/api/prometheus/totals.h

pmud_SOURCES += $(totals_sources) \
	daemon/api/backup.c \
	daemon/api/call.c daemon/api/call.h \
	daemon/api/command.c \
	daemon/api/control.c \
	daemon/api/cpus_used.c \
	daemon/api/doctor.c \
	daemon/api/events.c \
	daemon/api/fair_semaphore.c daemon/api/fair_semaphore.h \
	daemon/api/health.c daemon/api/health.h \
	daemon/api/introspection.c \
	daemon/api/list_processes.c \
	daemon/api/listener.c daemon/api/listener.h \
	daemon/api/long_list.c daemon/api/long_list.h \
	daemon/api/metrics.c \
	daemon/api/reply_writer.h \
	daemon/api/overview.c \
	daemon/api/peer.c daemon/api/peer.h \
	daemon/api/probes.c daemon/api/probes.h \
	daemon/api/profile_methods.c \
	daemon/api/prometheus/endpoint.c daemon/api/prometheus/endpoint.h \
	daemon/api/prometheus/gzip.c daemon/api/prometheus/gzip.h \
	daemon/api/query_methods.c \
	daemon/api/quotas.c daemon/api/quotas.h \
	daemon/api/server.c daemon/api/server.h \
	daemon/api/session_choice.c daemon/api/session_choice.h \
	daemon/api/socket.c daemon/api/socket.h \
	daemon/api/timeline.c \
	daemon/api/view_methods.c \
	daemon/api/waits.c

prometheusdir = $(pkgdatadir)/prometheus
dist_prometheus_DATA = etc/prometheus/pmud.dashboard.json etc/prometheus/pmud.rules.yml
EXTRA_DIST += etc/kubernetes/prometheus/podmonitor.yaml etc/kubernetes/prometheus/scrape.yml

check_PROGRAMS += tests/unit/test_totals tests/tools/replay_scrapes
tests_unit_test_totals_SOURCES = tests/unit/test_totals.c $(totals_sources)
tests_tools_replay_scrapes_SOURCES = tests/tools/replay_scrapes.c $(made_time_sources) $(totals_sources)

libdaemon_a_SOURCES += \
	daemon/metrics/binder.c daemon/metrics/binder.h \
	daemon/metrics/catalog.c daemon/metrics/catalog.h \
	daemon/metrics/catalog_check.c daemon/metrics/catalog_file.c daemon/metrics/catalog_table.c \
	daemon/metrics/choice.c daemon/metrics/choice.h \
	daemon/metrics/expr.c daemon/metrics/expr.h daemon/metrics/expr_tree.h \
	daemon/metrics/expr_format.c daemon/metrics/expr_parse.c \
	daemon/metrics/literals.c daemon/metrics/literals.h \
	daemon/metrics/listing.c daemon/metrics/listing.h

# These are built into pmud. The installed copies are for people to read.
shippedmetricsdir = $(pkgdatadir)/metrics
dist_shippedmetrics_DATA = \
	etc/metrics/basic.conf etc/metrics/cache.conf etc/metrics/families.conf etc/metrics/memory.conf \
	etc/metrics/os.conf etc/metrics/power.conf etc/metrics/topdown.conf
daemon/metrics/catalog.$(OBJEXT): $(dist_shippedmetrics_DATA)

check_PROGRAMS += tests/unit/test_expr tests/unit/test_metric_files tests/tools/evaluate

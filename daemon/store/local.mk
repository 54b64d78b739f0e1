# The reading side: no thread and no writer, only a connection.
store_reader_sources = \
	daemon/store/bits.h daemon/store/block.h \
	daemon/store/db.c daemon/store/db.h \
	daemon/store/decoder.c daemon/store/decoder.h \
	daemon/store/format.c daemon/store/format.h \
	daemon/store/read_tables.c daemon/store/read_tables.h \
	daemon/store/metadata.c daemon/store/metadata.h \
	daemon/store/scan.c daemon/store/scan.h

libdaemon_a_SOURCES += $(store_reader_sources) \
	daemon/store/backup.c \
	daemon/store/encoder.c daemon/store/encoder.h \
	daemon/store/file_lock.c daemon/store/file_lock.h \
	daemon/store/health.c daemon/store/health.h \
	daemon/store/writer_db.c daemon/store/writer_db.h \
	daemon/store/migration.c daemon/store/migration.h \
	daemon/store/pack.c daemon/store/retention.c daemon/store/maintenance.h \
	daemon/store/profiles.c daemon/store/profiles.h \
	daemon/store/queue.c daemon/store/queue.h \
	daemon/store/queue_writer.c daemon/store/queue_writer.h \
	daemon/store/rollup.c daemon/store/rollup.h \
	daemon/store/segments.c daemon/store/segments.h \
	daemon/store/session_list.c daemon/store/session_list.h \
	daemon/store/read_api.c daemon/store/shared.h daemon/store/store.c daemon/store/store.h daemon/store/writer.c

EXTRA_DIST += daemon/store/format-1.sql
daemon/store/migration.$(OBJEXT): $(srcdir)/daemon/store/format-1.sql

made_time_sources = tests/tools/made_time.c tests/tools/made_time.h
recording_sources = tests/unit/recording.c tests/unit/recording.h $(made_time_sources)
check_PROGRAMS += tests/unit/test_store_blocks tests/unit/test_store_retention tests/unit/test_store_scan
tests_unit_test_store_blocks_SOURCES = tests/unit/test_store_blocks.c $(chunk_test_sources)
tests_unit_test_store_retention_SOURCES = tests/unit/test_store_retention.c $(recording_sources)
tests_unit_test_store_scan_SOURCES = tests/unit/test_store_scan.c $(recording_sources)

check_PROGRAMS += tests/unit/test_store_crash tests/unit/test_store_file tests/unit/test_store_formats
tests_unit_test_store_crash_SOURCES = tests/unit/test_store_crash.c $(recording_sources)
tests_unit_test_store_file_SOURCES = tests/unit/test_store_file.c $(recording_sources)
tests_unit_test_store_formats_SOURCES = tests/unit/test_store_formats.c $(recording_sources)
EXTRA_DIST += tests/stores

check_PROGRAMS += tests/unit/test_store_damage tests/unit/test_store_limits
tests_unit_test_store_damage_SOURCES = tests/unit/test_store_damage.c $(recording_sources)
tests_unit_test_store_limits_SOURCES = tests/unit/test_store_limits.c $(recording_sources)

faulty_disk_sources = tests/unit/faulty_disk.c tests/unit/faulty_disk.h $(recording_sources)
check_PROGRAMS += tests/unit/test_store_faults tests/unit/test_store_power
tests_unit_test_store_faults_SOURCES = tests/unit/test_store_faults.c $(faulty_disk_sources)
tests_unit_test_store_power_SOURCES = tests/unit/test_store_power.c $(faulty_disk_sources)

check_PROGRAMS += tests/bench/history
tests_bench_history_SOURCES = tests/bench/history.c $(made_time_sources)
bench: tests/bench/history

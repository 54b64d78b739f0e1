# The reading side: no thread and no writer, only a connection.
store_reader_sources = \
	daemon/store/bits.h daemon/store/block.h \
	daemon/store/checksum.c daemon/store/checksum.h \
	daemon/store/db.c daemon/store/db.h \
	daemon/store/decoder.c daemon/store/decoder.h \
	daemon/store/format.c daemon/store/format.h \
	daemon/store/metadata.c daemon/store/metadata.h \
	daemon/store/names.c daemon/store/names.h \
	daemon/store/part_reader.c daemon/store/part_reader.h \
	daemon/store/parts.c daemon/store/parts.h \
	daemon/store/read_tables.c daemon/store/read_tables.h \
	daemon/store/scan.c daemon/store/scan.h daemon/store/scan_targets.c \
	daemon/store/scan_plan.c daemon/store/scan_plan.h \
	daemon/store/session_head.c daemon/store/session_head.h

libdaemon_a_SOURCES += $(store_reader_sources) \
	daemon/store/backup.c \
	daemon/store/chunk_writer.c daemon/store/chunk_writer.h \
	daemon/store/conversion.c daemon/store/pack.c daemon/store/retention.c daemon/store/upkeep_steps.h \
	daemon/store/encoder.c daemon/store/encoder.h \
	daemon/store/file_lock.c daemon/store/file_lock.h \
	daemon/store/health.c daemon/store/health.h \
	daemon/store/migration.c daemon/store/migration.h \
	daemon/store/pressure.c daemon/store/pressure.h \
	daemon/store/profiles.c daemon/store/profiles.h \
	daemon/store/queue.c daemon/store/queue.h \
	daemon/store/queue_writer.c daemon/store/queue_writer.h \
	daemon/store/read_api.c daemon/store/shared.h daemon/store/store.c daemon/store/store.h \
	daemon/store/rollup.c daemon/store/rollup.h \
	daemon/store/salvage.h daemon/store/salvage_blocks.c daemon/store/salvage_rows.c \
	daemon/store/segment_reader.c daemon/store/segment_reader.h \
	daemon/store/segments.c daemon/store/segments.h \
	daemon/store/session_list.c daemon/store/session_list.h \
	daemon/store/session_rows.c daemon/store/session_rows.h \
	daemon/store/upkeep.c daemon/store/upkeep.h \
	daemon/store/volume.c daemon/store/volume.h \
	daemon/store/writer.c daemon/store/writer.h daemon/store/writer_file.c \
	daemon/store/writer_db.c daemon/store/writer_db.h

EXTRA_DIST += daemon/store/format-1.sql daemon/store/format-2.sql
daemon/store/migration.$(OBJEXT): $(srcdir)/daemon/store/format-1.sql $(srcdir)/daemon/store/format-2.sql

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

format_1_sources = tests/unit/format_1.c tests/unit/format_1.h
check_PROGRAMS += tests/unit/test_store_migration tests/unit/test_store_salvage
tests_unit_test_store_salvage_SOURCES = tests/unit/test_store_salvage.c $(format_1_sources) $(faulty_disk_sources)
tests_unit_test_store_migration_SOURCES = tests/unit/test_store_migration.c $(format_1_sources) $(faulty_disk_sources)

check_PROGRAMS += tests/bench/history
tests_bench_history_SOURCES = tests/bench/history.c tests/bench/history_tasks.c tests/bench/history_tasks.h \
	tests/bench/history_waits.c tests/bench/history_waits.h \
	$(made_time_sources)
bench: tests/bench/history tests/unit/test_store_salvage

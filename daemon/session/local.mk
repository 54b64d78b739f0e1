libdaemon_a_SOURCES += \
	daemon/session/admission.c daemon/session/admission.h \
	daemon/session/caller.h \
	daemon/session/command.c daemon/session/command.h \
	daemon/session/context.h \
	daemon/session/frame_queue.c daemon/session/frame_queue.h \
	daemon/session/leases.c daemon/session/leases.h \
	daemon/session/kill_quota.c daemon/session/kill_quota.h \
	daemon/session/passes.c daemon/session/passes.h \
	daemon/session/runs.c daemon/session/runs.h \
	daemon/session/session.c daemon/session/session.h \
	daemon/session/sessions.c daemon/session/sessions.h \
	daemon/session/spec.c daemon/session/spec.h \
	daemon/session/standing.c daemon/session/standing.h \
	daemon/session/ticker.c daemon/session/ticker.h

check_PROGRAMS += tests/unit/test_frame_queue tests/unit/test_kill_quota
tests_unit_test_frame_queue_SOURCES = tests/unit/test_frame_queue.c daemon/session/frame_queue.c
tests_unit_test_kill_quota_SOURCES = tests/unit/test_kill_quota.c

pmuctl_SOURCES += \
	client/commands/backup.c \
	client/commands/blame.c \
	client/commands/change.c client/commands/change.h \
	client/commands/compare.c \
	client/commands/complete.c \
	client/commands/delete.c \
	client/commands/diff.c \
	client/commands/doctor.c \
	client/commands/events.c \
	client/commands/export.c \
	client/commands/help.c client/commands/help.h \
	client/commands/list.c \
	client/commands/live.c \
	client/commands/mark.c \
	client/commands/metrics.c \
	client/commands/pause.c \
	client/commands/phase.c \
	client/commands/processes.c \
	client/commands/profile.c \
	client/commands/python_profile.c \
	client/commands/query.c \
	client/commands/record.c \
	client/commands/resume.c \
	client/commands/run.c \
	client/commands/show.c \
	client/commands/sql.c \
	client/commands/start.c \
	client/commands/status.c \
	client/commands/stop.c \
	client/commands/top.c

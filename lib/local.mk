libcommon_a_SOURCES += \
	lib/ancestor.h \
	lib/arguments.c lib/arguments.h \
	lib/array.h \
	lib/base64.c lib/base64.h \
	lib/budget.c lib/budget.h \
	lib/buffer.c lib/buffer.h \
	lib/clock.c lib/clock.h \
	lib/cpuset.c lib/cpuset.h \
	lib/duration.c lib/duration.h \
	lib/embed.h \
	lib/environment.h \
	lib/error.c lib/error.h \
	lib/file.c lib/file.h \
	lib/format.h \
	lib/json.c lib/json.h \
	lib/log.c lib/log.h \
	lib/map.c lib/map.h \
	lib/memory.c lib/memory.h \
	lib/name_hash.c lib/name_hash.h \
	lib/nearest.c lib/nearest.h \
	lib/number.c lib/number.h \
	lib/option.c lib/option.h \
	lib/program.c lib/program.h \
	lib/registry.h \
	lib/scoped.h \
	lib/strings.c lib/strings.h \
	lib/text.c lib/text.h \
	lib/thread.c lib/thread.h \
	lib/timestamp.c lib/timestamp.h

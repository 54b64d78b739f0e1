pmuctl_SOURCES += \
	client/client.c client/client.h \
	client/command.c client/command.h \
	client/database.c client/database.h \
	client/main.c \
	client/number_arrays.c client/number_arrays.h \
	client/output.c client/output.h \
	client/overwrite.c client/overwrite.h \
	client/private.c client/private.h \
	client/range.c client/range.h \
	client/rows.c client/rows.h \
	client/select.c client/select.h \
	client/session.c client/session.h

EXTRA_DIST += client/python

# A folder includes only the headers here and those of the folders before it.
include client/display/local.mk
include client/blame/local.mk
include client/measure/local.mk
include client/profile/local.mk
include client/pyreader/local.mk
include client/pyprofiler/local.mk
include client/formats/local.mk
include client/report/local.mk
include client/top/local.mk
include client/overview/local.mk
include client/verify/local.mk
include client/commands/local.mk

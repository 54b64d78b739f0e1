pmuctl_SOURCES += \
	client/overview/columns.c client/overview/columns.h \
	client/overview/overview.c client/overview/overview.h \
	client/overview/plan.c client/overview/plan.h \
	client/overview/rows.c client/overview/rows.h

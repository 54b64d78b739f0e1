pmuctl_SOURCES += \
	client/blame/blame.c client/blame/blame.h \
	client/blame/analysis.c client/blame/analysis.h \
	client/blame/brief.c client/blame/brief.h \
	client/blame/correlated.c client/blame/correlated.h \
	client/blame/loader.c client/blame/loader.h \
	client/blame/placement.c client/blame/placement.h \
	client/blame/resources.c client/blame/resources.h \
	client/blame/rise.c client/blame/rise.h \
	client/blame/signals.c client/blame/signals.h \
	client/blame/timeline.c client/blame/timeline.h

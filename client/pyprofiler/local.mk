pmuctl_SOURCES += \
	client/pyprofiler/block.c client/pyprofiler/block.h \
	client/pyprofiler/family.c client/pyprofiler/family.h \
	client/pyprofiler/follower.c client/pyprofiler/follower.h \
	client/pyprofiler/offer.c client/pyprofiler/offer.h \
	client/pyprofiler/profiler.c client/pyprofiler/profiler.h \
	client/pyprofiler/summary.c client/pyprofiler/summary.h \
	client/pyprofiler/supervisor.c client/pyprofiler/supervisor.h \
	client/pyprofiler/unread.c client/pyprofiler/unread.h

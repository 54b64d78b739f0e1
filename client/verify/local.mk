pmuctl_SOURCES += \
	client/verify/counts.c client/verify/counts.h \
	client/verify/expectations.c client/verify/expectations.h \
	client/verify/findings.c client/verify/findings.h \
	client/verify/load_memory.c client/verify/load_memory.h \
	client/verify/loads.c client/verify/loads.h \
	client/verify/sharing.c client/verify/sharing.h \
	client/verify/trial.c client/verify/trial.h \
	client/verify/worker.c client/verify/worker.h

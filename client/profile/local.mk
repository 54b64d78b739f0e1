pmuctl_SOURCES += \
	client/profile/abbreviate.c client/profile/abbreviate.h \
	client/profile/baseline.c client/profile/baseline.h \
	client/profile/changes.c client/profile/changes.h \
	client/profile/hints.c client/profile/hints.h \
	client/profile/ranking.c client/profile/ranking.h \
	client/profile/spot_columns.c client/profile/spot_columns.h \
	client/profile/hot.c client/profile/hot.h \
	client/profile/libraries.c client/profile/libraries.h \
	client/profile/profile.c client/profile/profile.h

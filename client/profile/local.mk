pmuctl_SOURCES += \
	client/profile/abbreviate.c client/profile/abbreviate.h \
	client/profile/hot.c client/profile/hot.h \
	client/profile/libraries.c client/profile/libraries.h \
	client/profile/profile.c client/profile/profile.h

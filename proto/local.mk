libcommon_a_SOURCES += \
	proto/interface.c proto/interface.h \
	proto/note.c proto/note.h \
	proto/profile_terms.h \
	proto/spec.c proto/spec.h \
	proto/terms.c proto/terms.h \
	proto/value.h \
	proto/varlink.c proto/varlink.h

proto/interface.$(OBJEXT): proto/io.pmud.varlink proto/org.varlink.service.varlink

dist_pkgdata_DATA = proto/io.pmud.varlink
EXTRA_DIST += proto/org.varlink.service.varlink

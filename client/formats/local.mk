pmuctl_SOURCES += \
	client/formats/call_tree.c client/formats/call_tree.h \
	client/formats/csv.c \
	client/formats/flame.c client/formats/flame.h \
	client/formats/flame_index.c client/formats/flame_index.h \
	client/formats/folded.c \
	client/formats/format.c client/formats/format.h \
	client/formats/gzip.c client/formats/gzip.h \
	client/formats/jsonl.c \
	client/formats/lines.c client/formats/lines.h \
	client/formats/perf_row.c client/formats/perf_row.h \
	client/formats/perf_shadow.c client/formats/perf_shadow.h \
	client/formats/perf_stat.c \
	client/formats/perfspect.c client/formats/perfspect.h \
	client/formats/perfspect_file.c \
	client/formats/perfspect_names.c client/formats/perfspect_names.h \
	client/formats/pprof.c \
	client/formats/profile_export.c client/formats/profile_export.h \
	client/formats/recorded.c client/formats/recorded.h \
	client/formats/resample.c client/formats/resample.h \
	client/formats/sqlite.c \
	client/formats/trace.c \
	client/formats/trace_file.c client/formats/trace_file.h \
	client/formats/trace_profile.c client/formats/trace_profile.h \
	client/formats/trace_writer.c client/formats/trace_writer.h
pmuctl_LDADD += $(ZLIB_LIBS)

flame_parts = $(srcdir)/client/formats/flame.css $(srcdir)/client/formats/flame.js
EXTRA_DIST += $(flame_parts)
client/formats/flame.$(OBJEXT): $(flame_parts)

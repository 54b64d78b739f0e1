pkglibexec_PROGRAMS = pmud-symbols
pmud_symbols_SOURCES = symbols/image.h symbols/main.c symbols/protocol.h symbols/table.c symbols/table.h
pmud_symbols_LDADD = $(common_libs)
if HAVE_LIBDW
pmud_symbols_SOURCES += \
	symbols/cfi.h symbols/debug_search.c symbols/debug_search.h symbols/demangle.c symbols/demangle.h \
	symbols/image.c symbols/unwind.c
pmud_symbols_LDADD += $(DW_LIBS) $(ZLIB_LIBS) -liberty
else
pmud_symbols_SOURCES += symbols/image_absent.c
endif

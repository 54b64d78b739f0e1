# The virtual tables, which pmuctl and the extension share. Like the client, they know only lib/ and proto/.
view_sources = \
	sql/catalog_copy.c sql/catalog_copy.h \
	sql/catalog_table.c \
	sql/filter.c sql/filter.h \
	sql/samples_table.c \
	sql/source.c sql/source.h \
	sql/table.c sql/table.h \
	sql/times.c sql/times.h \
	sql/views.c sql/views.h \
	sql/window.c sql/window.h

pmuctl_SOURCES += $(view_sources)
pmuctl_LDADD += $(STORE_LIBS)

# Whatever calls SQLite is compiled again, to call the host's. SQLite itself is not linked, so -z defs fails the
# build if a direct call slips in. The extension stays loaded, as a load that fails halfway leaves tables behind.
# In the build folder itself, Python would take it for the module pmud.
extensionexecdir = $(pkglibdir)
extensionexec_PROGRAMS = sql/pmud.so
sql_pmud_so_SOURCES = $(view_sources) $(store_reader_sources) \
	sql/extension/extension.c \
	sql/extension/file_store.c sql/extension/file_store.h \
	sql/extension/host.h
sql_pmud_so_CPPFLAGS = $(AM_CPPFLAGS) -include $(srcdir)/sql/extension/host.h
sql_pmud_so_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden
sql_pmud_so_LDFLAGS = $(AM_LDFLAGS) -shared -Wl,--exclude-libs,ALL,-z,defs,-z,nodelete
sql_pmud_so_LDADD = libdaemon.a $(common_libs) $(STORE_LIBS:-lsqlite3=)

pmuctl_SOURCES += \
	client/report/figure.c \
	client/report/findings.c client/report/findings.h \
	client/report/html.c \
	client/report/rankings.c \
	client/report/report.c client/report/report.h \
	client/report/scan.c \
	client/report/series.c \
	client/report/sheet.c client/report/sheet.h \
	client/report/table.c \
	client/report/tasks.c \
	client/report/victims.c

# In the order in which they run.
report_scripts = $(addprefix $(srcdir)/client/report/,values.js times.js theme.js findings.js pointer.js charts.js \
	tables.js page.js)
report_page = $(srcdir)/client/report/page.html $(srcdir)/client/report/page.css
report_built = client/report/script.built client/report/dygraphs.built client/report/licence.built
EXTRA_DIST += $(report_scripts) $(report_page)
CLEANFILES += $(report_built)

client/report/html.$(OBJEXT): $(report_page) $(report_built)

client/report/script.built: $(report_scripts)
	$(AM_V_GEN)$(MKDIR_P) $(@D) && cat $(report_scripts) >$@

# A browser's debugger would try to fetch the source map. With no file, these two come out empty.
client/report/dygraphs.built: $(DYGRAPHS) config.status
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(SED) '/^\/\/. sourceMappingURL=/d' $(DYGRAPHS) </dev/null >$@

client/report/licence.built: $(DYGRAPHS_LICENCE) config.status
	$(AM_V_GEN)$(MKDIR_P) $(@D) && cat $(DYGRAPHS_LICENCE) </dev/null >$@

# Commands and options are described once, in the programs. The manual takes them from --help, so a cross-build,
# which cannot run them, has only the pages of section 5.
dist_man_MANS = docs/man/pmud.conf.5 docs/man/pmud-metrics.5
if !CROSS_COMPILING
man_MANS = pmuctl.1 pmud.8 pmud-fetch-event-tables.8
endif
CLEANFILES += pmuctl.1 pmud.8 pmud-fetch-event-tables.8

make_page = $(AM_V_GEN)$(srcdir)/scripts/make-man-page ./$(basename $@) $(srcdir)/docs/man/$@.in >$@.new && mv $@.new $@
pmuctl.1: pmuctl$(EXEEXT) docs/man/pmuctl.1.in
	$(make_page)
pmud.8: pmud$(EXEEXT) docs/man/pmud.8.in
	$(make_page)
pmud-fetch-event-tables.8: pmud-fetch-event-tables docs/man/pmud-fetch-event-tables.8.in
	$(make_page)

bashcompletiondir = $(datadir)/bash-completion/completions
zshcompletiondir = $(datadir)/zsh/site-functions
dist_bashcompletion_DATA = etc/completions/pmuctl
dist_zshcompletion_DATA = etc/completions/_pmuctl

EXTRA_DIST += debian

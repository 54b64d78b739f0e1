pmud_SOURCES += \
	daemon/settings.c daemon/settings.h \
	daemon/notifier.c daemon/notifier.h \
	daemon/sharing.c daemon/sharing.h \
	daemon/daemon.c daemon/daemon.h \
	daemon/main.c

EXTRA_DIST += etc/pmud.conf etc/kubernetes/pmud.yaml

# An installed configuration is the administrator's, and is never replaced.
install-data-local:
	$(MKDIR_P) '$(DESTDIR)$(sysconfdir)/pmud'
	test -e '$(DESTDIR)$(sysconfdir)/pmud/pmud.conf' || \
		$(INSTALL_DATA) '$(srcdir)/etc/pmud.conf' '$(DESTDIR)$(sysconfdir)/pmud/pmud.conf'

uninstall-local:
	! cmp -s '$(srcdir)/etc/pmud.conf' '$(DESTDIR)$(sysconfdir)/pmud/pmud.conf' || \
		rm '$(DESTDIR)$(sysconfdir)/pmud/pmud.conf'

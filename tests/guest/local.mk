# See docs/internals/testing.md.
check_PROGRAMS += tests/guest/exercise
tests_guest_exercise_LDADD =

EXTRA_DIST += tests/guest/build-image tests/guest/build-payload tests/guest/build-released tests/guest/init \
	tests/guest/overlay $(patsubst $(srcdir)/%,%,$(wildcard $(srcdir)/tests/guest/*.py))

# The guests' builds start from a copy, since configure refuses a source folder that is itself configured.
.PHONY: guest-source guest-builds check-guest check-guest-as-built
guest-source:
	$(MKDIR_P) guest-build
	$(MAKE) $(AM_MAKEFLAGS) distdir distdir=guest-build/source

check-guest: guest-source
	$(MAKE) $(AM_MAKEFLAGS) check-guest-as-built

# The tests build what they lack. With these two, that can be done ahead of them.
guest-builds: guest-source
	for arch in arm64 amd64; do \
		$(srcdir)/tests/guest/build-payload $$arch "$$PWD/guest-build/source" "$$PWD/guest-build/$$arch" || exit; \
	done
	$(srcdir)/scripts/build-package guest-build/package guest-build/source
	$(srcdir)/tests/guest/build-released

check-guest-as-built:
	$(PYTHON) -B -m pytest $(srcdir)/tests/guest $(PYTEST_FLAGS)

.PHONY: clean-guest
clean-local: clean-guest
clean-guest:
	rm -rf guest-build
